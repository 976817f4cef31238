"""SIGTERM and Ctrl-C as requests to stop at the next point from which a run can resume."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_NOTICE = b"Stopping once this step is saved. Press Ctrl-C again to stop at once.\n"


@dataclass
class StopRequest:
    """`signal` is 0 until one arrives."""

    signal: int = 0


@contextmanager
def deferring_signals(request: StopRequest) -> Iterator[None]:
    def note(number: int, _: object) -> None:
        if request.signal and number == signal.SIGINT:  # a scheduler and a launcher may each send SIGTERM
            raise KeyboardInterrupt
        request.signal = number
        os.write(2, _NOTICE)  # the logger is not safe inside a handler

    caught = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in caught}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
