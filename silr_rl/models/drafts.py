"""Guesses at how a completion goes on, which let one pass of the model serve several tokens.

A guess only decides which logits are computed early. Every token is still drawn from the model's own distribution.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

# From a completion so far to the tokens that are worth encoding before they are drawn.
Drafts = Mapping[tuple[int, ...], Sequence[int]]

# A wrong guess wastes one token's work, and a right one may save a whole pass.
_LEAST_SHARE = 0.4


def continuations(examples: Iterable[Sequence[int]]) -> Drafts:
    """Every token that follows each prefix of an example."""
    following: dict[tuple[int, ...], dict[int, None]] = {}
    for tokens in examples:
        for length, token in enumerate(tokens):
            following.setdefault(tuple(tokens[:length]), {})[token] = None
    return {prefix: list(tokens) for prefix, tokens in following.items()}


def drafts_from(examples: Iterable[Sequence[int]]) -> Drafts:
    """The continuations that many examples agree on. An example's last token ends it, and so needs no encoding."""
    prefixes = Counter(tuple(tokens[:length]) for tokens in examples for length in range(1, len(tokens)))
    drafts: dict[tuple[int, ...], list[int]] = {}
    for prefix, count in prefixes.items():
        if len(prefix) > 1 and count >= _LEAST_SHARE * prefixes[prefix[:-1]]:
            drafts.setdefault(prefix[:-1], []).append(prefix[-1])
    return drafts
