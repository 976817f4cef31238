"""Importing CityLearn, which is optional and has to be installed without its pins."""

import logging
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec

from silr_rl.errors import InputError

VERSION = "3.0.2"
# What it imports beyond our own dependencies: each module, and the distribution that has it.
HELPERS = {
    "platformdirs": "platformdirs",
    "requests": "requests",
    "simplejson": "simplejson",
    "sklearn": "scikit-learn",
}


def require_citylearn() -> None:
    if not all(map(find_spec, ("citylearn", *HELPERS))):
        pip = f"{shlex.quote(sys.executable)} -m pip install"
        raise InputError(
            "CityLearn is not installed. Its pins contradict gym-anm's, so install it without them:"
            f" {pip} {' '.join(HELPERS.values())} && {pip} --no-deps citylearn=={VERSION}"
        )


@contextmanager
def contained() -> Iterator[None]:
    """CityLearn prints notices and configures the root logger. Neither may reach our results or a user's logging."""
    root = logging.getLogger()
    level, placeholder = root.level, logging.NullHandler()
    root.addHandler(placeholder)  # `basicConfig` leaves a logger that has a handler alone
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        root.removeHandler(placeholder)
        root.setLevel(level)
