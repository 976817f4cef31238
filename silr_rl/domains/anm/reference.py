"""The reference back end: gym-anm's own simulator, one operating point at a time."""

import warnings
from copy import deepcopy

import numpy as np

from silr_rl.domains.anm.grid import AnmDevice, Dispatch, Flows, Grid
from silr_rl.domains.fields import Array
from silr_rl.runtime.progress import Progress


class GymAnmBackend:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._simulator = deepcopy(grid.simulator)

    def solve(self, dispatch: Dispatch) -> Flows:
        grid, simulator, count = self._grid, self._simulator, len(dispatch.p_mw)
        kinds = (grid.lines, grid.lines, grid.buses, grid.lines, grid.controlled)
        flows = Flows(*(np.full((count, len(columns)), np.nan) for columns in kinds))
        progress = Progress("gym-anm solves", count)
        for row in range(count):
            # `transition` moves the charge, the only thing that it carries from call to call. Time is frozen here.
            for battery, soc in zip(grid.batteries, dispatch.soc_mwh[row], strict=True):
                simulator.devices[battery.id].soc = soc / grid.base_mva
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # a diverging solve is noisy
                *_, converged = simulator.transition(
                    _by_id(grid.loads, dispatch.load_mw[row]),
                    _by_id(grid.generators, dispatch.potential_mw[row]),
                    _by_id(grid.controlled, dispatch.p_mw[row]),
                    _by_id(grid.controlled, dispatch.q_mvar[row]),
                )
            if converged:
                branches = simulator.branches.values()
                flows.apparent_mva[row] = [abs(branch.s_apparent_max) * grid.base_mva for branch in branches]
                flows.p_from_mw[row] = [branch.p_from * grid.base_mva for branch in branches]
                flows.voltage_pu[row] = [abs(simulator.buses[bus].v) for bus in grid.buses]
                flows.losses_mw[row] = [(branch.p_from + branch.p_to) * grid.base_mva for branch in branches]
                flows.injected_mw[row] = [simulator.devices[each.id].p * grid.base_mva for each in grid.controlled]
            progress.update(row + 1)
        return flows


def _by_id(devices: tuple[AnmDevice, ...], values: Array) -> dict[int, float]:
    return {device.id: float(value) for device, value in zip(devices, values, strict=True)}
