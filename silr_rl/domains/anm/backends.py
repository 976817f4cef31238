"""The power flow of a gym-anm network, by either of two back ends."""

import warnings
from copy import deepcopy
from itertools import count
from typing import Any

import numpy as np
from power_grid_model import ComponentType, DatasetType, LoadGenType, PowerGridModel, initialize_array

from silr_rl.domains.anm.grid import AnmDevice, Dispatch, Flows, Grid
from silr_rl.domains.anm.injections import Injections
from silr_rl.domains.fields import Array
from silr_rl.runtime.progress import Progress

# gym-anm works in p.u. throughout, so any one voltage can stand for every bus.
_VOLTS = 10e3
# A short-circuit power so high that the source holds 1 p.u., as gym-anm's slack bus does.
_STIFF_SOURCE_VA = 1e20
_MEGA = 1e6

_COLUMNS: Any = {ComponentType.node: ["u_pu"], ComponentType.generic_branch: ["p_from", "p_to", "s_from", "s_to"]}
# Naming columns saves memory and time for each point, but has a fixed cost that a small batch does not earn back.
_FEW_VALUES = 1_000
# Each thread works on a copy of the model, which only a large batch earns back.
_MANY_VALUES = 20_000
_ONE_THREAD, _EVERY_CORE = -1, 0


class BatchedBackend:
    """The default: the same grid in power-grid-model, solved a batch at a time."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._injections = grid, Injections(grid)
        self._model = _build_model(grid)
        shape = (1, len(grid.loads + grid.controlled))
        self._blank = initialize_array(DatasetType.update, ComponentType.sym_gen, shape)

    def solve(self, dispatch: Dispatch) -> Flows:
        return self.solve_injections(self._injections(dispatch))

    def solve_injections(self, injected: Array) -> Flows:
        update = self._blank.repeat(len(injected), axis=0)
        update["p_specified"], update["q_specified"] = injected[..., 0] * _MEGA, injected[..., 1] * _MEGA
        values = len(injected) * (len(self._grid.lines) + len(self._grid.buses))
        result: Any = self._model.calculate_power_flow(
            update_data={ComponentType.sym_gen: update},
            output_component_types=list(_COLUMNS) if values <= _FEW_VALUES else _COLUMNS,
            threading=_EVERY_CORE if values >= _MANY_VALUES else _ONE_THREAD,
            max_iterations=50,
            continue_on_batch_error=True,
        )
        lines = result[ComponentType.generic_branch]
        flows = Flows(
            apparent_mva=np.maximum(lines["s_from"], lines["s_to"]) / _MEGA,
            p_from_mw=lines["p_from"] / _MEGA,
            voltage_pu=result[ComponentType.node]["u_pu"][:, 1:],
            losses_mw=(lines["p_from"] + lines["p_to"]) / _MEGA,
            injected_mw=injected[:, len(self._grid.loads) :, 0].copy(),
        )
        if self._model.batch_error is not None:
            for array in flows:  # the rows of failed solves hold whatever was in memory
                array[self._model.batch_error.failed_scenarios] = np.nan
        return flows


def _build_model(grid: Grid) -> PowerGridModel:
    ids = count()

    def table(component: ComponentType, rows: int, **columns: Any) -> Any:
        array = initialize_array(DatasetType.input, component, rows)
        array["id"] = [next(ids) for _ in range(rows)]
        for name, values in columns.items():
            array[name] = values
        return array

    node = {bus: index for index, bus in enumerate((grid.slack_bus, *grid.buses))}
    devices = grid.loads + grid.controlled
    ohms = _VOLTS**2 / (grid.base_mva * _MEGA)
    return PowerGridModel(
        {
            ComponentType.node: table(ComponentType.node, len(node), u_rated=_VOLTS),
            ComponentType.source: table(ComponentType.source, 1, node=0, status=1, u_ref=1.0, sk=_STIFF_SOURCE_VA),
            ComponentType.generic_branch: table(
                ComponentType.generic_branch,
                len(grid.lines),
                from_node=[node[line.from_bus] for line in grid.lines],
                to_node=[node[line.to_bus] for line in grid.lines],
                from_status=1,
                to_status=1,
                r1=[line.r * ohms for line in grid.lines],
                x1=[line.x * ohms for line in grid.lines],
                g1=0.0,
                b1=[line.b / ohms for line in grid.lines],
                k=[line.tap for line in grid.lines],
                theta=[line.shift for line in grid.lines],
                sn=0.0,
            ),
            ComponentType.sym_gen: table(
                ComponentType.sym_gen,
                len(devices),
                node=[node[device.bus] for device in devices],
                status=1,
                type=LoadGenType.const_power,
                p_specified=0.0,
                q_specified=0.0,
            ),
        }
    )


class GymAnmBackend:
    """The reference: gym-anm's own simulator, one operating point at a time."""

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


def unloaded_slopes(grid: Grid) -> Array:
    """How a MW or MVAr of each lever moves the lines' active power and the voltages. It says nothing of any state."""
    count, loads, probe = len(grid.controlled), len(grid.loads), 1e-4 * grid.base_mva
    injected = np.zeros((1 + count, loads + count, 2))
    injected[1:, loads:, 0] = probe * np.eye(count)
    active, reactive = map(BatchedBackend(grid).solve_injections, (injected, injected[..., ::-1]))
    tables = [[active.p_from_mw, 0 * reactive.p_from_mw], [active.voltage_pu, reactive.voltage_pu]]
    return np.block([[(table[1:] - table[0]).T / probe for table in row] for row in tables])
