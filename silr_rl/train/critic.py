"""What the ticks after a moment will earn, as a small network learns it. This carries credit across ticks."""

import math
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from silr_rl.rewards.upkeep import VIOLATION

WEIGHTS = "critic.safetensors"
# Groups that are remembered; then, for each GRPO step, updates × groups × samples of a group.
MEMORY = 4_096
UPDATES, BATCH, DRAWS = 8, 128, 4
WIDTH, LEARNING_RATE = 128, 1e-3
# What the critic charges for the mildest violation, in ticks' savings. Its error grows with this, and an error that
# hides the savings makes a policy shed load for nothing. Tuned on dev.
FORESEEN_VIOLATION = 5.0


class Critic:
    """It learns from the groups that it has seen lately: a moment is worth the mean of what its samples are worth."""

    def __init__(self, examples: torch.Tensor, group_size: int, discount: float, seed: int) -> None:
        self._mean, self._scale = examples.mean(dim=0), examples.std(dim=0, correction=0).clamp(min=0.2)
        self._seed, self._discount, features = seed, discount, examples.size(1)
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
        return rewards + discounts * self._value(reached)

    def scores(self, **groups: torch.Tensor) -> torch.Tensor:
        """What a group's samples are compared by."""
        return self.worth(**groups)

    def learn(self, step: int, **groups: torch.Tensor) -> float:
        """Gives the last update's error."""
        memory = self._memory = {key: torch.cat([own, groups[key]])[-MEMORY:] for key, own in self._memory.items()}
        generator, (size, group_size) = (
            torch.Generator().manual_seed(self._seed * 0x9E3779B1 + step),
            memory["rewards"].shape,
        )
        with torch.enable_grad():
            for _ in range(UPDATES):
                rows, draws = (
                    torch.randint(size, (BATCH, 1), generator=generator),
                    torch.randint(group_size, (BATCH, DRAWS), generator=generator),
                )
                target = self.worth(*(memory[key][rows, draws] for key in ("rewards", "discounts", "reached"))).mean(
                    dim=1
                )
                loss = nn.functional.mse_loss(self._value(memory["moments"][rows[:, 0]]), target)
                self._optimizer.zero_grad()
                loss.backward()
                self._optimizer.step()
        return float(loss.item() ** 0.5)

    def save(self, folder: Path) -> None:
        moments = {
            f"{n}.{key}": value
            for n, own in self._optimizer.state_dict()["state"].items()
            for key, value in own.items()
        }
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


class SafetyFirstCritic(Critic):
    """For `upkeep`. This tick's violation is known exactly, so it comes first, and the estimate only breaks ties."""

    def worth(self, rewards: torch.Tensor, discounts: torch.Tensor, reached: torch.Tensor) -> torch.Tensor:
        return super().worth(_priced(rewards), discounts, reached)

    def scores(self, **groups: torch.Tensor) -> torch.Tensor:
        return safest_first(_priced(groups["rewards"]).clamp(max=0), self.worth(**groups))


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
