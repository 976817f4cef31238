"""An engineer's rule for a grid. It reads meters and a table of sensitivities, and simulates no call."""

import numpy as np

from silr_rl.domains.anm.describe import reach
from silr_rl.domains.anm.grid import Flows, Grid
from silr_rl.domains.anm.sensitivities import Sensitivities
from silr_rl.domains.anm.state import AnmState

# Shares of an element's limit: where the relieved one is aimed, and how far another may be pushed. Tuned on dev.
AIM = 0.9
GUARD = 0.95


def relieve(grid: Grid, table: Sensitivities, state: AnmState, flows: Flows) -> tuple[int, float]:
    """A device and its active power: the move that most relieves the worst violation, and harms nothing else."""
    p_from, voltage, rating = flows.p_from_mw[0], flows.voltage_pu[0], np.array(state.rating_mva)
    # What reactive power leaves of each rating.
    room = np.sqrt(np.maximum(rating**2 - flows.apparent_mva[0] ** 2 + p_from**2, (0.05 * rating) ** 2))
    low, high = np.array([state.voltage_band or band for band in grid.voltage_bands]).T
    half = np.maximum((high - low) / 2, 1e-9)
    # Each element on a scale on which its limits are ±1.
    level = np.concatenate([p_from / room, (voltage - (low + high) / 2) / half])
    slope = np.vstack([table.flow_by_p / room[:, None], table.voltage_by_p / half[:, None]])
    least, most = np.array([[bound for _, bound in reach(grid, state, n)] for n in range(len(state.p_mw))]).T
    now = np.clip(state.p_mw, least, most)
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = np.where(np.abs(slope) * (most - least) < 0.02, np.nan, slope)  # too weak to count
        edges = np.stack([np.minimum(level, -GUARD), np.maximum(level, GUARD)])
        moves = (edges - level)[:, :, None] / slope
        down = np.fmax(np.fmax.reduce(moves.min(axis=0)), least - now)
        up = np.fmin(np.fmin.reduce(moves.max(axis=0)), most - now)
        worst_first = np.argsort(-np.abs(level))[: max(1, np.count_nonzero(np.abs(level) > 1))]
        # Where every move is blocked, one device has to overstep so that another can follow.
        for bounds in ((down, up), (least - now, most - now)):
            for element in worst_first:
                move = np.nan_to_num((np.sign(level[element]) * AIM - level[element]) / slope[element]).clip(*bounds)
                relief = np.nan_to_num(np.abs(move * slope[element]))
                if relief[device := int(relief.argmax())] > 0.02:
                    return device, float(np.clip(round(now[device] + move[device], 3), least[device], most[device]))
    return 0, state.p_mw[0]
