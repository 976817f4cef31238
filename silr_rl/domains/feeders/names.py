"""Synthetic names for devices, in the many styles in which utilities name theirs."""

import random

_WORDS = {
    "solar": ("solar", "PV", "pv", "Solarpark", "Rooftop", "array"),
    "wind": ("wind", "WT", "WEA", "Windfarm", "turbine", "Windpark"),
    "battery": ("battery", "BESS", "Storage", "bat", "Speicher", "ESS"),
    "generator": ("gen", "CHP", "Diesel", "Biogas", "Hydro", "GT"),
    "shed": ("load", "shed", "Load", "Works", "Pumps", "DSM"),
}
_STEMS = ("Ash", "Birch", "Mill", "North", "South", "Oak", "Stone", "Fox", "High", "Elm", "Red", "Kings", "Lang", "Bro")
_ENDINGS = ("ford", "field", "ton", "by", "hill", "wick", "moor", "berg", "dorf", "vale", " Lane", " Farm", " Quay")
_PATTERNS = (
    "{word}{bus}",
    "{word}{bus}",
    "{word} {count}",
    "{word}_{count}",
    "{word} {letter}{count}",
    "{place}",
    "{place} {word}",
    "{letter}{bus}",
    "sgen_{bus}",
)


def device_names(rng: random.Random, devices: list[tuple[str, int]]) -> list[str]:
    """For each kind and bus. Most devices of a network are named in one style, and a name may not tell the kind."""
    usual, words = rng.choice(_PATTERNS), {kind: rng.choice(choices) for kind, choices in _WORDS.items()}
    names: dict[str, str] = {}
    for kind, bus in devices:
        pattern, count = usual if rng.random() < 0.8 else rng.choice(_PATTERNS), 1
        while True:
            place, letter = rng.choice(_STEMS) + rng.choice(_ENDINGS), rng.choice("CGKNRT")
            name = pattern.format(word=words[kind], bus=bus, count=count, place=place, letter=letter)
            if (key := name.lower().replace(" ", "_")) not in names:
                break
            pattern, count = pattern if "count" in pattern else "{word} {count}", count + 1
        names[key] = name
    return [*names.values()]
