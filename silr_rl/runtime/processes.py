"""The processes that share a piece of work."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from silr_rl.errors import InputError

T = TypeVar("T")

# Processes wait for the first one's warm start, and for the slowest share of an evaluation. NCCL allows ten minutes.
LONGEST_WAIT = timedelta(hours=6)


@dataclass(frozen=True)
class Processes:
    """By default, this process alone."""

    rank: int = 0
    count: int = 1

    def gather(self, items: Sequence[T]) -> list[T]:
        """Every process's items, in the order of their ranks. Also waits for them all."""
        if self.count == 1:
            return list(items)
        from accelerate.utils import gather_object

        return list(gather_object(list(items)))


def launched() -> Processes:
    """What a launcher says, without the slow import that joining the group needs."""
    count = int(os.environ.get("WORLD_SIZE", 1))
    return Processes(int(os.environ.get("RANK", 0)) if count > 1 else 0, count)


def join() -> Processes:
    if (processes := launched()).count > 1:
        import torch
        from accelerate import PartialState

        if (
            PartialState(cpu=not torch.accelerator.is_available(), timeout=LONGEST_WAIT).num_processes
            != processes.count
        ):
            raise InputError("the launched processes did not join one group; see docs/clusters.md")
    return processes
