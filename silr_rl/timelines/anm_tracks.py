"""What a gym-anm environment will bring, found by stepping a copy of it without its power flow."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.fields import Array, Numbers
from silr_rl.errors import USER_FAULTS, InputError, gist

_LOAD, _BATTERY = -1, 3
_PROBED_TICKS = 4
_LIMITS = ("p_min", "p_max", "q_min", "q_max", "qp_ratio", "soc_min", "soc_max", "eff")
_CUTS = [f"{word}_{n}" for word in ("tau", "rho") for n in (1, 2, 3, 4)]
_DEVICE = attrgetter("bus_id", *_LIMITS, *_CUTS)
_BRANCH = attrgetter("series", "shunt", "tap")
_BUS = attrgetter("v_min", "v_max")


class Conditions(NamedTuple):
    """What a tick brings whatever the controller does, with the powers as the simulator clips them."""

    load_mw: Numbers
    potential_mw: Numbers
    aux: Numbers
    rating_mva: Numbers


def as_row(conditions: Conditions) -> Array:
    return np.array([*conditions.load_mw, *conditions.potential_mw])


def conditions_of(environment: Any) -> Conditions:
    """Those of its last step, under the ratings that it has at present."""
    simulator, vector = environment.simulator, environment.state.tolist()
    loads = [vector[place] for place, device in enumerate(simulator.devices.values()) if device.type == _LOAD]
    rest, count = vector[2 * simulator.N_device + simulator.N_des :], simulator.N_non_slack_gen
    ratings = [round(float(branch.rate) * simulator.baseMVA, 9) for branch in simulator.branches.values()]
    return Conditions(tuple(loads), tuple(rest[:count]), tuple(rest[count:]), tuple(ratings))


def charges_of(environment: Any) -> list[float]:
    """In MWh. The next step starts from the devices' own, which the state vector only repeats."""
    return [battery.soc * environment.simulator.baseMVA for battery in _batteries(environment.simulator)]


def equipment_of(simulator: Any) -> tuple[Any, ...]:
    """Equal for two simulators that differ at most in their ratings, which a state holds."""
    return (
        *(simulator.delta_t, simulator.lamb, simulator.Y_bus.data.tobytes()),
        *(_DEVICE(device) for device in simulator.devices.values() if not device.is_slack),
        *map(_BRANCH, simulator.branches.values()),
        *map(_BUS, simulator.buses.values()),
    )


def steps_ahead(environment: Any) -> Iterator[Any]:
    """A copy, after each of the next steps. The environment and the global random streams stay as they are."""
    streams, twin = _Streams(np.random.get_state(), random.getstate()), _copy(environment)
    while True:
        with streams.running():
            _without_power_flow(twin).step(twin.action_space.low)
        del twin.simulator.transition  # its network may be solved again
        yield twin


class Track:
    """One seed's episode. It has a copy of the environment, and of the global random streams, to itself."""

    def __init__(self, environment: Any, seed: int) -> None:
        self._streams = _Streams(np.random.RandomState(seed).get_state(), random.Random(seed).getstate())
        with self._streams.running():
            self.environment = _copy(environment)
            self.environment.reset(seed=seed)
        self.charges, self._equipment = charges_of(self.environment), equipment_of(self.environment.simulator)
        self._rows = [conditions_of(self.environment)]

    def at(self, tick: int) -> Conditions:
        """The tick before the first is what the episode starts from."""
        if len(self._rows) <= tick + 1:
            environment = _without_power_flow(self.environment)
            with self._streams.running():
                while len(self._rows) <= tick + 1:
                    if environment.terminated:
                        raise InputError(f"the environment ends its episode after {len(self._rows) - 1:,} ticks")
                    environment.step(environment.action_space.low)
                    self.require_equipment(environment.simulator)
                    self._rows.append(conditions_of(environment))
        return self._rows[tick + 1]

    def require_equipment(self, simulator: Any) -> None:
        if self._equipment != equipment_of(simulator):
            raise InputError(
                "the environment changes more of its network than line ratings; only `Shield` follows that"
            )

    def really_stepped(self, ticks: int) -> Iterator[Conditions]:
        """With the power flow, and with set-points and charges that swing from one end to the other."""
        environment, space = self.environment, self.environment.action_space
        for tick in range(ticks):
            edge = np.nan_to_num(space.low if tick % 2 else space.high, posinf=0, neginf=0)
            for battery in _batteries(environment.simulator):
                battery.soc = battery.soc_min if tick % 2 else battery.soc_max
            with self._streams.running():
                environment.step((edge / 4).clip(space.low, space.high))
            if environment.terminated:
                return
            yield conditions_of(environment)


def require_fixed_profile(environment: Any) -> None:
    rehearsed = Track(environment, 0)
    for tick, real in enumerate(Track(environment, 0).really_stepped(_PROBED_TICKS)):
        if not np.allclose(np.hstack(real), np.hstack(rehearsed.at(tick)), rtol=1e-9):
            raise InputError(
                "its `next_vars` reads the set-points or the charge, or draws numbers that no seed fixes;"
                " a timeline needs a profile that does not"
            )


def _batteries(simulator: Any) -> list[Any]:
    return [device for device in simulator.devices.values() if device.type == _BATTERY]


def _copy(environment: Any) -> Any:
    servers = [getattr(environment, name, None) for name in ("http_server", "ws_server")]  # of a page that it renders
    return deepcopy(environment, {id(server): server for server in servers})


def _without_power_flow(environment: Any) -> Any:
    """Its own `step` still runs, so its clock moves, and `next_vars` reads loads and potentials as clipped."""
    simulator = environment.simulator
    base, state = simulator.baseMVA, simulator.state

    def note(key: str, unit: str, device: int, per_unit: float, asked: float) -> None:
        state[key]["pu"][device] = per_unit
        state[key][unit][device] = asked if asked / base == per_unit else round(float(per_unit) * base, 9)

    def transition(loads: Mapping[int, float], potentials: Mapping[int, float], *set_points: Any) -> tuple[Any, ...]:
        for key, mw in loads.items():
            (load := simulator.devices[key]).map_pq(mw / base)
            note("dev_p", "MW", key, load.p, mw)
            note("dev_q", "MVAr", key, load.q, mw * load.qp_ratio)
        for key, mw in potentials.items():
            (generator := simulator.devices[key]).p_pot = mw / base
            note("gen_p_max", "MW", key, generator.p_pot, mw)
        return state, 0.0, 0.0, 0.0, True

    simulator.transition = transition
    return environment


class _Streams:
    """The states of NumPy's global generator and of Python's, from which an environment may draw."""

    def __init__(self, numpy: Any, python: Any) -> None:
        self._states = numpy, python

    @contextmanager
    def running(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        except InputError:
            raise
        except USER_FAULTS as error:
            raise InputError(f"the environment raised {gist(error)}") from error
        finally:
            self._swap()

    def _swap(self) -> None:
        (numpy, python), self._states = self._states, (np.random.get_state(), random.getstate())
        np.random.set_state(numpy)
        random.setstate(python)
