"""Token sequences packed as prefix trees.

Each distinct prefix is one node and takes one place in a row of the batch. A node attends to its ancestors alone and
has its depth as its position, so the model computes for it just what it would for the plain sequence. A group's
prompt is thus encoded once, and so are the instructions that prompts share and completions that begin alike.
"""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from silr_rl.models.cache import growing_cache
from silr_rl.models.packing import Prompt, pack

ROOT = -1
_PADDING = -1  # unlike any token, so that no prompt is taken to begin with it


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
            self._append(ROOT, _PADDING)  # attends to itself only, and nothing attends to it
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


class Encoded(NamedTuple):
    """The keys and values of a forest's nodes, from which a later forest can start. They hold while the weights do."""

    children: dict[tuple[Node | None, int], Node]
    layers: list[tuple[torch.Tensor, torch.Tensor]]

    def path(self, tokens: Sequence[int]) -> list[Node]:
        """The nodes of the longest prefix that is here."""
        nodes: list[Node] = []
        for token in tokens:
            if (node := self.children.get((nodes[-1] if nodes else None, token))) is None:
                break
            nodes.append(node)
        return nodes


class Forest:
    """A batch of prefix trees, one a row. `ends` holds the last node of each prompt, in the order given.

    What is `known` of a prompt is not encoded again, bar its last token, whose logits are needed.
    Without `known` or `cached`, `logits` can be called only once.
    """

    def __init__(self, prompts: Sequence[Sequence[int]], known: Encoded | None = None, *, cached: bool = False) -> None:
        paths = {prompt: known.path(prompt[:-1]) if known else [] for prompt in set(map(tuple, prompts))}
        rows = pack({prompt: len(path) for prompt, path in paths.items()})
        self.trees = [PrefixTree() for _ in rows]
        self._cache = growing_cache() if known or cached else None
        sources: dict[Node, Node] = {}
        anchors: dict[Prompt, Node] = {}
        for row, members in enumerate(rows):
            for prompt in members:
                nodes = self.extend(Node(row, ROOT), prompt[: len(paths[prompt])])
                sources.update(zip(nodes, paths[prompt], strict=True))
                anchors[prompt] = nodes[-1] if nodes else Node(row, ROOT)
        self._encoded = self._seal()
        if known and sources:
            self._inherit(known, sources)
        ends = {prompt: self.extend(anchor, prompt[len(paths[prompt]) :])[-1] for prompt, anchor in anchors.items()}
        self.ends = [ends[tuple(prompt)] for prompt in prompts]

    def extend(self, node: Node, tokens: Sequence[int]) -> list[Node]:
        return [Node(node.row, column) for column in self.trees[node.row].extend(node.column, tokens)]

    def logits(self, model: Any, nodes: Sequence[Node]) -> torch.Tensor:
        """Encode the nodes added since the last call, and return the next-token logits at those of them asked for."""
        first, self._encoded, cache = self._encoded, self._seal(), self._cache
        bare = getattr(model, "module", model)  # inside DistributedDataParallel
        visible = torch.from_numpy(np.stack([tree.ancestry(first) for tree in self.trees])).to(bare.device)
        mask = torch.zeros(visible.shape, dtype=bare.dtype, device=bare.device)
        rows, columns = [node.row for node in nodes], [node.column - first for node in nodes]
        # The head gets only the wanted positions. A hook keeps the model's own scaling and capping of logits.
        head = bare.get_output_embeddings()
        with without_cudnn_attention(), head.register_forward_pre_hook(lambda _, args: (args[0][rows, columns][None],)):
            output = model(
                input_ids=torch.tensor([tree.tokens[first:] for tree in self.trees], device=bare.device).clamp(min=0),
                position_ids=torch.tensor([tree.depths[first:] for tree in self.trees], device=bare.device),
                attention_mask=mask.masked_fill_(~visible, torch.finfo(bare.dtype).min)[:, None],
                use_cache=cache is not None,
                **({} if cache is None else {_cache_argument(bare): cache}),
            )
        logits: torch.Tensor = output.logits[0].float()
        return logits

    def encoded(self) -> Encoded:
        """All that has been encoded so far. It needs `cached`."""
        assert self._cache is not None
        children: dict[tuple[Node | None, int], Node] = {}
        for row, tree in enumerate(self.trees):
            same: dict[int, Node | None] = {ROOT: None}  # rows repeat prefixes, and the first copy stands for all
            for column, (parent, token) in enumerate(zip(tree.parents[: self._encoded], tree.tokens, strict=False)):
                same[column] = children.setdefault((same[parent], token), Node(row, column))
        return Encoded(children, [(layer.keys, layer.values) for layer in self._cache.layers])

    def _seal(self) -> int:
        width = max(len(tree.tokens) for tree in self.trees)
        for tree in self.trees:
            tree.seal(width)
        return width

    def _inherit(self, known: Encoded, sources: dict[Node, Node]) -> None:
        """Copy keys and values into the cache. Gradients flow back through the copy."""
        assert self._cache is not None
        places = [(row, column) for row in range(len(self.trees)) for column in range(self._encoded)]
        index = torch.tensor([sources.get(Node(*place), (0, 0)) for place in places], device=known.layers[0][0].device)
        rows, columns = index.view(len(self.trees), self._encoded, 2).unbind(dim=2)
        for number, layer in enumerate(known.layers):
            self._cache.update(*(held[rows, :, columns].transpose(1, 2) for held in layer), number)


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """cuDNN plans anew for each shape, and packed rows seldom repeat one.

    With activation checkpointing the backward pass needs this too, since it must recompute with the same kernel.
    """
    enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(enabled)


def forward_arguments(model: Any) -> set[str]:
    inner = model.get_base_model() if hasattr(model, "get_base_model") else model
    return set(inspect.signature(type(inner).forward).parameters)


def _cache_argument(model: Any) -> str:
    """`transformers` is renaming this argument, one architecture at a time."""
    return "cache" if "cache" in forward_arguments(model) else "past_key_values"
