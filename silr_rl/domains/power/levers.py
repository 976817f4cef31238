"""The devices that a policy controls, and their set-points. All powers are injections, in MW and MVAr."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from silr_rl.domains.fields import Array, Numbers
from silr_rl.errors import InputError

RENEWABLE = ("solar", "wind", "renewable")
# The quantities of the controls: the step at which a tap or a capacitor stands, and whether a switch is closed.
POSITION, CLOSED = "position", "closed"
MAX_STEPS = 100
_ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class Device:
    """`id` is what the plant's source calls it, and `name` what a policy does. The last three are a battery's.

    Attributes:
        buses: all of them, if it is a group.
        branches: those that it is a part of, if it is a tap or a switch.
    """

    id: int | str
    name: str
    kind: str
    bus: int
    buses: tuple[int, ...] = ()
    branches: tuple[str, ...] = ()
    soc_range: tuple[float, float] = (0.0, 0.0)
    nominal_mwh: float = 0.0
    efficiency: float = 1.0


@dataclass(frozen=True)
class Lever:
    """One set-point of one device. It is continuous unless it has a `step`.

    Attributes:
        quantity: the tool's argument that sets it.
        nominal: where it stands if nothing sets it.
        listed: the set-points that training, search and the baselines draw on. A stepped lever takes no others.
        top_varies: whether a state may allow more or less than `high`, as `Plant.top` tells.
        offered_to: who is offered its listed calls. Anyone may call it.
        price: of operating a control by one step.
    """

    name: str
    device: Device
    quantity: str
    low: float
    high: float
    nominal: float
    listed: Sequence[float]
    step: float = 0.0
    top_varies: bool = False
    offered_to: Literal["all", "search", "thorough search", "nobody"] = "all"
    price: float = 0.0

    def in_steps(self, step: float) -> "Lever":
        """This lever, held to the multiples of `step` in its range."""
        first, last = np.ceil(self.low / step - _ROUNDING), np.floor(self.high / step + _ROUNDING)
        if not 1 <= last - first <= MAX_STEPS:
            raise InputError(f"must cut the range {self.low:g} to {self.high:g} into 1 to {MAX_STEPS} whole steps")
        steps = [round(count * step, 9) for count in range(int(first), int(last) + 1)]
        stepped = replace(self, low=steps[0], high=steps[-1], listed=steps, step=step)
        return replace(stepped, nominal=stepped.nearest(self.nominal))

    def nearest(self, value: float, least: float = -math.inf, most: float = math.inf) -> float:
        """The legal set-point that comes closest to giving `value`, where the device gives from `least` to `most`."""
        if not self.step:
            return value
        return float(min(self.listed, key=lambda step: (abs(min(max(step, least), most) - value), abs(step - value))))

    def is_between_steps(self, value: float) -> bool:
        return abs(self.nearest(value) - value) > _ROUNDING


class Batteries:
    """A plant's batteries as arrays. A table of charges has a row for each state, and a column for each battery."""

    def __init__(self, levers: Sequence[Lever], hours: float) -> None:
        self.places, self._hours = active_levers(levers, ["battery"]), hours
        self.levers = [levers[n] for n in self.places]
        cells = [(*lever.device.soc_range, lever.device.efficiency, lever.low, lever.high) for lever in self.levers]
        self.empty, self.full, self._efficiency, *self._range = np.reshape(cells, (-1, 5)).T

    def reach(self, soc_mwh: Array) -> tuple[Array, Array]:
        """The lowest and the highest power that each can hold for one step."""
        most_in = (soc_mwh - self.full) / self._hours / self._efficiency
        most_out = (soc_mwh - self.empty) / self._hours * self._efficiency
        return most_in.clip(*self._range), most_out.clip(*self._range)

    def charged(self, soc_mwh: Array, given_mw: Array) -> list[Numbers]:
        """The charges after one step at these powers."""
        drawn = self._hours * np.where(given_mw > 0, given_mw / self._efficiency, given_mw * self._efficiency)
        return [*map(tuple, (soc_mwh - drawn).clip(self.empty, self.full).tolist())]


def control_lever(device: Device, low: int, high: int, position: int, price: float) -> Lever:
    """That of a tap, a capacitor or a switch."""
    steps = [*range(low, high + 1)]
    lever = Lever(shorthand(device.name), device, POSITION, low, high, float(position), steps, step=1, price=price)
    return replace(lever, quantity=CLOSED, offered_to="nobody") if device.kind == "switch" else lever


def active_levers(levers: Sequence[Lever], kinds: Sequence[str]) -> list[int]:
    """The places of the levers that set the active power of devices of these kinds."""
    return [n for n, lever in enumerate(levers) if lever.device.kind in kinds and lever.quantity == "p_mw"]


def shorthand(name: str) -> str:
    """A device's name as one word of a short call."""
    return re.sub(r"\W+", "_", name.lower(), flags=re.ASCII).strip("_")
