"""A number and its unit, as people and models write them. The text is matched against patterns, and never evaluated."""

import math
import re
import unicodedata
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, NamedTuple

MAX_CHARS = 200

_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_SCALES = {"hundred": 100, "thousand": 10**3, "k": 10**3, "million": 10**6, "billion": 10**9, "dozen": 12, "doz": 12}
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
        (r"(?<![^\W\d_])([kcm]?m|ft|in|yd|mi)([23])\b", r"\1^\2"),  # m2
        (rf"(?i)^\s*({'|'.join(_WORDS)})(?![\w-])", lambda found: str(_WORDS.index(found[1].casefold()))),
    )
]
_DECIMAL = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+"
# A full stop before a capital ends the sentence, except as in "Sq. Ft." and "U.S. Dollars".
_ABBREVIATING = r"(?:\.(?!\ [A-Z])|(?:(?<=[Ss]q|[Cc]u|[Ff]l)|(?<=\.[A-Z])|(?<=deg))\.)"
_QUANTITY = re.compile(
    rf"""(?P<sign>[-+]?)\ ?(?P<money>[$€£¥]?)\ ?(?P<inner_sign>-?)
    (?: (?:(?P<whole>\d+)\ (?:and\ )?)?(?P<top>{_DECIMAL})\ ?/\ ?(?P<bottom>{_DECIMAL})
      | 10\^(?P<power>[-+]?\d{{1,2}})
      | (?P<plain>{_DECIMAL})(?:(?:[eE]|\ ?×\ ?10\^)(?P<exponent>[-+]?\d{{1,2}}))?
    )
    (?P<unit>(?:[\ /·-]{{0,3}}(?:[%°$€£¥¢]|(?>[^\W\d_]+){_ABBREVIATING}?(?:\^-?\d)?)){{0,8}})[\ .!]*""",
    re.VERBOSE,
)
# Words after which a number is not the answer, or not all of it.
_HEDGES = {"or", "and", "plus", "minus", "squared", "cubed", "pi", "π", *_WORDS}
_ADDED_UNITS = (
    "dollar = [dollar] = USD",
    "cent = [cent]",
    "euro = [euro] = EUR",
    "yen = [yen] = JPY",
    "per_unit = [per_unit] = pu",
    "var = [reactive_power] = VAr = VAR",
)
_SPELLINGS = {
    **{"$": "dollar", "€": "euro", "£": "pound", "¥": "yen", "¢": "cent"},
    **{(unit := prefix + base).lower(): unit for prefix in "kMG" for base in ("W", "Wh", "V", "VA", "var")},
}
# Those that Pint lacks or takes for something else. Each may have a plural.
_ABBREVIATIONS = {"cu": "cubic", "sqft": "ft^2", "sqm": "m^2", "kph": "km/h", "kmh": "km/h", "wk": "week"}
_ABBREVIATIONS |= {"mo": "month", "min": "min", "kg": "kg", "gm": "gram", "ltr": "liter", "tbsp": "tbsp", "tsp": "tsp"}
_INITIAL_DOT = re.compile(r"(?<=(?<![^\W\d_])[^\W\d_])\.(?=[^\W\d_]\b)|\.(?=\^)")  # as in m.p.h. and ft.²
_POWERS = ("sq", "square", "cu", "cubic")


class Quantity(NamedTuple):
    """`unit` is as it was written, without full stops. It may be any words: `kWh`, `$`, `eggs`, or nothing."""

    value: Fraction
    unit: str


class Unit(NamedTuple):
    """x of this unit is `scale` × x + `offset` of the base unit, so that all spellings of one unit are equal."""

    base: str
    scale: float
    offset: float


def read_quantity(text: str) -> Quantity | None:
    """None unless the text is one number, with at most a few words after it."""
    if len(text) > MAX_CHARS or not (found := _QUANTITY.fullmatch(plain_numbers(text))):
        return None
    words = _INITIAL_DOT.sub("", found["unit"]).replace(".", " ").strip(" -").split()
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
def read_unit(written: str, *, whole: bool = False) -> Unit | None:
    """The unit that the words begin with, or with `whole` consist of. None for things, such as eggs."""
    written = re.sub(r"\bdeg(?:rees?)? ([CF])\b", r"deg\1", written)
    words = re.sub(r"(?<!\^)-|·", " ", written).replace("/", " per ").split()
    words = [_ABBREVIATIONS.get(word.lower().removesuffix("s"), word) for word in words]
    for count in range(len(words), max(0, len(words) - 1) if whole else 0, -1):
        is_plain_word = count > 1 and words[count - 1] in ("in", "a", "at") and words[count - 2].lower() not in _POWERS
        if not is_plain_word and (unit := _named(words[:count])):
            return _named(words[:1]) if unit.base.startswith(("dollar", "euro")) else unit  # $18 a day is $18
    return None


def converted(quantity: Quantity, unit: str, *, whole: bool = False) -> Fraction | None:
    """Its value in another unit, to nine digits. None unless both are units of the same kind."""
    source, target = read_unit(quantity.unit, whole=whole), read_unit(unit, whole=whole)
    if not (source and target) or source.base != target.base:
        return None
    if source == target:
        return quantity.value
    value = (float(quantity.value) * source.scale + source.offset - target.offset) / target.scale
    value = round(value, 6) if source.offset or target.offset else value  # 32 °F is 0 °C
    return Fraction(f"{value:.9g}") if math.isfinite(value) else None


def _named(words: list[str]) -> Unit | None:
    """Pint knows `degree Celsius` only when joined, and `fl oz` only as one word."""
    for spelling in (words, [_SPELLINGS.get(word.lower(), word.lower()) for word in words]):
        joined = ["_".join([spelling[0].removesuffix("s"), *spelling[1:]])] * (len(words) == 2)
        for text in (*joined, " ".join(spelling).replace("fl oz", "floz")):
            with suppress(Exception):  # Pint fails in many ways on what is no unit
                unit = _registry().parse_units(text)
                zero, one = (_registry().Quantity(number, unit).to_base_units() for number in (0.0, 1.0))
                base = f"{one.units}" + " apparent" * ("volt_ampere" in str(unit))
                return Unit(base, float(f"{one.magnitude - zero.magnitude:.12g}"), zero.magnitude)
    return None


@cache
def _registry() -> Any:
    import pint  # slow to import, and needed only where two answers both have a unit

    registry: Any = pint.UnitRegistry()
    for definition in _ADDED_UNITS:
        registry.define(definition)
    return registry
