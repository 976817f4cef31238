"""States and calls as arrays of a fixed size, for policies that read no text."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from silr_rl.domains.fields import as_table
from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import Suite, begin
from silr_rl.env.rules import Env
from silr_rl.errors import InputError
from silr_rl.verifier import Call

FEATURE_LIMIT = 1e6
_EPISODE = ("episode.steps", "episode.refusals")


@dataclass(frozen=True)
class Layout:
    """The place of each feature, and each actuator's listed calls at their fullest."""

    features: Sequence[str]
    calls: Mapping[str, Sequence[Call]]

    @property
    def actions(self) -> list[Call]:
        return [call for listed in self.calls.values() for call in listed]

    def timeless(self) -> "Layout":
        """Without the steps used, since training and evaluation may allow different numbers of them."""
        return Layout([name for name in self.features if name not in _EPISODE], self.calls)

    def encode(self, env: Env, situations: Sequence[Situation]) -> NDArray[np.float32]:
        rows = []
        for here, named in zip(situations, _features(env, situations), strict=True):
            used = (here.steps / env.rules.max_steps, len(here.refusals) / env.rules.max_proposals)
            rows.append({**named, _EPISODE[0]: used[0], _EPISODE[1]: used[1]})
        return feature_table(self.features, rows)

    def masks(self, env: Env, state: Hashable) -> list[NDArray[np.bool_]]:
        """For each actuator, which of its calls this state lists."""
        listed = env.domain.calls(state)
        return [np.arange(len(calls)) < len(listed.get(actuator, ())) for actuator, calls in self.calls.items()]


def feature_table(names: Sequence[str], rows: Sequence[Mapping[str, float]]) -> NDArray[np.float32]:
    """A feature that a row lacks, or that is not a number, reads as 0."""
    zeros = [0.0] * len(names)
    table = as_table([tuple(map(row.get, names, zeros)) for row in rows])
    return np.asarray(np.nan_to_num(table).clip(-FEATURE_LIMIT, FEATURE_LIMIT), np.float32)


def layout_of(suite: Suite) -> Layout:
    """From every split, so that a policy trained on one fits the others."""
    starts, calls = begin(list(suite.everything)), dict[str, Sequence[Call]]()
    for start in starts:
        for actuator, listed in suite.domain.calls(start.state).items():
            calls[actuator] = max(calls.get(actuator, ()), listed, key=len)
    if not any(calls.values()):
        raise InputError(f"{suite.name}: the domain lists no call in any scenario, so there is no action to take")
    names = {name for named in _features(Env(suite.domain), starts) for name in named}
    return Layout((*sorted(names), *_EPISODE), {actuator: listed for actuator, listed in calls.items() if listed})


def _features(env: Env, situations: Sequence[Situation]) -> Sequence[Mapping[str, float]]:
    return env.domain.features([here.state for here in situations], [here.violations for here in situations])
