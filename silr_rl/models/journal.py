"""From a model's name to its replies, each of which is kept on disk as it arrives, so that long work resumes."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from silr_rl.errors import Unanswered
from silr_rl.models.requests import Request
from silr_rl.models.sources import ModelSource, Serving, is_endpoint, locate_model
from silr_rl.runtime.progress import Progress
from silr_rl.store.folders import locked_file
from silr_rl.store.journal import append_records, recover_records

BLOCK_SIZE = 16

T = TypeVar("T")


class Reply(NamedTuple):
    """`seconds` is its share of its block's wall time."""

    text: str
    seconds: float


class NamedModel:
    """A hub id, a model or run folder, or an endpoint's URL. `name` tells one from another in stored results."""

    def __init__(self, spec: str | Path | ModelSource, serving: Serving | None = None) -> None:
        self.name, self.block_size = spec.path if isinstance(spec, ModelSource) else str(spec).strip(), BLOCK_SIZE
        self.is_local = not is_endpoint(self.name)
        if not self.is_local:
            from silr_rl.models.served import ServedModel  # the client is slow to import

            self.reply = served = ServedModel(self.name, serving or Serving(), thinking=False, consulted=True)
            self.name, self.block_size = f"{served.name} at {self.name}", max(BLOCK_SIZE, served.block_size)
        else:
            self._source = spec if isinstance(spec, ModelSource) else locate_model(self.name)
            self.name += f"@{digest}" if (digest := self._source.digest) else ""

    @cached_property
    def reply(self) -> Callable[[Sequence[Request]], list[str | Unanswered]]:
        """A local model is loaded only once something is asked."""
        from silr_rl.models.replies import local_replies

        return partial(local_replies, self._source.load())


class Journal:
    """Replies by model and request. Without a path it keeps them in memory only.

    `failures` has the reason for each reply that did not come, and `outages` those that asking again could mend.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._known = path, dict[str, Reply]()
        self.failures: list[str] = []
        self.outages: list[str] = []
        if path:
            self._known.update(recover_records(path, lambda r: (r["key"], Reply(str(r["text"]), float(r["seconds"])))))

    @classmethod
    def at(cls, path: str | Path | None) -> "Journal":
        """A journal that the user names and keeps."""
        if path is not None:  # a folder that cannot be made is found before any model is asked
            (path := Path(path).expanduser()).parent.mkdir(parents=True, exist_ok=True)
        return cls(path)

    def ask_all(self, model: NamedModel, requests: Sequence[Request], label: str) -> list[Reply]:
        return self.complete(model, self.ask(model, requests, label))

    def complete(self, model: NamedModel, replies: Sequence[T | None]) -> list[T]:
        """For work that a missing reply would falsify."""
        if missing := replies.count(None):
            raise ConnectionError(f"{model.name} left {missing} requests unanswered: {self.failures[-1]}")
        return list(filter(None, replies))

    def ask(self, model: NamedModel, requests: Sequence[Request], label: str) -> list[Reply | None]:
        """None where no reply came; the reason is then among the `failures`, and a later run asks again."""
        keys = [hashlib.sha256(json.dumps([model.name, asdict(r)]).encode()).hexdigest()[:32] for r in requests]
        distinct = dict(zip(keys, requests, strict=True))
        missing = [(key, request) for key, request in distinct.items() if key not in self._known]
        progress = Progress(label, len(missing))
        for first in range(0, len(missing), model.block_size):
            block = dict(missing[first : first + model.block_size])
            reply, began = model.reply, time.monotonic()
            texts = dict(zip(block, reply(list(block.values())), strict=True))
            seconds = round((time.monotonic() - began) / len(block), 4)
            lost = [text for text in texts.values() if isinstance(text, Unanswered)]
            self.failures += [failure.reason for failure in lost]
            self.outages += [failure.reason for failure in lost if not failure.too_long]
            self._keep({key: Reply(text, seconds) for key, text in texts.items() if isinstance(text, str)})
            progress.update(first + len(block))
        return [self._known.get(key) for key in keys]

    def _keep(self, replies: dict[str, Reply]) -> None:
        self._known.update(replies)
        if self._path and replies:
            append_records(self._path, ({"key": key, **reply._asdict()} for key, reply in replies.items()))


@contextmanager
def journal_for(out: Path) -> Iterator[Journal]:
    """The journal of the work that will end in the file `out`. It is removed once that file is there."""
    path = out.with_name(f"{out.name}.replies")
    with locked_file(out):
        try:
            yield Journal(path)
        finally:
            if out.is_file():
                path.unlink(missing_ok=True)
