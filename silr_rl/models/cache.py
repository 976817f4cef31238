"""A cache of keys and values that grows in place. That of `transformers` copies all that it holds for each token."""

from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

SPARE_TOKENS = 128


class _RoomyLayer(DynamicLayer):  # type: ignore[misc]
    keys: Any
    values: Any
    _room: tuple[torch.Tensor, ...] = ()

    def update(self, keys: torch.Tensor, values: torch.Tensor, *args: Any, **options: Any) -> Any:
        used = self.get_seq_length()
        if not used or torch.is_grad_enabled():  # a gradient needs the tensors as they were
            self._room = ()
            return super().update(keys, values, *args, **options)
        needed = used + keys.size(2)
        if not self._room or needed > self._room[0].size(2):
            self._room = tuple(_widened(held, needed + SPARE_TOKENS) for held in (self.keys, self.values))
        for room, new in zip(self._room, (keys, values), strict=True):
            room[:, :, used:needed] = new
        self.keys, self.values = (room[:, :, :needed] for room in self._room)
        return self.keys, self.values


def _widened(held: Any, tokens: int) -> torch.Tensor:
    room: torch.Tensor = held.new_empty(*held.shape[:2], tokens, held.size(3))
    room[:, :, : held.size(2)] = held
    return room


def growing_cache() -> DynamicCache:
    cache = DynamicCache()
    cache.layer_class_to_replicate = _RoomyLayer
    return cache
