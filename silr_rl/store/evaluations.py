"""The folder of an evaluation that can be resumed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError
from silr_rl.store.records import read_record, require_same_files, require_unchanged
from silr_rl.store.runs import Entry
from silr_rl.store.schemas import EvaluationSettings
from silr_rl.store.writing import json_lines, keeping, require_new_folder, write_json, write_text


@dataclass(frozen=True)
class EvaluationFolder:
    path: Path

    settings = Entry("eval_config.json")
    answers = Entry("answers")
    summary = Entry("summary.json")
    traces = Entry("traces.jsonl")

    def _has_begun(self) -> bool:
        """One that failed before its first answer has nothing to keep, and may be replaced."""
        return self.settings.is_file() and (self.answers.is_dir() or self.summary.is_file())

    def check(self, resume: bool) -> None:
        if not self._has_begun():
            require_new_folder(self.path, leftovers=[self.settings.name])
        elif not resume:
            raise InputError(f"{self.path} already holds an evaluation; choose another folder, or add --resume")

    def claim(self, settings: Mapping[str, Any], files: Mapping[str, str], *, writes: bool) -> None:
        if self._has_begun():
            saved = read_record(self.settings, EvaluationSettings)
            require_same_files(self.path, saved.pop("files", {}), files)
            require_unchanged(self.path, *({"constrained": False, **each} for each in (saved, settings)))
        elif writes:
            write_json(self.settings, {**settings, "files": files})

    def finish(self, summary: Mapping[str, Any], traces: Iterable[Mapping[str, Any]]) -> None:
        with keeping(summary):
            write_text(self.traces, json_lines(traces))
            write_json(self.summary, summary)
