"""A gym-anm environment as a timeline. Its own `next_vars` gives the loads and the potentials."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy, deepcopy
from typing import Any

import numpy as np
from gym_anm.envs import ANM6Easy

from silr_rl.domains.anm.domain import TOOL, AnmDomain
from silr_rl.domains.anm.grid import read_grid
from silr_rl.domains.anm.state import AnmState
from silr_rl.domains.fields import Array, Numbers, as_table
from silr_rl.domains.relief import tend
from silr_rl.errors import USER_FAULTS, InputError, gist
from silr_rl.timelines.base import HOLD, Moment, Profiled, Stretch, dial
from silr_rl.verifier import Call, join_calls

# As in gym-anm's benchmark. Shorter episodes serve a split: ten days hold 99% of a return that is discounted at 0.995.
ROLLOUT_TICKS, SPLIT_TICKS = 3_000, 960
_TICKS_AT_ONCE = 16
# The first seed of each split, and how many episodes it has.
_SEEDS = {None: (0, 1), "test": (0, 5), "dev": (1_000_000, 5), "train": (2_000_000, 20)}


class CappedDomain(AnmDomain):
    """A generator's set-point is a cap, as in gym-anm: it may lie above a potential that is not yet known."""

    def load(self, fields: Mapping[str, Any]) -> AnmState:
        return super().load({**fields, "p_mw": None})._replace(p_mw=tuple(fields["p_mw"].values()))

    def apply(self, state: AnmState, call: Call) -> AnmState:
        return AnmState._make((*state[:-2], *super().apply(self._at_rating(state), call)[-2:]))

    def calls(self, state: AnmState) -> Mapping[str, Sequence[Call]]:
        return super().calls(self._at_rating(state))

    def _at_rating(self, state: AnmState) -> AnmState:
        return AnmState._make((state[0], (np.inf,) * len(state.potential_mw), *state[2:]))


class AnmTimeline(Profiled):
    """A track is the seed of the environment's `reset`."""

    inner: CappedDomain
    held_out = False  # nothing says that another seed gives another day

    def __init__(self, environment: Any, foresight: bool) -> None:
        own_grid = None if isinstance(environment, ANM6Easy) else read_grid(environment.simulator)
        super().__init__(CappedDomain(grid=own_grid), foresight)
        self.environment, self.grid = environment, self.inner.grid
        self.has_batteries = bool(self.grid.batteries)
        self.known_names = [f"aux{n}" for n in range(environment.K)]
        self.ticks_per_day = max(1, round(24 / self.grid.step_hours))
        self._power_ranges = _edges([own.p_range for own in self.grid.loads + self.grid.generators])
        self._tracks: dict[int, _Track] = {}

    def stretches(self, split: str | None, count: int | None, seed: int) -> list[Stretch]:
        first, usual = _SEEDS[split]
        seeds, ticks = range(first + seed, first + seed + (count or usual)), SPLIT_TICKS if split else ROLLOUT_TICKS
        return [Stretch(f"seed-{n}", self.seen(Moment(n, 0, self.idle(self._track(n).first))), ticks) for n in seeds]

    def idle(self, vector: Array) -> AnmState:
        """At the charge of one of the environment's state vectors, with no generator capped and no battery at work."""
        grid, first = self.grid, 2 * self.environment.simulator.N_device
        soc = np.clip(vector[first:][: len(grid.batteries)], *_edges([own.soc_range for own in grid.batteries]))
        p = tuple(own.p_range[1] for own in grid.generators) + (0.0,) * len(grid.batteries)
        q = tuple(min(max(0.0, own.q_range[0]), own.q_range[1]) for own in grid.controlled)
        return AnmState((), (), tuple(soc.tolist()), tuple(line.rating_mva for line in grid.lines), None, p, q)

    def conditions(self, variables: Array) -> tuple[Numbers, Numbers, Numbers]:
        """What `next_vars` gives, as loads and potentials within their ranges, and the auxiliary variables."""
        devices, loads = self.grid.loads + self.grid.generators, len(self.grid.loads)
        powers = variables[: len(devices)].clip(*self._power_ranges).tolist()
        return tuple(powers[:loads]), tuple(powers[loads:]), tuple(variables[len(devices) :].tolist())

    def profile(self, track: int, tick: int) -> tuple[Numbers, Numbers, Numbers]:
        rows = (own := self._track(track)).rows
        while len(rows) <= tick + 1:
            rows.append(self.conditions(next(own.variables)))
        return rows[tick + 1]

    def under(self, moment: Moment, tick: int) -> Moment:
        load, potential, aux = self.profile(moment.track, tick)
        return Moment(
            moment.track, moment.tick, AnmState._make((load, potential, *moment.state[2:])), aux, moment.calls
        )

    def charged(self, states: Sequence[AnmState]) -> list[AnmState]:
        grid = self.grid
        given, efficiency = (
            self.inner.injected(states)[:, len(grid.generators) :],
            [b.efficiency for b in grid.batteries],
        )
        drawn = grid.step_hours * np.where(given > 0, given / efficiency, given * efficiency)
        soc = (as_table([state.soc_mwh for state in states]) - drawn).clip(
            *_edges([b.soc_range for b in grid.batteries])
        )
        return [state._replace(soc_mwh=tuple(own)) for state, own in zip(states, soc.tolist(), strict=True)]

    def charge(self, state: AnmState) -> dict[str, float]:
        return {
            own.name: soc / (own.soc_range[1] or 1) for own, soc in zip(self.grid.batteries, state.soc_mwh, strict=True)
        }

    def with_charge(self, state: AnmState, rng: random.Random) -> AnmState:
        return state._replace(soc_mwh=tuple(rng.uniform(*battery.soc_range) for battery in self.grid.batteries))

    def known_features(self, moment: Moment) -> dict[str, float]:
        """An auxiliary variable with bounds is most often a time of day."""
        bounds, features = self.environment.aux_bounds, dict[str, float]()
        for n, (name, value) in enumerate(zip(self.known_names, moment.known, strict=True)):
            span = np.inf if bounds is None else bounds[n][1] - bounds[n][0]
            features |= (
                dial(name, (value - bounds[n][0]) / span / 1.01) if 0 < span < np.inf else {name: np.arcsinh(value)}
            )
        return features

    def rule(self, moment: Moment) -> Call:
        meters, generators, devices = (
            self.inner.meters(moment.state),
            len(self.grid.generators),
            len(self.grid.controlled),
        )
        preferred = np.zeros_like(meters.now)
        preferred[:generators], preferred[generators:devices] = np.inf, -np.inf
        return self.inner.lever_call(moment.state, *move) if (move := tend(meters, preferred)) else HOLD

    def action(self, state: AnmState) -> list[float]:
        """In the order of the environment's action space."""
        p, q, count = state.p_mw, state.q_mvar, len(self.grid.generators)
        space = self.environment.action_space
        return np.clip([*p[:count], *q[:count], *p[count:], *q[count:]], space.low, space.high).tolist()  # type: ignore[no-any-return]

    def call(self, action: Array) -> Call:
        count = len(self.grid.generators)
        generators, batteries = (
            np.reshape(part, (2, -1)).T for part in np.split(np.asarray(action, float), [2 * count])
        )
        return join_calls(
            [
                Call(
                    TOOL,
                    {
                        "device": own.id,
                        "p_mw": float(np.clip(p, *own.p_range)),
                        "q_mvar": float(np.clip(q, *own.q_range)),
                    },
                )
                for own, (p, q) in zip(self.grid.controlled, [*generators, *batteries], strict=True)
            ]
        )

    def rewards(self, states: Sequence[AnmState]) -> Array:
        """gym-anm's own. It counts what a battery takes in as a loss, and what it gives as a gain."""
        grid, flows, (most_loss, most_penalty) = self.grid, self.inner.solve(states), self.environment.costs_clipping
        hourly = flows.losses_mw.sum(axis=1) - flows.injected_mw[:, len(grid.generators) :].sum(axis=1)
        loss = (grid.step_hours * hourly + self.inner.curtailment(states, flows)) / grid.base_mva
        penalty = np.array([reading.penalty for reading in self.inner.read(states)], float)
        paid = -loss.clip(-most_loss, most_loss) - penalty.clip(max=most_penalty)
        return np.asarray(np.where(np.isnan(paid), -most_penalty / (1 - self.environment.gamma), paid))

    def record(self, happened: Moment) -> dict[str, Any]:
        state, grid = happened.state, self.grid
        [features] = self.inner.features([state], self.inner.read([state]))
        return {
            "levels": {name: features[key] for name in grid.elements if (key := name.replace("/", ".")) in features},
            "charge": self.charge(state),
            "action": self.action(state),
            "reward": float(self.rewards([state])[0]),
        }

    def own_measures(self, stretch: Stretch, records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Undefined after a collapse in an environment that does not clip its penalty."""
        paid = np.array([record["reward"] for record in records], float) @ self.environment.gamma ** np.arange(
            len(records)
        )
        return {"discounted_return": float(paid) if np.isfinite(paid) else None}

    def _track(self, seed: int) -> "_Track":
        if seed not in self._tracks:
            self._tracks[seed] = _Track(self.environment, seed)
        return self._tracks[seed]


class _Track:
    """What one seed's episode brings. It has a copy of the environment, and of NumPy's global stream, to itself."""

    def __init__(self, environment: Any, seed: int) -> None:
        self._environment, self._stream = deepcopy(environment), np.random.RandomState(seed).get_state()
        with self._running():
            self._environment.reset(seed=seed)
        self.first: Array = self._environment.state.copy()
        self.rows: list[tuple[Numbers, Numbers, Numbers]] = []
        self.variables = self._unroll()

    def _unroll(self) -> Iterator[Array]:
        vector, places = self.first.copy(), exogenous_places(self._environment)
        moved, simulator = vector + 1, self._environment.simulator
        kept = [*places, *(place + simulator.N_device for place in places[: simulator.N_load])]  # with the loads' MVAr
        moved[kept] = vector[kept]
        with self._running():
            if not np.array_equal(peek(self._environment, vector), peek(self._environment, moved)):
                raise InputError(
                    "its `next_vars` reads the set-points or the charge; a timeline needs a profile that does not"
                )
        yield vector[places]
        while True:
            rows = []
            with self._running():  # for many ticks at once, since swapping the streams is slow
                for _ in range(_TICKS_AT_ONCE):
                    vector[places] = self._environment.next_vars(vector.copy())
                    rows.append(vector[places])
            yield from rows

    @contextmanager
    def _running(self) -> Iterator[None]:
        outer = np.random.get_state()
        np.random.set_state(self._stream)
        try:
            yield
        except InputError:
            raise
        except USER_FAULTS as error:
            raise InputError(f"the environment raised {gist(error)}") from error
        finally:
            self._stream = np.random.get_state()
            np.random.set_state(outer)


def exogenous_places(environment: Any) -> list[int]:
    """Where the values of `next_vars` lie in the environment's state vector."""
    simulator = environment.simulator
    loads = [place for place, device in enumerate(simulator.devices.values()) if device.type == -1]
    return [*loads, *range(2 * simulator.N_device + simulator.N_des, environment.state_N)]


def peek(environment: Any, vector: Array) -> Array:
    """What `next_vars` would give, with its random streams left as they are."""
    twin, stream = copy(environment), np.random.get_state()
    twin.np_random = deepcopy(environment.np_random)
    variables = np.asarray(twin.next_vars(vector.copy()), float)
    np.random.set_state(stream)
    return variables


def _edges(ranges: Sequence[tuple[float, float]]) -> Array:
    return np.reshape(ranges, (-1, 2)).T
