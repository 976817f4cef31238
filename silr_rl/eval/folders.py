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

    def check(self, resume: bool) -> None:
        if not self.settings.is_file():
            require_new_folder(self.path)
        elif not resume:
            raise InputError(f"{self.path} already holds an evaluation; choose another folder, or add --resume")

    def claim(self, settings: Mapping[str, Any], *, writes: bool) -> None:
        if self.settings.is_file():
            require_unchanged(self.path, read_record(self.settings), settings)
        elif writes:
            write_json(self.settings, settings)

    def finish(self, summary: Mapping[str, Any], traces: Iterable[Mapping[str, Any]]) -> None:
        write_text(self.path / "traces.jsonl", json_lines(traces))
        write_json(self.path / "summary.json", summary)
