"""The forms of orders, as the baselines of a plant need them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from silr_rl.domains.fields import Array, as_table

if TYPE_CHECKING:
    from silr_rl.domains.power.plant import Plant, Reach


class Restriction(NamedTuple):
    """Levers and elements go by their places.

    Attributes:
        bounds: a lever, with the least and the most that it may give.
        reserves: a battery's lever, with the MWh that must be left.
        limits: an element, with its lower and its upper limit.
    """

    locked: frozenset[int] = frozenset()
    bounds: tuple[tuple[int, float, float], ...] = ()
    reserves: tuple[tuple[int, float], ...] = ()
    limits: tuple[tuple[int, float, float], ...] = ()

    def ranges(self, plant: "Plant", states: Sequence[Any], reach: "Reach") -> tuple[Array, Array]:
        """What is left of each lever's reach. No device is asked for more than the weather or its charge allows."""
        least, most, batteries = reach.least.copy(), reach.most.copy(), plant.batteries
        bounds: list[tuple[int, float, Any]] = [*self.bounds]
        for n, mwh in self.reserves:
            spare = as_table([state.soc_mwh for state in states]) - mwh + batteries.empty
            bounds.append((n, -np.inf, batteries.reach(spare)[1][:, batteries.levers.index(plant.levers[n])].clip(0)))
        for n, low, high in bounds:
            if step := plant.levers[n].step:
                low, high = np.ceil(low / step - 1e-9) * step, np.floor(high / step + 1e-9) * step
            least[:, n] = np.clip(low, least[:, n], most[:, n])
            most[:, n] = np.clip(high, least[:, n], most[:, n])
        least[:, [*self.locked]] = most[:, [*self.locked]] = reach.now[:, [*self.locked]]
        return least, most

    def tightened(self, limits: Array) -> Array:
        """For a table of the elements' lower limits and one of their upper limits."""
        limits = limits.copy()
        for n, low, high in self.limits:
            limits[..., n] = limits[..., n].clip(max(low, -high), high)
        return limits
