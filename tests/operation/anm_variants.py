"""gym-anm environments as users change them."""

import random

import numpy as np
from gym_anm.envs import ANM6Easy


class Derated(ANM6Easy):
    def __init__(self):
        super().__init__()
        self.simulator.branches[2, 4].rate = 0.05
        self.simulator.devices[6].eff = 0.5


class Widened(ANM6Easy):
    """The battery can do more than the action space, which was built first, lets an agent ask."""

    def __init__(self):
        super().__init__()
        self.action_space.high[4], self.action_space.low[4] = 5, -5


class Rewired(ANM6Easy):
    def __init__(self):
        super().__init__()
        self.simulator.branches[1, 2].x = 0.3
        self.simulator.branches[1, 2]._compute_admittances()
        self.simulator.Y_bus = self.simulator._build_admittance_matrix()
        self.simulator.branches[1, 3].r = 0.5  # which gym-anm never reads again


class HalfRewired(ANM6Easy):
    def __init__(self):
        super().__init__()
        self.simulator.branches[2, 5].series *= 3


class NarrowedAtReset(ANM6Easy):
    def reset(self, **options):
        outcome = super().reset(**options)
        self.simulator.buses[4].v_max = 1.0
        self.simulator.devices[6].soc = 0.01
        return outcome


class Clocked(ANM6Easy):
    """Its data end after eight ticks, and a line's rating follows the clock."""

    def next_vars(self, s_t):
        self.simulator.branches[2, 4].rate = (0.05, 0.4)[self.timestep % 2]
        return np.array([-1, -5, -1, 2, [5, 10, 15, 20, 25, 30, 35, 40][self.timestep], 0])


class Bouncing(ANM6Easy):
    """It asks for more than the devices' ranges, and goes on from what it got."""

    def next_vars(self, s_t):
        wind, load = s_t[16], self.simulator.devices[5].p * 100
        return np.array([-1, -5, load + 20 if load < -25 else -200, 2, wind - 35 if wind > 45 else 500, 0])


class OwnDice(ANM6Easy):
    def reset(self, **options):
        self.dice = np.random.default_rng(options["seed"])
        random.seed(options["seed"])
        return super().reset(**options)

    def next_vars(self, s_t):
        return np.array([-1, -5, -1, 30 * random.random(), 50 * self.dice.random(), 0])


class Watchful(ANM6Easy):
    def next_vars(self, s_t):
        return np.array([-1, -5, -9 if self.simulator.devices[6].soc > 0.95 else -1, 2, 5, 0])


class Failing(ANM6Easy):
    def step(self, action):
        self.simulator.devices[6].eff *= 0.9
        return super().step(action)
