"""The processes that share a piece of work, and the signals that stop them."""

import atexit
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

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

        joined(PartialState(cpu=not torch.accelerator.is_available(), timeout=LONGEST_WAIT).num_processes)
    return processes


def joined(count: int) -> None:
    """Check that a group of this size is the one launched, and see that it is left before Python exits."""
    if count != int(os.environ.get("WORLD_SIZE", count)):
        raise InputError("the launched processes did not join one group; see docs/clusters.md")
    if count > 1:
        atexit.register(_leave)


def _leave() -> None:
    """A gloo thread that frees its last message while Python shuts down aborts the process.

    NCCL's group is left alone: there a process that failed would wait for the others.
    """
    from torch import distributed

    if distributed.is_initialized() and distributed.get_backend() == "gloo":
        distributed.destroy_process_group()


@contextmanager
def handling_signals(numbers: Sequence[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    caught = numbers if threading.current_thread() is threading.main_thread() else ()  # no other thread can
    previous = {number: signal.signal(number, handler) for number in caught}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
