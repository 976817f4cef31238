"""Dealing prompts to the rows of a batch, so that little is padded and little is encoded twice."""

import math
from collections.abc import Mapping, Sequence

Prompt = tuple[int, ...]

# Attention costs the square of a row's length, which at about this length outweighs sharing more between prompts.
ROW_TOKENS = 384
# A long prompt pays that square anyway, so a row has room for at least this many times the longest.
ROW_PROMPTS = 3
_ROW_COUNTS_TRIED = 4
# Prompts that would share less than this are better off with a short row each.
_WORTH_PACKING = 1.15


def pack(known: Mapping[Prompt, int]) -> list[list[Prompt]]:
    """`known` says of each prompt how many of its first tokens need no encoding."""
    prompts = sorted(known)
    fewest = fewest_rows(prompts)
    counts = range(fewest, min(len(prompts), 2 * fewest) + 1)[:_ROW_COUNTS_TRIED]
    layouts = [rows for count in counts for rows in (_neighbours(prompts, count), _balanced(prompts, count, known))]
    costs = [len(rows) * max(_new_tokens(row, known) for row in rows) for rows in layouts]
    if len(prompts) * max(map(len, prompts)) <= _WORTH_PACKING * min(costs):
        return [[prompt] for prompt in prompts]
    return layouts[costs.index(min(costs))]


def fewest_rows(distinct: Sequence[Prompt]) -> int:
    """`distinct` is sorted. Each row repeats what all prompts begin with, and holds any other prefix once."""
    common, room = common_length(distinct[0], distinct[-1]), max(ROW_TOKENS, ROW_PROMPTS * max(map(len, distinct)))
    tokens = _new_tokens(distinct, dict.fromkeys(distinct, common))
    return min(len(distinct), max(1, math.ceil(tokens / max(1, room - common))))


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    differing = (place for place, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def _neighbours(prompts: list[Prompt], count: int) -> list[list[Prompt]]:
    """Prompts that begin alike stay together."""
    return [prompts[row * len(prompts) // count : (row + 1) * len(prompts) // count] for row in range(count)]


def _balanced(prompts: list[Prompt], count: int, known: Mapping[Prompt, int]) -> list[list[Prompt]]:
    """The costliest first, each to the row that is shortest so far."""
    rows: list[list[Prompt]] = [[] for _ in range(count)]
    lengths = [0] * count
    for prompt in sorted(prompts, key=lambda prompt: known[prompt] - len(prompt)):
        shortest = lengths.index(min(lengths))
        rows[shortest].append(prompt)
        lengths[shortest] += len(prompt) - known[prompt]
    return [sorted(row) for row in rows]


def _new_tokens(row: Sequence[Prompt], known: Mapping[Prompt, int]) -> int:
    pairs = zip([(), *row], row, strict=False)
    return sum(len(prompt) - max(known[prompt], common_length(earlier, prompt)) for earlier, prompt in pairs)
