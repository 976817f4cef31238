"""Token sequences packed as prefix trees.

Each distinct prefix is one node and takes one place in a row of the batch. A node attends to its ancestors alone and
has its depth as its position, so the model computes for it just what it would for the plain sequence. A group's
prompt is thus encoded once, and so are the instructions that prompts share and completions that begin alike.
"""

import inspect
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

ROOT = -1

# Attention costs the square of a row's length, which at about this length outweighs sharing more between prompts.
ROW_TOKENS = 768


class Node(NamedTuple):
    row: int
    column: int


class PrefixTree:
    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.depths: list[int] = []
        self._children: dict[tuple[int, int], int] = {}

    def extend(self, parent: int, tokens: Sequence[int]) -> list[int]:
        """The column of each token of a sequence that continues from `parent`, adding the nodes that are new."""
        columns = []
        for token in tokens:
            if (parent, token) not in self._children:
                self._children[parent, token] = self._append(parent, token)
            parent = self._children[parent, token]
            columns.append(parent)
        return columns

    def seal(self, length: int) -> None:
        """Pad to a length, and make later sequences add nodes of their own: the logits of these will be gone."""
        while len(self.tokens) < length:
            self._append(ROOT, 0)  # attends to itself only, and nothing attends to it
        self._children.clear()

    def ancestry(self, first: int) -> np.ndarray:
        """For each node from `first` on, which nodes it attends to."""
        visible = np.zeros((len(self.tokens) - first, len(self.tokens)), dtype=bool)
        for column, row in enumerate(visible, first):
            row[column] = True
            ancestor = self.parents[column]
            if ancestor >= first:
                row |= visible[ancestor - first]
                continue
            while ancestor != ROOT:
                row[ancestor] = True
                ancestor = self.parents[ancestor]
        return visible

    def _append(self, parent: int, token: int) -> int:
        self.tokens.append(token)
        self.parents.append(parent)
        self.depths.append(0 if parent == ROOT else self.depths[parent] + 1)
        return len(self.tokens) - 1


class Forest:
    """A batch of prefix trees, one a row. `ends` holds the last node of each prompt, in the order given."""

    def __init__(self, prompts: Sequence[Sequence[int]]) -> None:
        distinct = sorted(set(map(tuple, prompts)))
        rows = min(len(distinct), math.ceil(sum(map(len, distinct)) / ROW_TOKENS))
        self.trees = [PrefixTree() for _ in range(rows)]
        ends = {}
        for rank, prompt in enumerate(distinct):
            row = rank * rows // len(distinct)
            ends[prompt] = Node(row, self.trees[row].extend(ROOT, prompt)[-1])
        self.ends = [ends[tuple(prompt)] for prompt in prompts]
        self._encoded = 0

    def extend(self, node: Node, tokens: Sequence[int]) -> list[Node]:
        return [Node(node.row, column) for column in self.trees[node.row].extend(node.column, tokens)]

    def logits(self, model: Any, nodes: Sequence[Node], cache: Any = None) -> torch.Tensor:
        """Encode the nodes added since the last call, and return the next-token logits at those of them asked for.

        Every call after the first needs the same key-value `cache` as the first.
        """
        first, width = self._encoded, max(len(tree.tokens) for tree in self.trees)
        self._encoded = width
        for tree in self.trees:
            tree.seal(width)
        bare = getattr(model, "module", model)  # inside DistributedDataParallel
        visible = torch.from_numpy(np.stack([tree.ancestry(first) for tree in self.trees])).to(bare.device)
        mask = torch.zeros(visible.shape, dtype=bare.dtype, device=bare.device)
        with _head_only_at(bare, [node.row for node in nodes], [node.column - first for node in nodes]):
            output = model(
                input_ids=torch.tensor([tree.tokens[first:] for tree in self.trees], device=bare.device),
                position_ids=torch.tensor([tree.depths[first:] for tree in self.trees], device=bare.device),
                attention_mask=mask.masked_fill_(~visible, torch.finfo(bare.dtype).min)[:, None],
                use_cache=cache is not None,
                **({} if cache is None else {_cache_argument(bare): cache}),
            )
        logits: torch.Tensor = output.logits[0].float()
        return logits


def forward_arguments(model: Any) -> set[str]:
    inner = model.get_base_model() if hasattr(model, "get_base_model") else model
    return set(inspect.signature(type(inner).forward).parameters)


def _cache_argument(model: Any) -> str:
    """`transformers` is renaming this argument, one architecture at a time."""
    return "cache" if "cache" in forward_arguments(model) else "past_key_values"


@contextmanager
def _head_only_at(model: Any, rows: list[int], columns: list[int]) -> Iterator[None]:
    """Feed the output head only the wanted positions. A hook keeps the model's own scaling and capping of logits."""
    handle = model.get_output_embeddings().register_forward_pre_hook(lambda _, args: (args[0][rows, columns][None],))
    try:
        yield
    finally:
        handle.remove()
