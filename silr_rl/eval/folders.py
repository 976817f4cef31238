"""The folder of an evaluation that can be resumed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError
from silr_rl.files import json_lines, require_new_folder, write_json, write_text
from silr_rl.records import require_unchanged
from silr_rl.runs import read_record


@dataclass(frozen=True)
class EvaluationFolder:
    path: Path

    @property
    def settings(self) -> Path:
        return self.path / "eval_config.json"

    @property
    def answers(self) -> Path:
        return self.path / "answers"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def traces(self) -> Path:
        return self.path / "traces.jsonl"

    def _has_begun(self) -> bool:
        """One that failed before its first answer has nothing to keep, and may be replaced."""
        return self.settings.is_file() and (self.answers.is_dir() or self.summary.is_file())

    def check(self, resume: bool) -> None:
        if not self._has_begun():
            require_new_folder(self.path, leftovers=[self.settings.name])
        elif not resume:
            raise InputError(f"{self.path} already holds an evaluation; choose another folder, or add --resume")

    def claim(self, settings: Mapping[str, Any], *, writes: bool) -> None:
        if self._has_begun():
            require_unchanged(self.path, read_record(self.settings), settings)
        elif writes:
            write_json(self.settings, settings)

    def finish(self, summary: Mapping[str, Any], traces: Iterable[Mapping[str, Any]]) -> None:
        write_text(self.traces, json_lines(traces))
        write_json(self.summary, summary)
