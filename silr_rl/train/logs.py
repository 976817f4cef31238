"""A run's growing logs: metrics, groups and verified steps, a JSON line each."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from silr_rl.files import json_lines
from silr_rl.records import FORMAT, dump_step
from silr_rl.runs import GROUPS, METRICS, STEPS
from silr_rl.train.pool import Group


class RunLogs:
    def __init__(self, folder: Path, names: Sequence[str], sizes: Mapping[str, int] | None = None) -> None:
        """`sizes` are the logs' lengths at the checkpoint being resumed; what came after it will be done again."""
        self._folder, self._names = folder, (METRICS, *names)
        for name in self._names:
            (folder / name).touch()
            os.truncate(folder / name, min((sizes or {}).get(name, 0), (folder / name).stat().st_size))

    def sizes(self) -> dict[str, int]:
        return {name: (self._folder / name).stat().st_size for name in self._names}

    def add_metrics(self, step: int, metrics: Mapping[str, Any]) -> None:
        defined = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in metrics.items()}
        self.append(METRICS, [{"format": FORMAT, "step": step, **defined}])

    def add_groups(self, step: int, groups: Sequence[Group]) -> None:
        for number, group in enumerate(groups):
            head = {"format": FORMAT, "step": step, "group": number, "scenario": group.situation.scenario}
            self.append(GROUPS, [{**head, "prompt": group.row["prompt"], "situation": json.loads(group.row["state"])}])
            samples = zip(group.texts, group.trials, group.rewards, group.notes, strict=True)
            self.append(
                STEPS,
                (
                    {**head, "completion": text, "reward": reward, **notes, **dump_step(trial.step)}
                    for text, trial, reward, notes in samples
                ),
            )

    def append(self, name: str, rows: Iterable[Mapping[str, Any]]) -> None:
        with (self._folder / name).open("a", encoding="utf-8", newline="\n") as file:
            file.write(json_lines(rows))
