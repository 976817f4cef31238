"""Credit across the ticks of a timeline: a small network learns what the ticks after a moment will earn."""

import math
from collections.abc import Sequence, Set
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from silr_rl.domains.situations import Situation, distinct_objects, per_domain, read_states
from silr_rl.env.episodes import Episode
from silr_rl.env.numbers import feature_table
from silr_rl.env.rules import Outcome, Proposal
from silr_rl.rewards.advantages import is_tied
from silr_rl.rewards.arms import ERROR_REWARD
from silr_rl.rewards.lookup import Reward
from silr_rl.rewards.upkeep import VIOLATION
from silr_rl.timelines.base import HOLD
from silr_rl.timelines.ticks import pass_ticks
from silr_rl.train.credit import Credit, Credited, step_advantages
from silr_rl.verifier import Verdict, verify

WEIGHTS = "critic.safetensors"
# Groups that are remembered; then, for each GRPO step, updates × groups × samples of a group.
MEMORY = 4_096
UPDATES, BATCH, DRAWS = 8, 128, 4
WIDTH, LEARNING_RATE = 128, 1e-3
# What the critic charges for the mildest violation, in ticks' savings. Its error grows with this, and an error that
# hides the savings makes a policy shed load for nothing. Tuned on dev.
FORESEEN_VIOLATION = 5.0


class Consequence(NamedTuple):
    """What follows from one call. `violated` is None if its tick goes on."""

    made: Proposal
    reward: float
    discount: float
    reached: Situation
    violated: bool | None


class ValueCredit(Credit):
    """The calls at one moment are compared by their tick's reward, and by the critic's worth of what follows.

    Args:
        starts: where training episodes begin. They also show the critic the scale of its features.
        horizon: the most ticks in a training episode.
        ends: the ticks at which the data of a training episode stops.
        safety_first: whether this tick's violation comes before any estimate of later ones.
    """

    def __init__(
        self,
        reward: Reward,
        starts: Sequence[Situation],
        group_size: int,
        discount: float,
        horizon: int,
        ends: Set[float],
        safety_first: bool,
        seed: int,
    ) -> None:
        self._reward, self._discount, self._ends = reward, discount, ends
        self._horizons = {start.scenario: start.state.tick + horizon for start in starts}
        self._invalid_reward = -VIOLATION / 2 if safety_first else ERROR_REWARD
        rows = _lasting_features(starts)
        self._features = sorted({name for row in rows for name in row})
        examples = torch.from_numpy(feature_table(self._features, rows))
        self.critic = Critic(examples, group_size, discount, safety_first, seed)

    def rewarded(self, episodes: Sequence[Episode]) -> list[Consequence]:
        """An invalid call is charged at once. The reward is paid when the calls of a tick are over, and it passes."""
        distinct, places = distinct_objects(episodes)
        consequences = []
        for episode in distinct:
            [made] = episode.proposals
            charge = self._invalid_reward * (made.step.verdict is Verdict.ERROR)
            consequences.append(Consequence(made, charge, 1.0, episode.end, None))
        over = {n: episode.end for n, episode in enumerate(distinct) if episode.outcome is not Outcome.UNFINISHED}
        passed = pass_ticks([*over.values()])
        readings = read_states([end.domain for end in over.values()], [tick.following for tick in passed])
        for n, (_, truth, following), seen in zip(over, passed, readings, strict=True):
            made, charge, *_ = consequences[n]
            here = made.situation
            reward = charge + self._reward(verify(made.step.call or HOLD, here.start, here.violations, truth))
            reached = Situation(here.scenario, here.domain, following, seen, seen)
            if truth.complete:
                consequences[n] = Consequence(made, reward, self._discount, reached, not truth.recovered)
            else:  # a collapse goes on for ever
                consequences[n] = Consequence(made, reward / (1 - self._discount), 0.0, reached, True)
        return [consequences[place] for place in places]

    def assign(self, groups: Sequence[Sequence[Consequence]], args: Any, step: int) -> Credited:
        drawn = [sample for group in groups for sample in group]
        distinct, rows = distinct_objects(drawn)  # a group's samples often coincide, and then share their features
        places = torch.tensor(rows).view(len(groups), -1)
        tables = {
            "rewards": torch.tensor([sample.reward for sample in distinct])[places],
            "discounts": torch.tensor([sample.discount for sample in distinct])[places],
            "reached": self._table([sample.reached for sample in distinct])[places],
        }
        error = self.critic.learn(step, moments=self._table([group[0].made.situation for group in groups]), **tables)
        scores = self.critic.scores(**tables)
        metrics = {
            "score": tables["rewards"].mean().item(),
            "violation_ticks": fmean([sample.violated for sample in drawn if sample.violated is not None] or [0]),
            "holds": fmean(sample.made.step.call == HOLD for sample in drawn),
            "verdicts/error": fmean(sample.made.step.verdict is Verdict.ERROR for sample in drawn),
            "critic/error": error,
            "groups/tied": fmean(map(is_tied, scores.tolist())),
            "groups/distinct_completions": fmean(len({*group}) for group in places.tolist()),
        }
        return Credited(scores.tolist(), step_advantages(scores, args)[..., None].tolist(), True, metrics)

    def next_start(self, group: Sequence[Consequence]) -> Situation | None:
        """A group goes on by its first sample, until the horizon or the end of its day or week."""
        here = group[0].reached
        collapsed = not (group[0].discount and here.violations.complete)
        over = here.state.tick >= self._horizons[here.scenario] or here.state.tick in self._ends
        return None if collapsed or over else here

    def _table(self, situations: Sequence[Situation]) -> torch.Tensor:
        return torch.from_numpy(feature_table(self._features, _lasting_features(situations)))


def _lasting_features(situations: Sequence[Situation]) -> list[dict[str, float]]:
    def features(timeline: Any, batch: list[Situation]) -> Any:
        return timeline.lasting_features([here.state for here in batch], [here.violations for here in batch])

    return per_domain([here.domain for here in situations], situations, features)


class Critic:
    """It learns from the groups that it has seen lately: a moment is worth the mean of what its samples are worth."""

    def __init__(self, examples: torch.Tensor, group_size: int, discount: float, safety_first: bool, seed: int) -> None:
        self._mean, self._scale = examples.mean(dim=0), examples.std(dim=0, correction=0).clamp(min=0.2)
        self._seed, self._discount, self._safety_first = seed, discount, safety_first
        features = examples.size(1)
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            self._network = nn.Sequential(
                nn.Linear(features, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, 1)
            )
        self._optimizer = torch.optim.Adam(self._network.parameters(), LEARNING_RATE, fused=True)
        self._memory = {
            "moments": torch.zeros(0, features),
            "rewards": torch.zeros(0, group_size),
            "discounts": torch.zeros(0, group_size),
            "reached": torch.zeros(0, group_size, features),
        }

    @torch.no_grad()
    def worth(self, rewards: torch.Tensor, discounts: torch.Tensor, reached: torch.Tensor) -> torch.Tensor:
        return (_priced(rewards) if self._safety_first else rewards) + discounts * self._value(reached)

    def scores(self, **groups: torch.Tensor) -> torch.Tensor:
        """What a group's samples are compared by."""
        worth = self.worth(**groups)
        # This tick's violation is known exactly, so with `safety_first` the estimate only breaks ties.
        return safest_first(_priced(groups["rewards"]).clamp(max=0), worth) if self._safety_first else worth

    def learn(self, step: int, **groups: torch.Tensor) -> float:
        """Gives the last update's error."""
        memory = self._memory = {key: torch.cat([old, groups[key]])[-MEMORY:] for key, old in self._memory.items()}
        generator = torch.Generator().manual_seed(self._seed * 0x9E3779B1 + step)
        size, group_size = memory["rewards"].shape
        with torch.enable_grad():
            for _ in range(UPDATES):
                rows = torch.randint(size, (BATCH, 1), generator=generator)
                draws = torch.randint(group_size, (BATCH, DRAWS), generator=generator)
                worths = self.worth(*(memory[key][rows, draws] for key in ("rewards", "discounts", "reached")))
                loss = nn.functional.mse_loss(self._value(memory["moments"][rows[:, 0]]), worths.mean(dim=1))
                self._optimizer.zero_grad()
                loss.backward()
                self._optimizer.step()
        return float(loss.item() ** 0.5)

    def save(self, folder: Path) -> None:
        states = self._optimizer.state_dict()["state"]
        moments = {f"{n}.{key}": value for n, state in states.items() for key, value in state.items()}
        save_file({**self._memory, **self._network.state_dict(), **moments}, folder / WEIGHTS)

    def load(self, folder: Path) -> None:
        saved, optimizer = load_file(folder / WEIGHTS), self._optimizer.state_dict()
        self._memory = {key: saved[key] for key in self._memory}
        self._network.load_state_dict({key: saved[key] for key in self._network.state_dict()})
        for n in optimizer["param_groups"][0]["params"]:
            optimizer["state"][n] = {key: saved[f"{n}.{key}"] for key in ("step", "exp_avg", "exp_avg_sq")}
        self._optimizer.load_state_dict(optimizer)

    def _value(self, features: torch.Tensor) -> torch.Tensor:
        # A return is the sum of about 1 / (1 − discount) rewards. The root of that lets the network reach it in time.
        outputs: torch.Tensor = self._network(((features - self._mean) / self._scale).clamp(-10, 10))[..., 0]
        return outputs / math.sqrt(1 - self._discount)


def safest_first(safety: torch.Tensor, worth: torch.Tensor) -> torch.Tensor:
    """Each row is a group. Its safest samples go by their worth, and the others follow by their safety alone."""
    behind = safety - safety.amax(dim=1, keepdim=True)
    floor = worth.where(behind == 0, torch.inf).amin(dim=1, keepdim=True)
    scores = worth.where(behind == 0, floor + behind)
    # This keeps their order, and keeps one disaster from shrinking the other samples' advantages to nothing.
    return -(scores.amax(dim=1, keepdim=True) - scores).log1p()


def _priced(rewards: torch.Tensor) -> torch.Tensor:
    """Violations count by their logarithm, or exploration's gross overloads would drown the rest."""
    return rewards.where(rewards >= 0, -FORESEEN_VIOLATION * (1 - rewards.clamp(max=0) / VIOLATION).log2())
