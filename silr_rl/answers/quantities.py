"""A number and its unit, as people and models write them. The text is matched against patterns, and never evaluated."""

import re
import unicodedata
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, NamedTuple

MAX_CHARS = 200

_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_SCALES = {"hundred": 100, "thousand": 10**3, "k": 10**3, "million": 10**6, "billion": 10**9, "dozen": 12}
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_TO_PLAIN = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"(?<=\d)(?:\{,\}|,\\!|\\[,!]|['\u2019\u2009\u202f ])(?=\d{3}(?![\d/]))", ","),  # thousands
        (r"\\[dtc]?frac\s*(?:\{\s*([-−]?[\d.,]+)\s*\}|(\d))\s*(?:\{\s*([\d.,]+)\s*\}|(\d))", r" \1\2/\3\4"),
        (r"\^\s*\{?\\circ\}?|\\degree|º", "°"),
        (r"\\times|\\cdot|(?<=\d)\s*[*·x]\s*(?=10\^)", "×"),
        (r"^\s*\$(.*)(?<!\\)\$(?=[\s.]*$)", r"\1"),  # mathematics, not money
        (r"\\(?:text\w*|math\w+|mbox|displaystyle|left|right)|\\[,;:! ()\[\]]|[*~`]", " "),
        (r"[\\{}]", ""),
        ("[\u2010-\u2013\u2212]", "-"),
        ("\u2044", "/"),
        (rf"(?i)^\s*({'|'.join(_WORDS)})(?![\w-])", lambda found: str(_WORDS.index(found[1].casefold()))),
    )
]
_DECIMAL = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+"
_QUANTITY = re.compile(
    rf"""(?P<sign>[-+]?)\ ?(?P<money>[$€£¥]?)\ ?(?P<inner_sign>-?)
    (?: (?:(?P<whole>\d+)\ (?:and\ )?)?(?P<top>{_DECIMAL})\ ?/\ ?(?P<bottom>{_DECIMAL})
      | 10\^(?P<power>[-+]?\d{{1,2}})
      | (?P<plain>{_DECIMAL})(?:(?:[eE]|\ ?×\ ?10\^)(?P<exponent>[-+]?\d{{1,2}}))?
    )
    (?P<unit>(?:[\ /·-]{{0,3}}(?:[%°$€£¥]|(?>[^\W\d_]+)(?:\.[^\W\d_])?(?:\^-?\d)?)){{0,6}})[\ .!]*""",
    re.VERBOSE,
)
# Words after which a number is not the answer, or not all of it.
_HEDGES = {"or", "and", "plus", "minus", "squared", "cubed", "pi", "π", *_WORDS}
_OWN_UNITS = (
    "dollar = [dollar] = USD",
    "cent = [cent]",
    "euro = [euro] = EUR",
    "yen = [yen] = JPY",
    "per_unit = [per_unit] = pu",
    "var = [reactive_power] = VAr = VAR",
)
_SPELLINGS = {"$": "dollar", "€": "euro", "£": "pound", "¥": "yen", "p.u": "pu", "kph": "km/h"} | {
    (unit := prefix + base).lower(): unit for prefix in "kMG" for base in ("W", "Wh", "V", "VA", "var")
}


class Quantity(NamedTuple):
    """`unit` is as it was written, and may be any words: `kWh`, `$`, `eggs`, or nothing."""

    value: Fraction
    unit: str


def read_quantity(text: str) -> Quantity | None:
    """None unless the text is one number, with at most a few words after it."""
    if len(text) > MAX_CHARS or not (found := _QUANTITY.fullmatch(plain_numbers(text))):
        return None
    words = found["unit"].strip(" -").split()
    if not _HEDGES.isdisjoint(map(str.lower, words)) or (found["sign"] and found["inner_sign"]):
        return None
    try:
        value = _magnitude(found)
    except ZeroDivisionError:
        return None
    while words and words[0].lower() in _SCALES and not found["unit"].startswith(" K"):  # kelvin stands apart
        value *= _SCALES[words.pop(0).lower()]
    return Quantity(-value if "-" in found["sign"] + found["inner_sign"] else value, found["money"] or " ".join(words))


def plain_numbers(text: str) -> str:
    """Without LaTeX, Markdown and typography."""
    if not text.isascii():  # the normal form alone would make 21/2 of 2½, and 102 of 10²
        text = re.sub("[¼-¾⅐-⅞]", r" \g<0>", _SUPERSCRIPT.sub(r"^\g<0>", text.replace("º", "°")))
        text = unicodedata.normalize("NFKC", text)
    for pattern, plain in _TO_PLAIN:
        text = pattern.sub(plain, text)
    return " ".join(text.split())


def _magnitude(found: re.Match[str]) -> Fraction:
    def part(name: str, default: int) -> Fraction:
        return Fraction(found[name].replace(",", "")) if found[name] else Fraction(default)

    if found["top"]:
        return part("whole", 0) + part("top", 0) / part("bottom", 1)
    return part("plain", 1) * Fraction(10) ** int(found["power"] or found["exponent"] or 0)


@lru_cache(maxsize=4_096)
def unit_name(written: str, *, whole: bool = False) -> str:
    """One name for each unit that the words begin with, or with `whole` consist of. Empty for things, such as eggs."""
    words = re.sub(r"(?<=[^\W\d])-|·", " ", written).replace("/", " per ").split()
    for count in range(len(words), len(words) - 1 if whole else 0, -1):
        if words and (count == 1 or words[count - 1] not in ("in", "a", "at")) and (name := _named(words[:count])):
            return _named(words[:1]) if name.startswith(("dollar", "euro")) else name  # $18 a day is $18
    return ""


def _named(words: list[str]) -> str:
    """In base units, so that all spellings agree. Pint knows `degree Celsius` only when joined."""
    for spelling in (words, [_SPELLINGS.get(word.lower(), word.lower()) for word in words]):
        joined = ["_".join([spelling[0].removesuffix("s"), *spelling[1:]])] * (len(words) == 2)
        for text in (*joined, " ".join(spelling)):
            with suppress(Exception):  # Pint fails in many ways on what is no unit
                base = _registry().Quantity(1, unit := _registry().parse_units(text)).to_base_units()
                return f"{base.units} {base.magnitude:.9g}" + " apparent" * ("volt_ampere" in str(unit))
    return ""


@cache
def _registry() -> Any:
    import pint  # slow to import, and needed only where two answers both have a unit

    registry: Any = pint.UnitRegistry()
    for definition in _OWN_UNITS:
        registry.define(definition)
    return registry
