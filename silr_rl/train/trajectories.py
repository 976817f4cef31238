"""What a policy did in training, as plain data."""

from collections.abc import Sequence
from typing import NamedTuple

from silr_rl.env.episodes import Episode


class Trajectory(NamedTuple):
    """`rewards` has an entry for each proposal."""

    episode: Episode
    rewards: list[float]


# The trajectories from one start, which GRPO compares with each other.
Group = Sequence[Trajectory]
