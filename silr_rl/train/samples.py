"""The log of a run on questions: each sampled completion, with the trace of its steps."""

from statistics import fmean
from typing import Any

from accelerate.utils import gather_object

from silr_rl.answers.diagnostics import dump_scored
from silr_rl.answers.pools import Question
from silr_rl.answers.rewards import Scored
from silr_rl.records import FORMAT
from silr_rl.rewards.advantages import TIE_TOLERANCE
from silr_rl.runs import SAMPLES, RunFolder
from silr_rl.train.health import WINDOW
from silr_rl.train.recorder import Recorder


class Samples(Recorder):
    def __init__(self, args: Any, run: RunFolder) -> None:
        super().__init__(run, args, [SAMPLES])
        self._size: int = args.num_generations
        self._tied: list[float] = self._saved.get("tied", [])

    def observe(self, questions: list[Question], texts: list[str], scores: list[Scored]) -> dict[str, float]:
        own = zip(questions, texts, scores, strict=True)
        samples = gather_object([{"id": q.id, "completion": text, **dump_scored(score)} for q, text, score in own])
        groups = [
            [s["reward"] for s in samples[first : first + self._size]] for first in range(0, len(samples), self._size)
        ]
        tied = fmean(max(rewards) - min(rewards) <= TIE_TOLERANCE for rewards in groups)
        self._tied = [*self._tied, tied][-WINDOW:]
        if self._logs:
            head = {"format": FORMAT, "step": self._step + 1}
            self._logs.append(SAMPLES, ({**head, "group": n // self._size, **s} for n, s in enumerate(samples)))
            if len(self._tied) == WINDOW and fmean(self._tied) >= 0.8 and not self._warnings:
                self._warn(f"In {fmean(self._tied):.0%} of recent groups all samples earn the same reward.")
        return {"groups/tied": tied}

    def _state(self) -> dict[str, Any]:
        return {"tied": self._tied}

    def _status(self, logs: dict[str, Any]) -> str:
        shares = ", ".join(f"{name} {logs[f'answers/{name}']:.0%}" for name in ("correct", "formatted", "certified"))
        return f"reward {logs['score']:.2f}; {shares}; tied {logs['groups/tied']:.0%}"
