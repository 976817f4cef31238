"""SIGTERM and Ctrl-C as requests to stop at the next point from which a run can resume."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

_NOTICE = b"Stopping once this step is saved. Press Ctrl-C again to stop at once.\n"


@dataclass
class StopRequest:
    """`signal` is 0 until one arrives."""

    signal: int = 0


def deferring_signals(request: StopRequest) -> AbstractContextManager[None]:
    def note(number: int, _: object) -> None:
        if request.signal and number == signal.SIGINT:  # a scheduler and a launcher may each send SIGTERM
            raise KeyboardInterrupt
        request.signal = number
        os.write(2, _NOTICE)  # the logger is not safe inside a handler

    return handling([signal.SIGINT, signal.SIGTERM], note)


@contextmanager
def handling(numbers: Sequence[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    caught = numbers if threading.current_thread() is threading.main_thread() else ()  # no other thread can
    previous = {number: signal.signal(number, handler) for number in caught}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
