"""The class of each sample that mining has searched so far. Drawing samples again is quick, and searching is not."""

import json
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from silr_rl.errors import InputError
from silr_rl.runtime.progress import log
from silr_rl.store.reading import read_text
from silr_rl.store.records import require_unchanged, stored_record
from silr_rl.store.writing import write_text

# It gives the next class on record, or else finds it and writes it down.
Recall = Callable[[Callable[[], str]], str]


def journal_of(out: Path) -> Path:
    return out.with_name(f"{out.name}.partial")


@contextmanager
def recalling(path: Path | None, settings: Mapping[str, Any]) -> Iterator[Recall]:
    if path is None:
        yield lambda find: find()
        return
    with _held(path):
        known = deque(_recorded(path, settings))
        write_text(path, "".join(f"{line}\n" for line in (json.dumps(settings), *known)))
        try:
            with path.open("a", buffering=1) as file:

                def recall(find: Callable[[], str]) -> str:
                    if known:
                        return known.popleft()
                    print(found := find(), file=file)
                    return found

                yield recall
        except InputError:  # the same samples would end the same way
            path.unlink()
            raise


def _recorded(path: Path, settings: Mapping[str, Any]) -> list[str]:
    if not path.exists():
        return []
    with stored_record(f"a journal of `silr mine`: {path}"):
        head, *lines, _ = read_text(path).split("\n")  # the last line is empty, or was cut off
        require_unchanged(path, json.loads(head), settings)
    log.info("Going on after the %d samples in %s", len(lines), path)
    return lines


@contextmanager
def _held(path: Path) -> Iterator[None]:
    lock = FileLock(f"{path}.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{path} is in use by another process; wait for it, or choose another file") from None
    try:
        yield
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()
