"""Checking a model's arithmetic in exact fractions. An expression is parsed and walked, never run."""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

MAX_CHARS = 300
MAX_BITS = 4_096

_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_SIGNS = str.maketrans({"×": "*", "x": "*", "÷": "/", "−": "-", "^": "**", "$": ""})
_ALLOWED = re.compile(r"[\d\s.+\-*/()]+", re.ASCII)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_PERCENT = re.compile(r"(\d*\.?\d+)\s*%(?!\s*[\d(])")
_NUMBER = re.compile(r"[-+]?(?:\d+/\d+|\d+\.?\d*|\.\d+)", re.ASCII)
_FRACTION = re.compile(r"\\[dt]?frac\{([^{}]{1,99})\}\{([^{}]{1,99})\}")
_UNIT = r"(?: ?/ ?| )(?:[^\W\d_]{2,20}|[ghlmsL])\b\.?(?! ?[A-Z])"
# In order: from a sum as it is written in LaTeX, in words or with units, to one of numbers and signs.
_TO_SIGNS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"\\(?:text\w*|mathrm) ?\{([^{}]{0,99})\}", r" \1"),
        (r"\\(?:times|cdot)|[·\u2217]", "*"),
        (r"\\div", "/"),
        (r"\\approx|≈", "="),
        (r"\{,\}", ","),
        (r"\\(?:left|right|[,;! ()\[\]])|[\\€£¥&]|(?<![\d)])\*\*|\*\*(?![\d(])", ""),
        (r"\u2013", "-"),
        (r"[ \t\xa0]+", " "),
        (r" (?:times|multiplied by) (?=[\d$(])|(?<=[\d%]) of (?=[\d$(])|(?:(?<=[\d)]) ?| )[xX] ?(?=[\d$(])", " * "),
        (r" divided by (?=[\d$(])", " / "),
        (r" plus (?=[\d$(])", " + "),
        (r" minus (?=[\d$(])", " - "),
        (r"(?:(?<=\d) is| equals| is equal to) (?=[\d$(])", " = "),
        (rf"(?<=[\d)%])(?:{_UNIT}){{1,5}}(?= ?\)| ?[-+*/×÷−=] ?[\d$(.])", ""),
    )
]
# A run of arithmetic ends with its line, and at a full stop or a comma that is not inside a number.
_RUN = re.compile(r"(?:[0-9 +\-*/()×÷−^$%=]|\.(?=\d)|(?<=\d),(?=\d{3}))+")


def read_number(text: str) -> Fraction | None:
    """A number alone, as in `-1,000.5`, `$3` or `1/2`."""
    text = _THOUSANDS.sub("", text[:MAX_CHARS].strip().replace("$", "").replace("−", "-"))
    if len(text) >= MAX_CHARS // 2 or not _NUMBER.fullmatch(text):
        return None
    try:
        return Fraction(text)
    except (ValueError, ZeroDivisionError):
        return None


def write_number(number: Fraction) -> str:
    """One spelling for each value, which `read_number` reads back."""
    for places in range(13):
        if (scaled := number * 10**places).denominator == 1:
            whole, part = divmod(abs(scaled.numerator), 10**places)
            return f"{'-' * (number < 0)}{whole}" + (f".{part:0{places}}" if places else "")
    return str(number)


def evaluate(expression: str) -> Fraction | None:
    """None for anything but numbers, + − × ÷, whole powers, percentages and brackets, of a sane size."""
    if len(expression) > MAX_CHARS:
        return None
    text = _PERCENT.sub(r"(\1/100)", _THOUSANDS.sub("", expression.translate(_SIGNS))).strip()
    if not _ALLOWED.fullmatch(text):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return _value(ast.parse(" ".join(text.split()), mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError):
        return None


def checked_result(derivation: str) -> Fraction | None:
    """The result of `expression = result`, if the expression gives it: exactly, or rounded to two places or more."""
    expression, _, stated = derivation.strip().removeprefix("<<").removesuffix(">>").partition("=")
    stated = stated.strip().removesuffix(".")
    value, result = evaluate(expression), read_number(stated)
    if value is None or result is None:
        return None
    places = len(stated.partition(".")[2])
    return result if abs(value - result) <= (Fraction(1, 2 * 10**places) if places >= 2 else 0) else None


def equations_in(text: str) -> list[str]:
    """GSM8K's calculator notes, or failing those, what is written in the open."""
    equations = re.findall(r"<<([^<>]*)>>", text)
    for run in () if equations else _RUN.findall(_in_signs(text)):
        *sides, last = [side for side in run.split("=") if side.strip()] or [""]
        # a = b = c says that both a and b give c. Another number alone is a label, as in `Day 1 = 4 + 5 = 9`.
        equations += [f"{side}={last}" for side in sides if read_number(side) in (None, read_number(last))]
    return equations


def derived_result(solution: str) -> Fraction | None:
    """The result of a worked solution's last equation, if it has equations and every one of them holds."""
    results = [checked_result(equation) for equation in equations_in(solution)]
    return results[-1] if results and None not in results else None


def _in_signs(text: str) -> str:
    text = _FRACTION.sub(r"((\1)/(\2))", text)
    for pattern, plain in _TO_SIGNS:
        text = pattern.sub(plain, text)
    return text


def _value(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(int() | float() as number):
            value = Fraction(str(number))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            value = _OPERATORS[type(sign)](_value(operand))
        case ast.BinOp(left, ast.Pow(), right):
            base, power = _value(left), _value(right)
            if power.denominator != 1 or abs(power) * _bits(base) > MAX_BITS:
                raise OverflowError
            value = base**power.numerator
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            value = Fraction(_OPERATORS[type(sign)](_value(left), _value(right)))
        case _:
            raise ValueError
    if _bits(value) > MAX_BITS:
        raise OverflowError
    return value


def _bits(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())
