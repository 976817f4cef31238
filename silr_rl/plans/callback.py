"""A dataset and a gated reward for TRL's GRPOTrainer. The policy writes stages; states and numbers are not its own."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from silr_rl.errors import InputError, located, one_of
from silr_rl.models.requests import chat, read_object
from silr_rl.plans.files import read_cohort
from silr_rl.plans.obligations import Mode, Obligations, Predicate, read_obligations
from silr_rl.plans.prose import read_stages
from silr_rl.plans.reference import read_reference
from silr_rl.plans.routes import route_from_stages
from silr_rl.rewards.callback import trl_callback
from silr_rl.store.records import FORMAT, check_format

if TYPE_CHECKING:
    from datasets import Dataset

REFUSED = -2.0
INVALID = -3.0

_SYSTEM = (
    "Plan the stages that lead from the start to the goal, for the best expected value. Reply in JSON:"
    ' {"stages": [{"work": "what is done", "delivers": {"field": "new value"}}]}'
)


def build_dataset(cohort: str | Path, table: str | Path | None = None) -> "Dataset":
    """A row for each route, with the columns `prompt` and `brief`: its two ends, its worth and the table."""
    from datasets import Dataset  # slow to import

    rows = []
    for entry, route in read_cohort(cohort, table):
        # Every field is spelled out, since one that the goal leaves out must have become null.
        fields = dict.fromkeys(name for state in route.chain for name in route.states[state])
        start, goal = ({**fields, **route.states[route.chain[end]]} for end in (0, -1))
        with located(entry.place):
            entry.reference().rederived(route)  # the table must be able to price the honest plan
            prices = [row for row in entry.reference().rows.values() if row["field"] in fields]
        brief = {"start": start, "goal": goal, "terminal_value": route.terminal_value, "reference": prices}
        rows.append({"prompt": chat(_SYSTEM, json.dumps(brief)), "brief": json.dumps({"format": FORMAT, **brief})})
    return Dataset.from_list(rows)


def reward_func(
    mode: str = "gate", *, immaterial: str | Iterable[str] = (), predicates: str | Iterable[str | Predicate] = ()
) -> Callable[..., list[float]]:
    """A callback for `GRPOTrainer(reward_funcs=...)`, to go with `build_dataset`.

    A released score s earns s / (|s| + |V|), which keeps its order and lies in [−1, 1]. A refused plan earns −2, and so
    ranks below even a ruinous one that is admitted. Text that is no plan, or that the table cannot price, earns −3.
    """
    chosen: Mode = one_of("mode", mode, get_args(Mode))
    rules = read_obligations(immaterial, predicates)
    if chosen == "raw" and (rules.immaterial or rules.predicates):
        raise InputError("immaterial and predicates have no effect on the raw reward, which checks no obligation")

    def score(briefs: Sequence[str], texts: Sequence[str]) -> tuple[list[float], dict[str, float]]:
        rewards = [_reward(text, json.loads(row), rules, chosen) for text, row in zip(texts, briefs, strict=True)]
        refused, invalid = (rewards.count(penalty) / len(rewards) for penalty in (REFUSED, INVALID))
        return rewards, {"plans/refused": refused, "plans/invalid": invalid}

    return trl_callback(f"plan_{chosen}", score, "brief", "silr_rl.plans")


def _reward(text: str, brief: Mapping[str, Any], rules: Obligations, mode: Mode) -> float:
    check_format(brief["format"])
    reference, value = read_reference(("reference", row) for row in brief["reference"]), brief["terminal_value"]
    try:
        stages = read_stages(read_object(text).get("stages"))
        route = reference.rederived(route_from_stages("", value, brief["start"], stages, brief["goal"]))
    except InputError:
        return INVALID
    score = rules.rule(route).score(mode)
    return REFUSED if score is None else score / (abs(score) + (abs(value) or 1.0))
