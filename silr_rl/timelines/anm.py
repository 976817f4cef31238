"""A gym-anm environment as a timeline. Its own `step` gives the loads, the potentials and the ratings."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gym_anm.envs import ANM6Easy
from numpy.typing import ArrayLike

from silr_rl.domains.anm.domain import AnmDomain, anm_domain
from silr_rl.domains.anm.networks import grid_of
from silr_rl.domains.anm.state import AnmState
from silr_rl.domains.fields import Array
from silr_rl.timelines.anm_tracks import Conditions, Track, as_row
from silr_rl.timelines.base import Moment, Stretch, dial
from silr_rl.timelines.power import PowerTimeline
from silr_rl.verifier import Call, join_calls

# As in gym-anm's benchmark. Shorter episodes serve a split: ten days hold 99% of a return that is discounted at 0.995.
ROLLOUT_TICKS, SPLIT_TICKS = 3_000, 960
# The first seed of each split, and how many episodes it has.
_SEEDS = {None: (0, 1), "test": (0, 5), "dev": (1_000_000, 5), "train": (2_000_000, 20)}


class AnmTimeline(PowerTimeline):
    """A track is the seed of the environment's `reset`. The network is that of `simulator`, as it stands."""

    inner: AnmDomain
    held_out = False  # nothing says that another seed gives another day
    seeded = True

    def __init__(self, environment: Any, simulator: Any, foresight: bool) -> None:
        self.environment, self.grid = environment, grid_of(environment, simulator)
        super().__init__(anm_domain(self.grid, capped=True), foresight, self.grid.step_hours)
        self.known_names = [f"aux{n}" for n in range(environment.K)]
        self._tracks: dict[int, Track] = {}
        self._row_edges = np.array([each.p_range for each in (*self.grid.loads, *self.grid.generators)]).T
        # The levers in the order of an action: the generators' active and reactive powers, and then the batteries'.
        levers, space = self.inner.levers, environment.action_space
        self._order = np.argsort([lever.device.kind == "battery" for lever in levers], kind="stable")
        self._ranges = np.array([(lever.low, lever.high) for lever in levers]).T
        # The action space is built once, so it stays behind where a device's range was widened later.
        low, high = self._ranges[:, self._order]
        self._beyond_space = bool((low < space.low - 1e-6).any() or (high > space.high + 1e-6).any())

    def stretches(self, split: str | None, count: int | None, seed: int) -> list[Stretch]:
        first, usual = _SEEDS[split]
        seeds, ticks = range(first + seed, first + seed + (count or usual)), SPLIT_TICKS if split else ROLLOUT_TICKS
        return [Stretch(f"seed-{n}", self.seen(Moment(n, 0, self.idle(self._track(n).charges))), ticks) for n in seeds]

    def idle(self, soc_mwh: Sequence[float]) -> AnmState:
        """With no generator capped and no battery at work."""
        soc = tuple(np.clip(soc_mwh, self._batteries.empty, self._batteries.full).tolist())
        return self._within_space(self.inner.scheduled(AnmState((), (), soc, (), None, ())))

    def apply(self, state: Moment, call: Call) -> Moment:
        moment = super().apply(state, call)
        return moment._replace(state=self._within_space(moment.state)) if self._beyond_space else moment

    def profile(self, track: int, tick: int) -> Conditions:
        repeats = type(self.environment) is ANM6Easy and tick > 0  # one day, which need not be stepped through again
        return self._track(track).at(tick % self.ticks_per_day if repeats else tick)

    def under(self, moment: Moment, tick: int) -> Moment:
        return self.measuring(moment, self.profile(moment.track, tick))

    def row(self, track: int, tick: int) -> Array:
        return as_row(self.profile(track, tick))

    def under_row(self, moment: Moment, row: Array) -> Moment:
        """The ratings and the auxiliary variables stay as they were last seen."""
        powers, loads = row.clip(*self._row_edges).tolist(), len(self.grid.loads)
        return self.measuring(
            moment, Conditions(tuple(powers[:loads]), tuple(powers[loads:]), moment.known, moment.state.rating_mva)
        )

    def measuring(self, moment: Moment, conditions: Conditions) -> Moment:
        load, potential, aux, rating = conditions
        state = AnmState._make((load, potential, moment.state.soc_mwh, rating, *moment.state[4:]))
        return Moment(moment.track, moment.tick, state, aux, moment.calls)

    def hour(self, moment: Moment) -> float | None:
        """Only ANM6Easy is known to have a clock."""
        is_known = isinstance(self.environment, ANM6Easy)
        return (moment.known[0] + (not self.foresight)) * self.grid.step_hours if is_known else None

    def known_features(self, moment: Moment) -> dict[str, float]:
        """An auxiliary variable with bounds is most often a time of day."""
        bounds, features = self.environment.aux_bounds, dict[str, float]()
        for n, (name, value) in enumerate(zip(self.known_names, moment.known, strict=True)):
            span = np.inf if bounds is None else bounds[n][1] - bounds[n][0]
            if 0 < span < np.inf:
                features |= dial(name, (value - bounds[n][0]) / span / 1.01)
            else:
                features[name] = np.arcsinh(value)
        return features

    def action(self, state: AnmState) -> list[float]:
        """In the order of the environment's action space."""
        space = self.environment.action_space
        return np.take(state.set_points, self._order).clip(space.low, space.high).tolist()  # type: ignore[no-any-return]

    def call(self, action: Array) -> Call:
        points, count = self._set_points(action).clip(*self._ranges).tolist(), len(self.grid.controlled)
        return join_calls([self.inner.call({n: points[n], n + count: points[n + count]}) for n in range(count)])

    def rewards(self, states: Sequence[AnmState]) -> Array:
        """gym-anm's own. It counts what a battery takes in as a loss, and what it gives as a gain."""
        grid, flows, (most_loss, most_penalty) = self.grid, self.inner.flows(states), self.environment.costs_clipping
        hourly = flows.losses_mw.sum(axis=1) - flows.injected_mw[:, len(grid.generators) :].sum(axis=1)
        loss = (grid.step_hours * hourly + self.inner.curtailment(states, flows)) / grid.base_mva
        penalty = np.array([reading.penalty for reading in self.inner.read(states)], float)
        paid = -loss.clip(-most_loss, most_loss) - penalty.clip(max=most_penalty)
        return np.asarray(np.where(np.isnan(paid), -most_penalty / (1 - self.environment.gamma), paid))

    def record(self, happened: Moment) -> dict[str, Any]:
        """With every element, since the networks are small."""
        state, elements = happened.state, self.inner.elements
        [features] = self.inner.features([state], self.inner.read([state]))
        return {
            "levels": {name: features[key] for name in elements if (key := name.replace("/", ".")) in features},
            "charge": self.charge(state),
            "action": self.action(state),
            "reward": float(self.rewards([state])[0]),
        }

    def own_measures(self, stretch: Stretch, records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Undefined after a collapse in an environment that does not clip its penalty."""
        discounts = self.environment.gamma ** np.arange(len(records))
        paid = np.array([record["reward"] for record in records], float) @ discounts
        return {"discounted_return": float(paid) if np.isfinite(paid) else None}

    def _set_points(self, action: ArrayLike) -> Array:
        return np.asarray(action, float)[self._order.argsort()]

    def _within_space(self, state: AnmState) -> AnmState:
        if not self._beyond_space:
            return state
        return state._replace(set_points=tuple(self._set_points(self.action(state)).tolist()))

    def _track(self, seed: int) -> Track:
        if seed not in self._tracks:
            self._tracks[seed] = Track(self.environment, seed)
            self._tracks[seed].require_equipment(self.grid.simulator)
        return self._tracks[seed]
