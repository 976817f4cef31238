"""Splitting an analysis of several networks, so that its figures are also given for each."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import Situation

T = TypeVar("T")


def by_network(
    names: Mapping[Domain[Any], str], situations: Iterable[Situation], items: Sequence[T]
) -> dict[str, list[T]]:
    """The items under the name of their situation's network. Empty for one network, whose figures are the totals."""
    split: dict[str, list[T]] = {}
    for here, item in zip(situations, items, strict=True):
        split.setdefault(names[here.domain], []).append(item)
    return split if len(split) > 1 else {}
