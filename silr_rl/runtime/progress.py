"""Progress as plain log lines, which read the same in a terminal and in a cluster's log file."""

import logging
import time
from collections.abc import Collection, Iterator
from typing import TypeVar

log = logging.getLogger("silr_rl")

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 10.0


class Progress:
    """Reports on long work at most every few seconds. Short work stays silent."""

    def __init__(self, label: str, total: int, done: int = 0) -> None:
        self._label, self._total, self._first = label, total, done
        self._began = self._last_line = time.monotonic()

    def update(self, done: int, detail: str = "") -> None:
        now = time.monotonic()
        if now - self._last_line < SECONDS_BETWEEN_LINES:
            return
        self._last_line = now
        line = f"{self._label} {done}/{self._total}"
        if self._first < done < self._total:
            minutes, seconds = divmod(round((now - self._began) / (done - self._first) * (self._total - done)), 60)
            line += f", about {minutes}:{seconds:02} left"
        log.info("%s", f"{line}: {detail}" if detail else line)


def with_progress(label: str, items: Collection[T]) -> Iterator[T]:
    progress = Progress(label, len(items))
    for done, item in enumerate(items, 1):
        yield item
        progress.update(done)
