"""How a task's results are named and shown. This is all that a comparison, a report or a card knows of a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from silr_rl.eval.cost_columns import COST_COLUMNS


@dataclass(frozen=True)
class Measures:
    """
    Attributes:
        rate, won, total: the keys of a policy's headline figure, and of the two counts that it is the ratio of.
        unit: what `total` counts, in the singular.
        heading, axis: over a run's table, and under the axis of a figure.
        columns: further keys of a policy's results, each with its title and its format.
        pooled: the keys that a comparison averages over seeds. It shows the first.
        curves: the training metrics that are plotted, with their titles.
        purpose, limits: for the model card.
        settings: the keys that summaries and reports repeat, if the run's configuration has them.
        episodic: whether the traces are episodes, which a gate can guard and the report's viewer can show.
    """

    rate: str
    won: str
    total: str
    unit: str
    heading: str
    axis: str
    columns: Mapping[str, tuple[str, str]]
    pooled: Sequence[str]
    curves: Mapping[str, str]
    purpose: str
    limits: str
    settings: Sequence[str] = ()
    episodic: bool = False

    def shown_settings(self, config: Mapping[str, Any]) -> dict[str, Any]:
        values = {key.replace("_", " "): config[key] for key in self.settings if key in config}
        return {name: ("on" if v else "off") if isinstance(v, bool) else v for name, v in values.items()}


RECOVERY = Measures(
    *("recovery", "recovered", "episodes", "scenario", "Ungated recovery", "share of scenarios recovered"),
    columns={
        **COST_COLUMNS,
        "mean_steps": ("steps", ".2f"),
        "unsafe_steps": ("unsafe steps", ".0f"),
        "invalid_calls": ("invalid calls", ".0f"),
    },
    pooled=("unsafe_steps", "mean_steps", "invalid_calls", "refused_calls"),
    curves={"verdicts/pass": "share of PASS", "verdicts/fail": "share of FAIL", "stalls": "share of stalls"},
    purpose="on rewards that a simulator verifies. It proposes tool calls that clear violated limits",
    limits="No safety gate was used. `blind` ignores the state, `first` takes a briefing's first move and"
    " `rule` is a fixed controller, while `opf` and `planner` search in the simulator."
    " `silr eval --policy FOLDER` prompts the model as in training. It can propose unsafe calls; only a gate"
    " bounds those. These results are from simulation: do not use it to operate real equipment.",
    settings=("stall_guard", "refusal_slope", "credit", "prompt", "joint", "constrained", "rank_by_cost"),
    episodic=True,
)
CLEAN_TICKS = Measures(
    *("clean_share", "clean", "ticks_due", "tick", "Ticks without a violation", "share of ticks without a violation"),
    columns={"violation_ticks": ("violation ticks", ".0f"), **COST_COLUMNS},
    pooled=("violation_ticks",),
    curves={
        "violation_ticks": "share of ticks with a violation",
        "holds": "share of holds",
        "critic/error": "the critic's error",
    },
    purpose="on a simulator's timeline. It proposes tool calls that keep a system within its limits, at low cost",
    limits="No shield was used. `hold` does nothing, and `rule` is a fixed controller."
    " `silr operate --policy FOLDER` prompts the model as in training."
    " These results are from simulation: do not use it to operate real equipment.",
    settings=("calls_per_tick", "foresight", "discount", "prompt", "constrained"),
)
ACCURACY = Measures(
    *("accuracy", "correct", "questions", "question", "Greedy answers", "share of questions answered correctly"),
    columns={"f1": ("F1", ".3f"), "without_answer": ("without an answer", ".0f")},
    pooled=("f1", "without_answer"),
    curves={
        "answers/correct": "share correct",
        "answers/formatted": "share in format",
        "answers/certified": "share certified",
    },
    purpose="to answer questions in steps",
    limits="An answer is correct if it is an exact match.",
)
