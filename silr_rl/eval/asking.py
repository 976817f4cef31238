"""From a model's name to its replies, each of which is kept on disk as it arrives, so that long work resumes."""

import hashlib
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from silr_rl.agent.episodes import Unanswered
from silr_rl.agent.prompts import template_options
from silr_rl.agent.speakers import Request, Speaker
from silr_rl.errors import InputError
from silr_rl.eval.policies import is_endpoint, load_run_model, locate_model
from silr_rl.files import json_lines
from silr_rl.progress import Progress
from silr_rl.records import FORMAT, read_log
from silr_rl.runs import ADAPTER_WEIGHTS, weights_digest

BLOCK_SIZE = 16
_LINE_START = b'{"format": %d, "key": ' % FORMAT


@dataclass(frozen=True)
class Serving:
    """For endpoints, as in `evaluate`."""

    model: str | None = None
    concurrency: int = 8
    timeout: float = 120.0
    retries: int = 4


class Reply(NamedTuple):
    """`seconds` is its share of its block's wall time."""

    text: str
    seconds: float


class Voice:
    """A hub id, a model or run folder, or an endpoint's URL. A local model is loaded only once something is asked.

    `name` tells one model from another in stored results. `settings` are those of a run, to load the model as it did.
    """

    def __init__(
        self, spec: str | Path, serving: Serving | None = None, settings: Mapping[str, Any] | None = None
    ) -> None:
        serving, spec = serving or Serving(), str(spec).strip()
        self._speaker: Speaker | None = None
        self.name, self.block_size = spec, BLOCK_SIZE
        if is_endpoint(spec):
            from silr_rl.agent.endpoint import Connection, Endpoint  # the client is slow to import
            from silr_rl.agent.endpoint_speaker import EndpointSpeaker

            endpoint = Endpoint(Connection(spec, serving.concurrency, serving.timeout, serving.retries))
            model = serving.model or endpoint.only_model()
            self._speaker, self.name = EndpointSpeaker(endpoint, model), f"{model} at {spec}"
            self.block_size = max(BLOCK_SIZE, 4 * serving.concurrency)
            return
        self._source, self._settings = locate_model(spec, baselines=())
        self._settings = settings or self._settings
        if Path(self._source, ADAPTER_WEIGHTS).is_file():  # a folder may be trained anew under the same name
            self.name += f"@{weights_digest(Path(self._source))[:12]}"

    @property
    def speaker(self) -> Speaker:
        if self._speaker is None:
            from silr_rl.agent.local_speaker import LocalSpeaker  # torch is imported only where a model is needed

            options = {"enable_thinking": False, **template_options(self._settings)}
            self._speaker = LocalSpeaker(*load_run_model(self._source, self._settings), options)
        return self._speaker


class Journal:
    """Replies by model and request. Without a path it keeps them in memory only."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._known = path, dict[str, Reply]()
        self.failures: list[str] = []
        if path and path.is_file():
            self._known.update(
                read_log(path, lambda r: (r["key"], Reply(str(r["text"]), float(r["seconds"]))), growing=True)
            )
            torn = path.read_bytes().rpartition(b"\n")[2]  # a killed run may have left half a line
            if not (torn.startswith(_LINE_START) or _LINE_START.startswith(torn)):
                raise InputError(f"{path}: not a file of replies")
            os.truncate(path, path.stat().st_size - len(torn))

    @classmethod
    def at(cls, path: str | Path | None) -> "Journal":
        """A journal that the user names and keeps."""
        if path is not None:
            (path := Path(path).expanduser()).parent.mkdir(parents=True, exist_ok=True)
        return cls(path)

    def ask_all(self, voice: Voice, requests: Sequence[Request], label: str) -> list[Reply]:
        """For work that a missing reply would falsify."""
        replies = self.ask(voice, requests, label)
        if missing := replies.count(None):
            raise ConnectionError(f"{voice.name} left {missing} requests unanswered: {self.failures[-1]}")
        return list(filter(None, replies))

    def ask(self, voice: Voice, requests: Sequence[Request], label: str) -> list[Reply | None]:
        """None where no reply came; the reason is then among the `failures`, and a later run asks again."""
        keys = [hashlib.sha256(json.dumps([voice.name, asdict(r)]).encode()).hexdigest()[:32] for r in requests]
        missing = [(key, request) for key, request in dict(zip(keys, requests, strict=True)).items()]
        missing = [(key, request) for key, request in missing if key not in self._known]
        progress = Progress(label, len(missing))
        for first in range(0, len(missing), voice.block_size):
            block = dict(missing[first : first + voice.block_size])
            speaker, began = voice.speaker, time.monotonic()
            texts = dict(zip(block, speaker(list(block.values())), strict=True))
            seconds = round((time.monotonic() - began) / len(block), 4)
            self.failures += [text.reason for text in texts.values() if isinstance(text, Unanswered)]
            self._keep({key: Reply(text, seconds) for key, text in texts.items() if isinstance(text, str)})
            progress.update(first + len(block))
        return [self._known.get(key) for key in keys]

    def _keep(self, replies: dict[str, Reply]) -> None:
        self._known.update(replies)
        if self._path:
            with self._path.open("a", encoding="utf-8", newline="\n") as file:
                file.write(json_lines({"format": FORMAT, "key": key, **r._asdict()} for key, r in replies.items()))


@contextmanager
def journal_for(out: Path) -> Iterator[Journal]:
    """The journal of the work that will end in the file `out`. It is removed once that file is there."""
    path, lock = (out.with_name(f"{out.name}.{suffix}") for suffix in ("replies", "lock"))
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(lock, blocking=False):
            try:
                yield Journal(path)
            finally:
                if out.is_file() or (path.is_file() and not path.stat().st_size):
                    path.unlink(missing_ok=True)
                lock.unlink(missing_ok=True)
    except Timeout:
        raise InputError(f"another process is making {out}; wait for it, or choose another name") from None
