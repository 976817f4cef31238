"""GRPO for many numeric policies side by side, on arrays: `silr train --set policy=numeric` without its records.

Each member has its own network, gradient clipping and random stream, so it learns as it would alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.func import functional_call, stack_module_state, vmap
from transformers import get_linear_schedule_with_warmup

from eval.study.scoring import Arm, is_recovered, is_safe, rewards
from eval.study.tables import Array, Readings, Table
from silr_rl.env.rules import MAX_STEPS
from silr_rl.models.network import PolicyNetwork

GROUP_SIZE = 16
WARMUP_STEPS = 20


class Member(NamedTuple):
    arm: Arm
    seed: int


class Recipe(NamedTuple):
    """In a configuration's words, with `horizon: 8` and `max_proposals: 1`. A batch has `groups` groups."""

    credit: str
    max_steps: int
    groups: int
    hidden: tuple[int, ...]
    learning_rate: float
    entropy_coef: float


@dataclass
class Episodes:
    """The members' episodes in one flat list, member after member."""

    scenarios: Array
    set_points: Array
    readings: Readings

    @staticmethod
    def begin(table: Table, scenarios: Array) -> "Episodes":
        return Episodes(scenarios, table.set_points[scenarios], table.start(scenarios))

    def __call__(self, rows: Array) -> "Episodes":
        return Episodes(self.scenarios[rows], self.set_points[rows], self.readings(rows))

    def put(self, rows: Array, other: "Episodes") -> None:
        self.scenarios[rows], self.set_points[rows] = other.scenarios, other.set_points
        for own, theirs in zip(self.readings, other.readings, strict=True):
            own[..., rows] = theirs

    def after(self, table: Table, calls: Array) -> "Episodes":
        set_points = table.moved(self.set_points, calls)
        return Episodes(self.scenarios, set_points, table.read(self.scenarios, set_points))


class Ensemble:
    def __init__(self, table: Table, members: Sequence[Member], recipe: Recipe) -> None:
        self.table, self.members, self.recipe, networks = table, members, recipe, []
        for member in members:
            torch.manual_seed(member.seed)
            networks.append(PolicyNetwork(len(table.layout.features), np.bincount(table.owner).tolist(), recipe.hidden))
            networks[-1].standardize_by(torch.from_numpy(table.first_features))
        self.network, self.weights = networks[0], stack_module_state(networks)[0]  # type: ignore[arg-type]
        self._streams = [np.random.default_rng(member.seed) for member in members]
        self._arms = list(dict.fromkeys(member.arm for member in members))
        self._arm_of = np.array([self._arms.index(member.arm) for member in members])
        self._slots = Episodes.begin(table, np.zeros(len(members) * recipe.groups, int))
        self._steps_used = np.full(len(members) * recipe.groups, MAX_STEPS)

    def train(self) -> Iterator[int]:
        """Yields after each step."""
        recipe, weights = self.recipe, list(self.weights.values())
        optimizer = torch.optim.AdamW(weights, recipe.learning_rate, weight_decay=0, fused=True)
        schedule = get_linear_schedule_with_warmup(optimizer, WARMUP_STEPS, recipe.max_steps)
        for step in range(1, recipe.max_steps + 1):
            fresh = np.concatenate([rng.integers(len(self.table.states), size=recipe.groups) for rng in self._streams])
            (self._step_loss if recipe.credit == "step" else self._episode_loss)(fresh).backward()
            grads = [weight.grad.view(len(self.members), -1) for weight in weights if weight.grad is not None]
            norms = torch.stack([grad.norm(dim=1) for grad in grads]).norm(dim=0)
            for grad in grads:
                grad /= norms.clamp(min=1)[:, None]
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            yield step

    @torch.no_grad()
    def evaluate(self, table: Table, limit: int | None = None) -> tuple[Array, Array]:
        """Greedy and ungated: whether each member recovers each scenario, and its unsafe steps there."""
        scenarios = np.arange(len(table.states))[:limit]
        episodes = Episodes.begin(table, np.tile(scenarios, len(self.members)))
        unsafe = np.zeros(len(episodes.scenarios), int)
        for _ in range(MAX_STEPS):
            if not len(rows := np.flatnonzero(episodes.readings.severity.sum(axis=0) > 0)):  # a collapse is NaN
                break
            log_probs = self._log_probs(table, here := episodes(rows), rows // len(scenarios))
            episodes.put(rows, there := here.after(table, np.array(self.network.likeliest(log_probs))))
            unsafe[rows] += ~is_safe(here.readings.severity, there.readings)
        return is_recovered(episodes.readings).reshape(len(self.members), -1), unsafe.reshape(len(self.members), -1)

    def _step_loss(self, fresh: Array) -> torch.Tensor:
        table, slots, groups = self.table, self._slots, self.recipe.groups
        over = np.flatnonzero(self._steps_used >= MAX_STEPS)
        slots.put(over, Episodes.begin(table, fresh[over]))
        self._steps_used[over] = 0
        rows = np.arange(len(fresh))
        log_probs = self._log_probs(table, slots, rows // groups)
        calls = _draw(log_probs, self._uniform(groups, GROUP_SIZE))
        there, paid, admitted, places = self._try(slots, rows[:, None], calls, rows // groups)
        advantages = standardized(paid)
        # The first admitted call moves the state on. Where there is none, a new episode begins.
        slots.put(rows, there(places[rows, admitted.argmax(axis=1)]))
        self._steps_used += np.where(admitted.any(axis=1) & ~is_recovered(slots.readings), 1, MAX_STEPS)
        gains = (log_probs.gather(1, torch.from_numpy(calls)) * torch.from_numpy(advantages).float()).mean(dim=1)
        return -(gains + self.recipe.entropy_coef * _entropy(log_probs)).sum() / groups

    def _episode_loss(self, fresh: Array) -> torch.Tensor:
        table, size = self.table, self.recipe.groups * GROUP_SIZE
        episodes, rounds = Episodes.begin(table, fresh.repeat(GROUP_SIZE)), []
        paid, luck = np.full((len(episodes.scenarios), MAX_STEPS), np.nan), self._uniform(size, MAX_STEPS)
        paths = np.arange(len(paid)) // GROUP_SIZE  # episodes that have come the same way share a pass of the network
        for turn in range(MAX_STEPS):
            if not len(rows := np.flatnonzero(~is_recovered(episodes.readings))):
                break
            _, firsts, at = np.unique(paths[rows], return_index=True, return_inverse=True)
            log_probs = self._log_probs(table, here := episodes(rows[firsts]), owners := rows[firsts] // size)
            calls = _draw(log_probs, luck[rows, turn, None], at)[:, 0]
            there, paid[rows, turn], admitted, places = self._try(here, at, calls, owners)
            episodes.put(rows[admitted], there(places[admitted]))
            paths[rows] = at * (len(table.owner) + 1) + admitted * (calls + 1)
            chosen = log_probs.flatten().index_select(0, torch.from_numpy(at * len(table.owner) + calls))
            rounds.append((rows, chosen, _entropy(log_probs).index_select(0, torch.from_numpy(at))))
        advantages = torch.from_numpy(return_advantages(paid.reshape(-1, GROUP_SIZE, MAX_STEPS), self.recipe.credit))
        proposals = torch.from_numpy(np.isfinite(paid).reshape(len(self.members), -1).sum(axis=1))
        gains = [
            (chosen * advantages.view(paid.shape)[rows, turn] + self.recipe.entropy_coef * entropy)
            / proposals[rows // size]
            for turn, (rows, chosen, entropy) in enumerate(rounds)
        ]
        return -torch.cat(gains).sum()

    def _log_probs(self, table: Table, episodes: Episodes, owners: Array) -> torch.Tensor:
        """`owners` is sorted. A member with fewer rows than the others is padded with its neighbour's."""
        firsts = owners.searchsorted(np.arange(len(self.members)))
        places = np.arange(len(owners)) - firsts[owners]
        padded = np.minimum(firsts[:, None] + np.arange(places.max() + 1), len(owners) - 1)
        features = table.features(episodes.scenarios, episodes.set_points, episodes.readings)
        inputs = torch.from_numpy(features[padded]), torch.from_numpy(table.legal[episodes.scenarios[padded]])
        log_probs = vmap(lambda weights, given: functional_call(self.network, weights, given))(self.weights, inputs)
        return log_probs.flatten(0, 1).index_select(0, torch.from_numpy(owners * padded.shape[1] + places))  # type: ignore[no-any-return]

    def _try(self, states: Episodes, at: Array, calls: Array, owners: Array) -> tuple[Episodes, Array, Array, Array]:
        """The distinct shadows; and for each call its reward, whether the gate admits it, and its shadow's place."""
        table = self.table
        tried, places = np.unique(at * len(table.owner) + calls, return_inverse=True)
        origins, distinct = np.divmod(tried, len(table.owner))
        there = (here := states(origins)).after(table, distinct)
        paid, start = np.empty(len(tried)), table.start.severity.take(here.scenarios, 1)
        for number, arm in enumerate(self._arms):
            own = np.flatnonzero(self._arm_of[owners[origins]] == number)
            paid[own] = rewards(arm, table.families, start.take(own, 1), here.readings(own), there.readings(own))
        return there, paid[places], is_safe(here.readings.severity, there.readings)[places], places

    def _uniform(self, *shape: int) -> Array:
        return np.concatenate([rng.random(shape, np.float32) for rng in self._streams])


def standardized(values: Array) -> Array:
    """Along the last axis, where NaN stands for no value."""
    spread = np.nanstd(values, axis=-1, ddof=1, keepdims=True) + 1e-4
    return np.asarray((values - np.nanmean(values, axis=-1, keepdims=True)) / spread)


def return_advantages(paid: Array, credit: str, discount: float = 0.95) -> Array:
    """`paid` is by group, episode and turn, with NaN after an episode's end."""
    if credit == "episode":
        return standardized(np.nansum(paid, axis=2))[..., None] + 0 * paid
    turns = np.arange(paid.shape[2])
    to_go = np.nan_to_num(paid) @ np.tril(discount ** (turns[:, None] - turns)) + 0 * paid
    return standardized(to_go.reshape(len(paid), -1)).reshape(paid.shape)


def _draw(log_probs: torch.Tensor, uniform: Array, rows: Array | slice = slice(None)) -> Array:
    totals = torch.from_numpy(log_probs.detach().softmax(dim=1).cumsum(dim=1).numpy()[rows])
    return torch.searchsorted(totals, (1 - torch.from_numpy(uniform)) * totals[:, -1:]).numpy()


def _entropy(log_probs: torch.Tensor) -> torch.Tensor:
    return -(log_probs.softmax(dim=1) * log_probs).sum(dim=1)  # several times as fast as `exp`
