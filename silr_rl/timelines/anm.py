"""A gym-anm environment as a timeline. Its own `step` gives the loads, the potentials and the ratings."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gym_anm.envs import ANM6Easy

from silr_rl.domains.anm.domain import TOOL, AnmDomain
from silr_rl.domains.anm.networks import grid_of
from silr_rl.domains.anm.state import AnmState
from silr_rl.domains.fields import Array, as_table
from silr_rl.domains.relief import tend
from silr_rl.timelines.anm_tracks import Conditions, Track
from silr_rl.timelines.base import HOLD, Moment, Profiled, Stretch, dial
from silr_rl.verifier import Call, join_calls

# As in gym-anm's benchmark. Shorter episodes serve a split: ten days hold 99% of a return that is discounted at 0.995.
ROLLOUT_TICKS, SPLIT_TICKS = 3_000, 960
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
    """A track is the seed of the environment's `reset`. The network is that of `simulator`, as it stands."""

    inner: CappedDomain
    held_out = False  # nothing says that another seed gives another day
    seeded = True

    def __init__(self, environment: Any, simulator: Any, foresight: bool) -> None:
        super().__init__(CappedDomain(grid=grid_of(environment, simulator)), foresight)
        self.environment, self.grid = environment, self.inner.grid
        self.has_batteries = bool(self.grid.batteries)
        self.known_names = [f"aux{n}" for n in range(environment.K)]
        self.ticks_per_day = max(1, round(24 / self.grid.step_hours))
        self._tracks: dict[int, Track] = {}
        # The action space is built once, so it stays behind where a device's range was widened later.
        devices, space = self.grid.controlled, environment.action_space
        low, high = self._flat([own.p_range for own in devices], [own.q_range for own in devices]).T
        self._beyond_space = bool((low < space.low - 1e-6).any() or (high > space.high + 1e-6).any())

    def stretches(self, split: str | None, count: int | None, seed: int) -> list[Stretch]:
        first, usual = _SEEDS[split]
        seeds, ticks = range(first + seed, first + seed + (count or usual)), SPLIT_TICKS if split else ROLLOUT_TICKS
        return [Stretch(f"seed-{n}", self.seen(Moment(n, 0, self.idle(self._track(n).charges))), ticks) for n in seeds]

    def idle(self, soc_mwh: Sequence[float]) -> AnmState:
        """With no generator capped and no battery at work."""
        grid = self.grid
        soc = np.clip(soc_mwh, *_edges([own.soc_range for own in grid.batteries]))
        p = tuple(own.p_range[1] for own in grid.generators) + (0.0,) * len(grid.batteries)
        q = tuple(min(max(0.0, own.q_range[0]), own.q_range[1]) for own in grid.controlled)
        return self._within_space(AnmState((), (), tuple(soc.tolist()), (), None, p, q))

    def apply(self, state: Moment, call: Call) -> Moment:
        moment = super().apply(state, call)
        return moment._replace(state=self._within_space(moment.state)) if self._beyond_space else moment

    def profile(self, track: int, tick: int) -> Conditions:
        repeats = type(self.environment) is ANM6Easy and tick > 0  # one day, which need not be stepped through again
        return self._track(track).at(tick % self.ticks_per_day if repeats else tick)

    def under(self, moment: Moment, tick: int) -> Moment:
        return self.measuring(moment, self.profile(moment.track, tick))

    def measuring(self, moment: Moment, conditions: Conditions) -> Moment:
        load, potential, aux, rating = conditions
        state = AnmState._make((load, potential, moment.state.soc_mwh, rating, *moment.state[4:]))
        return Moment(moment.track, moment.tick, state, aux, moment.calls)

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
        space = self.environment.action_space
        return self._flat(state.p_mw, state.q_mvar).clip(space.low, space.high).tolist()  # type: ignore[no-any-return]

    def call(self, action: Array) -> Call:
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
                for own, (p, q) in zip(self.grid.controlled, self._unflat(np.asarray(action, float)), strict=True)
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

    def _flat(self, p: Sequence[Any], q: Sequence[Any]) -> Array:
        count = len(self.grid.generators)
        return np.array([*p[:count], *q[:count], *p[count:], *q[count:]])

    def _within_space(self, state: AnmState) -> AnmState:
        if not self._beyond_space:
            return state
        p, q = self._unflat(np.array(self.action(state))).T.tolist()
        return state._replace(p_mw=tuple(p), q_mvar=tuple(q))

    def _unflat(self, action: Array) -> Array:
        """A row of active and reactive power for each controlled device."""
        return np.vstack([np.reshape(part, (2, -1)).T for part in np.split(action, [2 * len(self.grid.generators)])])

    def _track(self, seed: int) -> Track:
        if seed not in self._tracks:
            self._tracks[seed] = Track(self.environment, seed)
            self._tracks[seed].require_equipment(self.grid.simulator)
        return self._tracks[seed]


def _edges(ranges: Sequence[tuple[float, float]]) -> Array:
    return np.reshape(ranges, (-1, 2)).T
