"""The folder of an evaluation or an operation that can be resumed."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError
from silr_rl.runtime.processes import Processes
from silr_rl.store.folders import Folder, InFolder
from silr_rl.store.records import read_record, require_same_files, require_unchanged
from silr_rl.store.schemas import EvaluationSettings
from silr_rl.store.writing import json_lines, keeping, write_json, write_text

_ALONE = Processes()


class EvaluationFolder(Folder):
    holds = "an evaluation"
    settings = InFolder("eval_config.json")
    answers = InFolder("answers")
    summary = InFolder("summary.json")
    traces = InFolder("traces.jsonl")

    def has_begun(self) -> bool:
        """One that failed before its first answer has nothing to keep, and may be replaced."""
        return self.settings.is_file() and (self.answers.is_dir() or self.summary.is_file())

    def leftovers(self, resume: bool) -> list[str]:
        return [self.settings.name]

    def begin(self, settings: Mapping[str, Any], files: Mapping[str, str], processes: Processes = _ALONE) -> None:
        """Record what new work is made from, or check that resumed work is made from the same."""
        begun = self.has_begun()
        processes.gather([None])  # nothing is written while another process may still be checking the folder
        if begun:
            saved = read_record(self.settings, EvaluationSettings)
            require_same_files(self.path, saved["files"], files)
            require_unchanged(self.path, saved, {**settings, "files": saved["files"]})
        elif processes.rank == 0:
            write_json(self.settings, {**settings, "files": files})

    def finish(self, summary: Mapping[str, Any], traces: Iterable[Mapping[str, Any]]) -> None:
        with keeping(summary):
            write_text(self.traces, json_lines(traces))
            write_json(self.summary, summary)


@contextmanager
def evaluation_folder(
    out: str | Path | None, resume: bool, *, writes: bool = True
) -> Iterator[EvaluationFolder | None]:
    """The claimed folder, if the user named one."""
    if out:
        with (folder := EvaluationFolder(Path(out).expanduser())).claimed(resume, writes=writes):
            yield folder
    elif resume:
        raise InputError("to resume, name the folder with --out")
    else:
        yield None
