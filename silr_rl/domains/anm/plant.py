"""A gym-anm network as a plant. Its levers are the devices' active powers, and then their reactive ones."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from silr_rl.domains.anm.batched import BatchedBackend
from silr_rl.domains.anm.grid import Backend, Dispatch, Flows, Grid
from silr_rl.domains.anm.injections import Injections
from silr_rl.domains.anm.reference import GymAnmBackend
from silr_rl.domains.anm.sampling import sample_scenario
from silr_rl.domains.anm.state import AnmState, dump_state, load_state
from silr_rl.domains.fields import Array, as_table
from silr_rl.domains.power.plant import Plant, Reach, Solution, Wiring
from silr_rl.errors import one_of

BACKENDS: dict[str, Callable[[Grid], Backend]] = {"power-grid-model": BatchedBackend, "gym-anm": GymAnmBackend}


class AnmPlant(Plant):
    """With `capped`, a generator's set-point is a cap, as in gym-anm: it may lie above a potential not yet known."""

    def __init__(self, grid: Grid, backend: str | None = None, capped: bool = False) -> None:
        wiring = Wiring(
            buses=(grid.slack_bus, *grid.buses),
            slacks=[grid.slack_bus],
            links={line.id: (line.from_bus, line.to_bus) for line in grid.lines},
            limits={line.id: 100.0 for line in grid.lines},
            bands=dict(zip(grid.buses, grid.voltage_bands, strict=True)),
        )
        super().__init__(wiring, grid.levers(capped), grid.step_hours)
        # gym-anm takes voltages from its matrix and flows from its branches. Where those disagree, only it can solve.
        consistent = not (grid.simulator.Y_bus != grid.simulator._build_admittance_matrix()).nnz
        backend = one_of("backend", backend or ("power-grid-model" if consistent else "gym-anm"), BACKENDS)
        self.grid, self._capped = grid, capped
        self._backend, self._injections = BACKENDS[backend](grid), Injections(grid)
        self._ranges = np.array([*(d.p_range for d in grid.controlled), *(d.useful_q_range for d in grid.controlled)]).T
        self._renewable = np.array([generator.kind == "renewable" for generator in grid.generators], float)
        self._wasted = np.array([1 - device.efficiency for device in grid.controlled])

    def load(self, fields: Mapping[str, Any]) -> AnmState:
        return load_state(self.grid, fields, self._capped)

    def dump(self, state: AnmState) -> dict[str, Any]:
        return dump_state(self.grid, state)

    def sample(self, rng: random.Random, split: str) -> dict[str, Any]:
        return sample_scenario(self.grid, rng)

    def nominal(self) -> dict[str, Any]:
        """Every load at its largest, and every other device idle."""
        return {
            "load_mw": {load.id: load.p_range[0] for load in self.grid.loads},
            "potential_mw": {generator.id: generator.p_range[0] for generator in self.grid.generators},
            "soc_mwh": {battery.id: sum(battery.soc_range) / 2 for battery in self.grid.batteries},
        }

    def flows(self, states: Sequence[AnmState]) -> Flows:
        return self._backend.solve(_dispatch(states))

    def solve(self, states: Sequence[AnmState]) -> Solution:
        """The cost is the energy that is curtailed, or lost in lines and batteries. The penalty is gym-anm's own."""
        grid, flows, rating = self.grid, self.flows(states), as_table([state.rating_mva for state in states])
        overload_pu = ((flows.apparent_mva - rating).clip(min=0) / grid.base_mva).sum(axis=1)
        lost_mw = flows.losses_mw.sum(axis=1) + abs(flows.injected_mw) @ self._wasted
        return Solution(
            np.copysign(100 * flows.apparent_mva / rating, flows.p_from_mw),
            flows.voltage_pu,
            cost=self.curtailment(states, flows) + grid.step_hours * lost_mw,
            penalty=lambda _, outside: grid.step_hours * grid.penalty_weight * (overload_pu + outside),
        )

    def reach(self, states: Sequence[AnmState]) -> Reach:
        (least, most), count = self._ranges[:, None].repeat(len(states), axis=1), len(self.devices)
        least[:, :count], most[:, :count] = self.active_reach(states)
        return Reach(as_table([state.set_points for state in states]).clip(least, most), least, most)

    def active_reach(self, states: Sequence[AnmState]) -> tuple[Array, Array]:
        _, potential, soc, *_ = zip(*states, strict=True)
        return self._injections.reach(as_table(potential), as_table(soc))

    def top(self, state: AnmState, n: int) -> float:
        return min(self.levers[n].high, state.potential_mw[n])

    def given(self, states: Sequence[AnmState]) -> Array:
        injected = self._injections(_dispatch(states))[:, len(self.grid.loads) :]
        return np.hstack([injected[..., 0], injected[..., 1]])

    def curtailed_mwh(self, states: Sequence[AnmState]) -> Sequence[float]:
        return self.curtailment(states, self.flows(states)).tolist()  # type: ignore[no-any-return]

    def curtailment(self, states: Sequence[AnmState], flows: Flows) -> Array:
        count = len(self._renewable)
        offered = np.minimum(as_table([state.potential_mw for state in states]), self._ranges[1, :count])
        return np.asarray(self.grid.step_hours * (offered - flows.injected_mw[:, :count]).clip(min=0) @ self._renewable)

    def unrated_branches(self, state: AnmState) -> list[str]:
        return [line.id for line, rating in zip(self.grid.lines, state.rating_mva, strict=True) if rating == math.inf]


def _dispatch(states: Sequence[AnmState]) -> Dispatch:
    load, potential, soc, _, _, set_points = zip(*states, strict=True)
    powers, count = as_table(set_points), len(set_points[0]) // 2
    return Dispatch(as_table(load), as_table(potential), as_table(soc), powers[:, :count], powers[:, count:])
