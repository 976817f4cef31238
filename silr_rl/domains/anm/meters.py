"""A gym-anm grid as the engineer's rule reads it."""

import numpy as np

from silr_rl.domains.anm.describe import reach
from silr_rl.domains.anm.grid import Flows, Grid
from silr_rl.domains.anm.sensitivities import Sensitivities
from silr_rl.domains.anm.state import AnmState
from silr_rl.domains.relief import Meters


def read_meters(grid: Grid, table: Sensitivities, state: AnmState, flows: Flows, reactive: bool) -> Meters:
    """The levers are the devices' active powers, and then their `reactive` ones."""
    p_from, voltage, rating = flows.p_from_mw[0], flows.voltage_pu[0], np.array(state.rating_mva)
    # What reactive power leaves of each rating.
    room = np.sqrt(np.maximum(rating**2 - flows.apparent_mva[0] ** 2 + p_from**2, (0.05 * rating) ** 2))
    low, high = np.array([state.voltage_band or band for band in grid.voltage_bands]).T
    half = np.maximum((high - low) / 2, 1e-9)
    level = np.concatenate([p_from / room, (voltage - (low + high) / 2) / half])
    slope = np.vstack([table.flow_by_p / room[:, None], table.voltage_by_p / half[:, None]])
    ranges, now = [[bound for _, bound in reach(grid, state, n)] for n in range(len(state.p_mw))], state.p_mw
    if reactive:
        slope = np.hstack([slope, np.vstack([0 * table.flow_by_p, table.voltage_by_q / half[:, None]])])
        ranges, now = ranges + [list(device.useful_q_range) for device in grid.controlled], now + state.q_mvar
    least, most = np.array(ranges).T
    return Meters(level, slope, np.clip(now, least, most), least, most)
