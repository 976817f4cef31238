"""A small network over a state's features, which picks an actuator and then a place in its list of calls."""

from collections.abc import Sequence

import torch
from torch import nn

MASKED = -1e9  # finite, since −∞ would make the entropy NaN


class PolicyNetwork(nn.Module):
    """Along an actuator's list the probabilities form a bell, so what one call teaches carries to its neighbours."""

    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, features: int, sizes: Sequence[int], hidden: Sequence[int]) -> None:
        super().__init__()
        self.sizes, widths = list(sizes), [features, *hidden]
        layers = [part for pair in zip(widths, hidden, strict=False) for part in (nn.Linear(*pair), nn.SiLU())]
        self.body, self.head = nn.Sequential(*layers), nn.Linear(widths[-1], 3 * len(sizes))
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))

    def standardize_by(self, features: torch.Tensor) -> None:
        """A feature that hardly varies among these, as a set-point at the start, may well vary later."""
        self.mean.copy_(features.mean(dim=0))
        self.scale.copy_(features.std(dim=0, correction=0).clamp(min=0.2))

    def forward(self, features: torch.Tensor, legal: torch.Tensor) -> torch.Tensor:
        """The log-probability of every listed call, actuator after actuator."""
        outputs = self.head(self.body(((features - self.mean) / self.scale).clamp(-10, 10)))
        choice, centre, log_width = outputs.view(len(features), 3, -1, 1).unbind(dim=1)
        masks = legal.split(self.sizes, dim=1)
        choice = choice[..., 0].masked_fill(~torch.stack([m.any(dim=1) for m in masks], 1), MASKED).log_softmax(dim=1)
        parts = []
        for n, mask in enumerate(masks):
            offset = torch.linspace(-1, 1, mask.size(1)) - centre[:, n] / 2
            distance = offset / (log_width[:, n].clamp(-4, 2).exp() / 2)
            parts.append(choice[:, n, None] + (-(distance**2) / 2).masked_fill(~mask, MASKED).log_softmax(dim=1))
        return torch.cat(parts, dim=1).masked_fill(~legal, MASKED)

    def likeliest(self, log_probs: torch.Tensor) -> list[int]:
        """The likeliest actuator's likeliest call. The likeliest call of all would favour narrow bells."""
        actuator = self._by_actuator(log_probs).argmax(dim=1)
        owners = torch.arange(len(self.sizes)).repeat_interleave(torch.tensor(self.sizes))
        return log_probs.masked_fill(owners != actuator[:, None], -torch.inf).argmax(dim=1).tolist()

    def spread(self, log_probs: torch.Tensor) -> torch.Tensor:
        """The mean log-probability of the actuators. Unlike entropy's, its gradient revives one that is never tried."""
        actuators = self._by_actuator(log_probs)
        usable = actuators > MASKED / 2
        return (actuators * usable).sum(dim=1) / usable.sum(dim=1)

    def _by_actuator(self, log_probs: torch.Tensor) -> torch.Tensor:
        return torch.stack([part.logsumexp(dim=1) for part in log_probs.split(self.sizes, dim=1)], 1)
