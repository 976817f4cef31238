"""A small network as a policy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import Situation
from silr_rl.env.numbers import Layout, require_fit
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, first_line
from silr_rl.models.network import PolicyNetwork
from silr_rl.policies.base import Policy
from silr_rl.store.records import FORMAT, read_record
from silr_rl.store.runs import ADAPTER_WEIGHTS, NETWORK, weights_digest
from silr_rl.store.schemas import NetworkSettings
from silr_rl.store.writing import write_json


class NumericPolicy(Policy):
    """Greedy at temperature 0."""

    block_size = 256

    def __init__(self, layout: Layout, hidden: Sequence[int], temperature: float = 0.0, seed: int = 0) -> None:
        self.layout, self._hidden, self._temperature, self._seed = layout, list(hidden), temperature, seed
        self.network = PolicyNetwork(len(layout.features), [*map(len, layout.calls.values())], hidden)
        self.actions, self.samples = layout.actions, temperature > 0
        self.begin_block(0)

    def __call__(self, env: Env, situations: Sequence[Situation]) -> list[str]:
        self.check(env, situations)
        with torch.no_grad():
            log_probs = self.network(*self.inputs(env, situations))
        places = self.network.likeliest(log_probs)
        if self.samples:
            drawn = torch.multinomial((log_probs / self._temperature).softmax(dim=1), 1, generator=self._generator)
            places = drawn[:, 0].tolist()
        return [
            format_call(self.actions[place], here.domain.shorthands)
            for place, here in zip(places, situations, strict=True)
        ]

    def check(self, env: Env, starts: Sequence[Situation]) -> None:
        if unchecked := [here for here in starts if here.domain not in self._fitting]:
            require_fit(self.layout, unchecked, f"the numeric policy {self.name}")
            self._fitting.update(here.domain for here in unchecked)

    def inputs(self, env: Env, situations: Sequence[Situation]) -> tuple[torch.Tensor, torch.Tensor]:
        """The features, and which calls may be chosen: the listed ones, less those just refused."""
        legal = np.stack([np.concatenate(self.layout.masks(here)) for here in situations])
        for row, here in zip(legal, situations, strict=True):
            for step in here.refusals:
                if step.call in self.actions and row.sum() > 1:
                    row[self.actions.index(step.call)] = False
        return torch.from_numpy(self.layout.encode(env, situations)), torch.from_numpy(legal)

    def settings(self, env: Env) -> dict[str, Any]:
        return {"temperature": self._temperature}

    def begin_block(self, number: int) -> None:
        self._generator = torch.Generator().manual_seed(self._seed + number * 0x9E3779B1)
        self._fitting: set[Domain[Any]] = set()

    def save(self, folder: Path) -> None:
        write_json(folder / NETWORK, {"format": FORMAT, "hidden": self._hidden, **self.layout.record()})
        save_file(self.network.state_dict(), folder / ADAPTER_WEIGHTS)

    def load_weights(self, folder: Path) -> None:
        try:
            self.network.load_state_dict(load_file(folder / ADAPTER_WEIGHTS))
        except Exception as error:  # safetensors and torch raise types of their own
            raise InputError(f"{folder / ADAPTER_WEIGHTS} cannot be read: {first_line(error)}") from error


def load_numeric(folder: Path, temperature: float, seed: int) -> NumericPolicy:
    record = read_record(folder / NETWORK, NetworkSettings)
    policy = NumericPolicy(Layout.from_record(record), record["hidden"], temperature, seed)
    policy.load_weights(folder)
    policy.digests = {"weights": weights_digest(folder)[:12]}
    return policy
