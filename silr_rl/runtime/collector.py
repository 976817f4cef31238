"""Sparing the garbage collector while many plain records are built."""

import gc


def collect_seldom() -> None:
    """For a whole process. At Python's own pace, the collector takes a sixth of the time of importing the trainer."""
    gc.set_threshold(50_000)


class collector_paused:  # a class, since a generator would cost a lone verdict a twentieth of its time
    """For many objects without a cycle, which the collector would otherwise go through again and again."""

    def __enter__(self) -> None:
        self._was_enabled = gc.isenabled()
        gc.disable()

    def __exit__(self, *_: object) -> None:
        if self._was_enabled:
            gc.enable()
