"""Which devices a text mentions: by name, by bus or by kind. It matches words, and does not read what is said."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence

from silr_rl.domains.power.levers import RENEWABLE, Device

_SOME = r"(?:the|all|any|no|every|both|our) "
_KINDS = {
    ("solar",): r"solar|pv|photovoltaics?",
    ("wind",): r"wind[- ]?(?:farm|park|plant|unit|site|power|output|generat\w+)s?|turbines?",
    RENEWABLE: r"renewables?",
    ("battery",): r"batter(?:y|ies)|storage|bess",
    ("generator",): r"(?<!wind )generators?|gensets?|generating (?:set|unit)s?",
    ("shed",): rf"{_SOME}(?:sheddable |flexible )?loads?|load[- ]shedding|shed loads?",
    ("tap",): r"taps?|oltc",
    ("capacitor",): r"capacitors?|cap banks?",
    ("switch",): rf"{_SOME}switch(?:es)?|switchgear",
}
_KIND_WORDS = {kinds: re.compile(rf"\b(?:{words})\b") for kinds, words in _KINDS.items()}
# A kind's word this near, in characters before and after a bus, says which of the devices there is meant.
_BEFORE, _AFTER = 25, 16


class Mentions:
    def __init__(self, devices: Sequence[Device], bus_names: Mapping[Hashable, str]) -> None:
        self._devices, at_bus = devices, dict[int, list[Device]]()
        for device in devices:
            for bus in () if device.kind == "switch" else device.buses or [device.bus]:
                at_bus.setdefault(bus, []).append(device)
        named = [(device.name, [device]) for device in devices]
        places = [(f"{word} {bus}", there) for bus, there in at_bus.items() for word in ("bus", "busbar", "node")]
        # A bus's own name comes last, so that it wins where another bus has that number.
        places += [(name, there) for bus, there in at_bus.items() if re.search(r"\D", name := bus_names.get(bus, ""))]
        self._names, self._places = _Phrases(named), _Phrases(places)

    def __call__(self, text: str) -> list[frozenset[str]]:
        """The names of the devices that each mention stands for, in the text's order."""
        text, found = text.lower(), dict[int, list[Device]]()
        rest = text
        for (start, end), devices in self._names.found_in(text):
            found[start], rest = devices, rest[:start] + "#" * (end - start) + rest[end:]

        def mentioned(devices: Sequence[Device]) -> bool:
            return any(device in others for others in found.values() for device in devices)

        for (start, end), there in self._places.found_in(rest):
            near = text[max(0, start - _BEFORE) : end + _AFTER]
            kinds = {kind for kinds, words in _KIND_WORDS.items() if words.search(near) for kind in kinds}
            if not mentioned(meant := [device for device in there if device.kind in kinds] or there):
                found[start] = meant
        for of_kinds, words in _KIND_WORDS.items():
            alike = [device for device in self._devices if device.kind in of_kinds]
            if (word := words.search(rest)) and alike and not mentioned(alike):
                found[word.start()] = alike
        return [*dict.fromkeys(frozenset(device.name for device in found[start]) for start in sorted(found))]


class _Phrases:
    """Whatever separates a phrase's letters and digits: `Wind 32` is `wind32`."""

    def __init__(self, phrases: Sequence[tuple[str, list[Device]]]) -> None:
        self._meanings = {
            parts: devices for phrase, devices in phrases if (parts := tuple(_PART.findall(phrase.lower())))
        }
        self._longest = max(map(len, self._meanings), default=0)

    def found_in(self, text: str) -> Iterator[tuple[tuple[int, int], list[Device]]]:
        parts, first = [*_PART.finditer(text)], 0
        while first < len(parts):
            for count in range(min(self._longest, len(parts) - first), 0, -1):
                if devices := self._meanings.get(tuple(part[0] for part in parts[first : first + count])):
                    yield (parts[first].start(), parts[first + count - 1].end()), devices
                    break
            else:
                count = 1
            first += count


_PART = re.compile(r"\d+|[^\W\d_]+")
