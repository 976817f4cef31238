"""How each controlled device moves the lines and voltages of the unloaded grid. It says nothing of any state."""

from typing import NamedTuple

import numpy as np

from silr_rl.domains.anm.batched import BatchedBackend
from silr_rl.domains.anm.grid import Array, Grid


class Sensitivities(NamedTuple):
    """A row for each line or bus, and a column for each controlled device; per MW or MVAr injected."""

    flow_by_p: Array
    voltage_by_p: Array
    voltage_by_q: Array


def find_sensitivities(grid: Grid) -> Sensitivities:
    count, loads, probe = len(grid.controlled), len(grid.loads), 1e-4 * grid.base_mva
    injected = np.zeros((1 + count, loads + count, 2))
    injected[1:, loads:, 0] = probe * np.eye(count)
    active, reactive = (BatchedBackend(grid).solve_injections(each) for each in (injected, injected[..., ::-1]))
    return Sensitivities(
        *((rows[1:] - rows[0]).T / probe for rows in (active.p_from_mw, active.voltage_pu, reactive.voltage_pu))
    )
