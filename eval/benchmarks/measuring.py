"""Clocks and memory gauges."""

import resource
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from typing import Any, TypeVar

Result = TypeVar("Result")


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def median_seconds(work: Callable[[], Any], repeats: int) -> float:
    return median(timed(work)[0] for _ in range(repeats))


def least_seconds(sides: Mapping[str, tuple[Callable[[], Any], int]], rounds: int = 7) -> dict[str, float]:
    """Each side is some work, and the count by which its time is divided. They take turns, and so share any noise."""
    times = [[timed(work)[0] / count for work, count in sides.values()] for _ in range(rounds)]
    return dict(zip(sides, map(min, zip(*times, strict=True)), strict=True))


def peak_gib() -> float:
    """This process's peak resident memory."""
    return gib(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def gib(resident: int) -> float:
    """Linux counts it in KiB, and macOS in bytes."""
    return resident / 2 ** (30 if sys.platform == "darwin" else 20)


def apart(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call it in a new process, which has a peak of its own. That starts at this one's, so this one loads no model."""
    with ProcessPoolExecutor(1, get_context("spawn"), initializer=_print_to_standard_error) as pool:
        return pool.submit(function, *arguments).result()


def _print_to_standard_error() -> None:
    sys.stdout = sys.stderr
