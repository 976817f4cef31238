"""What the ticks after a moment will earn, as a small network learns it. This carries credit across ticks."""

import math
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from silr_rl.rewards.upkeep import VIOLATION

# Groups that are remembered; then, for each GRPO step, updates × groups × samples of a group.
MEMORY = 4_096
UPDATES, BATCH, DRAWS = 8, 128, 4
WIDTH, LEARNING_RATE = 128, 1e-3
# In units of the mildest violation: how near to a group's safest sample counts as equally safe, since a critic errs,
# and how far savings may part such samples.
TOLERANCE, SAVINGS = 0.1, 0.75


class Critic:
    """It learns from the groups that it has seen lately: a moment is worth the mean of what its samples are worth."""

    def __init__(
        self, examples: torch.Tensor, group_size: int, discount: float, seed: int, name: str = "critic"
    ) -> None:
        self._file = f"{name}.safetensors"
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
        save_file({**self._memory, **self._network.state_dict(), **moments}, folder / self._file)

    def load(self, folder: Path) -> None:
        saved, optimizer = load_file(folder / self._file), self._optimizer.state_dict()
        self._memory = {key: saved[key] for key in self._memory}
        self._network.load_state_dict({key: saved[key] for key in self._network.state_dict()})
        for n in optimizer["param_groups"][0]["params"]:
            optimizer["state"][n] = {key: saved[f"{n}.{key}"] for key in ("step", "exp_avg", "exp_avg_sq")}
        self._optimizer.load_state_dict(optimizer)

    def _value(self, features: torch.Tensor) -> torch.Tensor:
        # A return is the sum of about 1 / (1 − discount) rewards. The root of that lets the network reach it in time.
        outputs: torch.Tensor = self._network(((features - self._mean) / self._scale).clamp(-10, 10))[..., 0]
        return outputs / math.sqrt(1 - self._discount)


class SafetyFirstCritic:
    """One critic for the violations to come and one for the savings, which would be lost in the first one's error."""

    def __init__(self, examples: torch.Tensor, group_size: int, discount: float, seed: int) -> None:
        self._safety = Critic(examples, group_size, discount, seed, "safety_critic")
        self._savings = Critic(examples, group_size, discount, seed)

    def worth(self, rewards: torch.Tensor, discounts: torch.Tensor, reached: torch.Tensor) -> torch.Tensor:
        safety = self._safety.worth(rewards.clamp(max=0) / VIOLATION, discounts, reached)
        return safety_then_savings(safety, self._savings.worth(rewards.clamp(min=0), discounts, reached))

    def learn(self, step: int, rewards: torch.Tensor, **groups: torch.Tensor) -> float:
        self._savings.learn(step, rewards=rewards.clamp(min=0), **groups)
        # Exploration's gross overloads would drown the rest, so all but a collapse count by their logarithm.
        harm = -rewards.clamp(max=0) / VIOLATION
        return self._safety.learn(step, rewards=-harm.where(groups["discounts"] == 0, (1 + harm).log2()), **groups)

    def save(self, folder: Path) -> None:
        self._safety.save(folder)
        self._savings.save(folder)

    def load(self, folder: Path) -> None:
        self._safety.load(folder)
        self._savings.load(folder)


def safety_then_savings(safety: torch.Tensor, savings: torch.Tensor) -> torch.Tensor:
    """Each row is a group. However large the savings, they only order the samples that are about the safest."""
    gains = savings - savings.amin(dim=1, keepdim=True)
    safest = safety >= safety.amax(dim=1, keepdim=True) - TOLERANCE
    scores = safety + SAVINGS * safest * gains / gains.amax(dim=1, keepdim=True).clamp(min=1)
    # This keeps their order, and keeps one disaster from shrinking the other samples' advantages to nothing.
    return -(scores.amax(dim=1, keepdim=True) - scores).log1p()
