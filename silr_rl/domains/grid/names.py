"""What the elements of a network are called. Each has an id such as `load_3`, from its table and index."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from silr_rl.domains.power.levers import shorthand

_ID = re.compile(r"(load|storage|sgen|gen|trafo|trafo3w|shunt|switch|line)_\d+")
TOOLS = ("hold", "set_power")


def unique_names(ids: Sequence[str], names: Sequence[str], others: Collection[str] = ()) -> list[str]:
    """Each element's own name if a call can tell it from the rest and from `others`, and otherwise its id."""
    counts = Counter(map(shorthand, (*names, *others)))
    reserved = {"", *TOOLS, *(word + ending for word in counts for ending in ("_q", "_v"))}
    kept = {
        name
        for name in names
        if re.search(r"[^\W\d]", name) and counts[word := shorthand(name)] == 1 and word not in reserved
    }
    taken = {*map(shorthand, (*kept, *others))}
    return [
        name if name in kept else f"{id_}_by_index" if id_ in taken else id_
        for id_, name in zip(ids, names, strict=True)
    ]


class Names:
    """Finds the elements that the words of one table stand for, whatever their letter case.

    A name comes before an id, since `load_1` may be the name of the load with the index 0. But a table that also has
    that load's id, `load_0`, is written by index, and there ids come first.

    Args:
        elements: by its place, each one's id and then its names.
    """

    def __init__(self, elements: Mapping[int, Sequence[str]], words: Iterable[str]) -> None:
        self._ids = {id_: [place] for place, (id_, *_) in elements.items()}
        self._names: dict[str, list[int]] = defaultdict(list)
        for place, (_, *names) in elements.items():
            for name in {name.lower() for name in names}:
                self._names[name].append(place)
        self._lookalikes = {shorthand(name): name for name in self._names if _ID.fullmatch(shorthand(name))}
        named_like_ids = {elements[place][0] for name in self._lookalikes.values() for place in self._names[name]}
        self._by_index = any(word.lower() in named_like_ids and word.lower() not in self._lookalikes for word in words)

    def find(self, word: str) -> list[int]:
        first, second = (self._ids, self._names) if self._by_index else (self._names, self._ids)
        return first.get(word.lower()) or second.get(word.lower()) or []

    def match(self, pattern: str) -> list[int]:
        """As `find`, or else with wildcards."""
        ids = {id_: places for id_, places in self._ids.items() if id_ not in self._names}
        return self.find(pattern) or [
            place
            for word, places in (ids | self._names).items()
            if fnmatchcase(word, pattern.lower())
            for place in places
        ]

    def rivals(self, word: str) -> list[int]:
        """The others that an id may have been meant for, as `load_1` for the load named `Load 1`."""
        name = "" if self._by_index else self._lookalikes.get(word.lower(), "")
        return [place for place in self._names.get(name, ()) if place not in self.find(word)]
