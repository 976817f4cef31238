"""What the power domain needs of a grid, whichever simulator it comes from."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.fields import Array, as_table
from silr_rl.domains.power.levers import Batteries, Lever

# In the penalty, 0.01 p.u. of voltage weighs as much as 1% of loading.
VOLTAGE_WEIGHT = 100


@dataclass(frozen=True)
class Wiring:
    """
    Attributes:
        links: the buses of all that joins buses: lines, transformers and closed switches.
        limits: of the links that are judged, in percent of their ratings.
        bands: of the buses that are judged, in p.u. Those are all but the slacks.
        places: where buses lie, if that is known.
    """

    buses: Sequence[int]
    slacks: Sequence[int]
    links: Mapping[str, Sequence[int]]
    limits: Mapping[str, float]
    bands: Mapping[int, Sequence[float]]
    places: Mapping[Hashable, Sequence[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Solution:
    """A row for each state, with NaN where there is no solution. Columns follow the wiring's `limits` and `bands`.

    Attributes:
        loading_percent: negative if active power flows towards a branch's first bus.
        cost: of one step.
        slack_pu: the voltages of the slacks.
        penalty: P, from each state's summed overloads and its summed distances outside the bands.
    """

    loading_percent: Array
    voltage_pu: Array
    cost: Array
    slack_pu: Array | float = 1.0
    penalty: Callable[[Array, Array], Array] = lambda overload, outside: overload + VOLTAGE_WEIGHT * outside


class Reach(NamedTuple):
    """What each lever gives at present, and how far the weather, the demand or the charge lets it go."""

    now: Array
    least: Array
    most: Array


class Plant(ABC):
    """A grid that solves batches of states. Tables have a row for each state.

    A state is a named tuple with the fields `voltage_band`, which is one band for all buses or None, `soc_mwh`, and
    last `set_points`, in the order of the levers. The methods that `Domain` has too mean the same here.

    Attributes:
        cost_digits: the places to which a reading's cost is rounded, so that the solver's noise ranks no calls.
    """

    cost_digits: int | None = None

    def __init__(self, wiring: Wiring, levers: Sequence[Lever], step_hours: float) -> None:
        self.wiring, self.levers, self.batteries = wiring, levers, Batteries(levers, step_hours)
        self.devices = [*{lever.device.name: lever.device for lever in levers}.values()]
        self.elements = [*(f"loading/{name}" for name in wiring.limits), *(f"voltage/{bus}" for bus in wiring.bands)]
        # The lower and the upper limit of each element. A branch may be loaded either way.
        self.limits = np.array([*((-limit, limit) for limit in wiring.limits.values()), *wiring.bands.values()]).T

    @abstractmethod
    def load(self, fields: Mapping[str, Any]) -> Any: ...

    @abstractmethod
    def dump(self, state: Any) -> dict[str, Any]: ...

    @abstractmethod
    def sample(self, rng: random.Random, split: str) -> dict[str, Any]: ...

    @abstractmethod
    def solve(self, states: Sequence[Any]) -> Solution: ...

    @abstractmethod
    def reach(self, states: Sequence[Any]) -> Reach: ...

    def nominal(self) -> dict[str, Any]:
        return {}

    def scenario_day(self, state: Any) -> int | None:
        return None

    def curtailed_mwh(self, states: Sequence[Any]) -> Sequence[float] | None:
        return None

    def shed_mwh(self, states: Sequence[Any]) -> Sequence[float] | None:
        return None

    def top(self, state: Any, n: int) -> float:
        """The highest legal set-point of a lever whose top varies."""
        return self.levers[n].high

    def with_set_point(self, state: Any, n: int, value: float) -> Any:
        points = list(state.set_points)
        points[n] = value
        return state._make((*state[:-1], tuple(points)))  # `_replace` is slower, and search calls this most

    def scheduled(self, state: Any) -> Any:
        """With each lever where it would stand if no call had set it."""
        return state._replace(set_points=tuple(lever.nominal for lever in self.levers))

    def given(self, states: Sequence[Any]) -> Array:
        """What each lever really gives, which takes no power flow."""
        return self.reach(states).now

    def open_branches(self, state: Any) -> list[str]:
        return []

    def unrated_branches(self, state: Any) -> list[str]:
        """Those whose overloads cannot be seen."""
        return []

    def why_unsolved(self, state: Any) -> str:
        return "the power flow has no solution in this state"

    def limits_of(self, states: Sequence[Any]) -> Array:
        """The elements' lower and upper limits, as two tables. Each has one row if no state has a band of its own."""
        if not (banded := [row for row, state in enumerate(states) if state.voltage_band]):
            return self.limits[:, None]
        limits, bands = self.limits[:, None].repeat(len(states), 1), [states[row].voltage_band for row in banded]
        limits[:, banded, len(self.wiring.limits) :] = as_table(bands).T[..., None]
        return limits
