"""A gym-anm network as plain data, and the arrays that pass to and from a power-flow back end."""

import cmath
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gym_anm.envs.anm6_env.network import network as anm6_network
from gym_anm.simulator import Simulator
from gym_anm.simulator.components import Generator, Load, RenewableGen, StorageUnit

from silr_rl.domains.fields import Array
from silr_rl.domains.power.levers import Device, Lever
from silr_rl.domains.set_points import decimals, round_set_points, spaced_set_points

# ANM6Easy's settings, which a network without an environment gets too.
# gym-anm's penalty is their product times the summed excess in p.u.
STEP_HOURS = 0.25
PENALTY_WEIGHT = 100
SET_POINTS, REACTIVE_SET_POINTS = 100, 20
ANM6_NAMES = {2: "solar", 4: "wind", 6: "battery"}


@dataclass(frozen=True, kw_only=True)
class AnmDevice(Device):
    """A load, generator or battery.

    Attributes:
        cuts: the slanted edges of the P-Q polygon, as (a, b, c) with a·p + b·q ≤ c.
    """

    id: int
    p_range: tuple[float, float]
    q_range: tuple[float, float]
    cuts: tuple[tuple[float, float, float], ...] = ()
    q_per_p: float = 0.0

    @property
    def places(self) -> int:
        """The decimal places of the set-points that are listed for it."""
        return decimals(*self.p_range, SET_POINTS)

    @property
    def useful_q_range(self) -> tuple[float, float]:
        """Where gym-anm leaves a side unlimited, the device's largest active power stands in."""
        low, high = np.nan_to_num(self.q_range, posinf=(top := max(map(abs, self.p_range))), neginf=-top).tolist()
        return low, high


@dataclass(frozen=True)
class Line:
    """A branch, with its impedance in p.u. and its phase shift in radians. Without a rating, that is infinite."""

    from_bus: int
    to_bus: int
    r: float
    x: float
    b: float
    tap: float
    shift: float
    rating_mva: float

    @property
    def id(self) -> str:
        return f"{self.from_bus}-{self.to_bus}"


@dataclass(frozen=True)
class Grid:
    """`buses` and `voltage_bands` leave the slack bus out, since its voltage is fixed."""

    simulator: Any
    step_hours: float
    penalty_weight: float
    base_mva: float
    slack_bus: int
    buses: tuple[int, ...]
    voltage_bands: tuple[tuple[float, float], ...]
    lines: tuple[Line, ...]
    loads: tuple[AnmDevice, ...]
    generators: tuple[AnmDevice, ...]
    batteries: tuple[AnmDevice, ...]

    @property
    def controlled(self) -> tuple[AnmDevice, ...]:
        return self.generators + self.batteries

    @property
    def is_anm6(self) -> bool:
        """Whether it has ANM6's devices on ANM6's tree, whatever their sizes."""
        return [device.name for device in self.controlled] == [*ANM6_NAMES.values()]

    def levers(self, capped: bool) -> list[Lever]:
        """Policies are offered every round active set-point, which on ANM6 is a whole MW. Only search has the rest."""
        active, reactive = [], []
        searchers: Any = "thorough search" if self.is_anm6 else "search"
        for device in self.controlled:
            name, generates, (low, high), q_range = (
                device.name,
                device.kind != "battery",
                device.p_range,
                device.q_range,
            )
            listed, nominal = round_set_points(low, high, device.places), high if generates else 0.0
            active.append(Lever(name, device, "p_mw", low, high, nominal, listed, top_varies=generates and not capped))
            listed, idle = spaced_set_points(*device.useful_q_range, REACTIVE_SET_POINTS), float(np.clip(0, *q_range))
            reactive.append(Lever(f"{name} MVAr", device, "q_mvar", *q_range, idle, listed, offered_to=searchers))
        return active + reactive


class Dispatch(NamedTuple):
    """A batch of operating points, a row each; columns follow the grid's order of devices."""

    load_mw: Array
    potential_mw: Array
    soc_mwh: Array
    p_mw: Array
    q_mvar: Array


class Flows(NamedTuple):
    """Power-flow results, a row for each operating point; NaN where the solve diverged."""

    apparent_mva: Array
    p_from_mw: Array
    voltage_pu: Array
    losses_mw: Array
    injected_mw: Array  # by the controlled devices


def make_simulator(network: Mapping[str, Any]) -> Any:
    return Simulator(network, STEP_HOURS, PENALTY_WEIGHT)


def read_grid(simulator: Any, names: Mapping[int, str] | None = None) -> Grid:
    """Let gym-anm interpret the network, so that both back ends share its defaults and checks."""
    base = float(simulator.baseMVA)
    buses = [bus for bus in simulator.buses.values() if not bus.is_slack]

    def devices(kind: Any, word: str) -> tuple[AnmDevice, ...]:
        return tuple(
            _read_device(device, (names or {}).get(device.dev_id, f"{word}{device.dev_id}"), base)
            for device in simulator.devices.values()
            if isinstance(device, kind) and not device.is_slack
        )

    return Grid(
        simulator=simulator,
        step_hours=float(simulator.delta_t),
        penalty_weight=float(simulator.lamb),
        base_mva=base,
        slack_bus=next(bus.id for bus in simulator.buses.values() if bus.is_slack),
        buses=tuple(bus.id for bus in buses),
        voltage_bands=tuple((float(bus.v_min), float(bus.v_max)) for bus in buses),
        lines=tuple(_read_line(branch, base) for branch in simulator.branches.values()),
        loads=devices(Load, "load"),
        generators=devices(Generator, "gen"),
        batteries=devices(StorageUnit, "battery"),
    )


def anm6() -> Grid:
    return read_grid(make_simulator(anm6_network), ANM6_NAMES)


def _physical(base: float, *per_unit: float) -> tuple[Any, ...]:
    # Rounded, or a limit of 30 MW could come back as 29.999999999999996 and refuse a set-point of 30.
    return tuple(round(float(value) * base, 9) for value in per_unit)


def _read_line(branch: Any, base: float) -> Line:
    """From the admittances that gym-anm solves with. It reads a branch's `r`, `x` and `b` only when it is built."""
    impedance, (tap, shift) = 1 / branch.series, cmath.polar(branch.tap)
    r, x, b, tap, shift = (
        float(f"{n:.14g}") for n in (impedance.real, impedance.imag, 2 * branch.shunt.imag, tap, shift)
    )
    return Line(branch.f_bus, branch.t_bus, r, x, b, tap, shift, *_physical(base, branch.rate))


def _read_device(device: Any, name: str, base: float) -> AnmDevice:
    p_range, q_range = _physical(base, device.p_min, device.p_max), _physical(base, device.q_min, device.q_max)
    make = partial(AnmDevice, id=device.dev_id, name=name, bus=device.bus_id, p_range=p_range, q_range=q_range)
    if isinstance(device, Load):
        return make(kind="load", q_per_p=device.qp_ratio)
    cuts = ((-device.tau_1, 1.0, device.rho_1 * base), (device.tau_2, -1.0, -device.rho_2 * base))
    if isinstance(device, Generator):
        return make(kind="renewable" if isinstance(device, RenewableGen) else "generator", cuts=cuts)
    charging_cuts = ((device.tau_3, -1.0, -device.rho_3 * base), (-device.tau_4, 1.0, device.rho_4 * base))
    soc_range = _physical(base, device.soc_min, device.soc_max)
    return make(kind="battery", cuts=cuts + charging_cuts, soc_range=soc_range, efficiency=device.eff)
