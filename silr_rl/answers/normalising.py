"""Two normal forms of a text: ours, which keeps what makes numbers differ, and that of HotpotQA's own script."""

import re
import string
import unicodedata
from functools import cache

_PUNCTUATION = string.punctuation.encode()
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_NUMBER = re.compile(r"((?:(?<![\w.)-])-[$€£¥]?)?(?:(?<![\w.])\.)?\d+(?:[.,:/]\d+)*)")
_GROUPED = re.compile(r"[^\d.]*\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_DASHES = re.compile("[\u2010-\u2013\u2212]")


def normalize(text: str) -> str:
    """Without case, punctuation and articles. A number is a word of its own, with its sign and its point."""
    return " ".join(_ARTICLES.sub(" ", unpunctuated(text)).split())


def hotpotqa_form(text: str) -> str:
    return " ".join(_ARTICLES.sub(" ", _without_marks(text.lower())).split())


def unpunctuated(text: str) -> str:
    if not text.isascii():
        text = _DASHES.sub(
            "-", unicodedata.normalize("NFKC", re.sub("[¼-¾⅐-⅞]", r" \g<0>", text.replace("\u00b4", "'")))
        )
        text = re.sub(r"[^\0-\x7f]", lambda found: _as_ascii_mark(found[0]), text)
    parts = _NUMBER.split(text.casefold())
    parts[::2], parts[1::2] = map(_without_marks, parts[::2]), map(_plain_number, parts[1::2])
    return " ".join(parts)


def _without_marks(text: str) -> str:
    # On bytes, which is several times as fast. In UTF-8 no other character holds an ASCII byte.
    return text.encode(errors="replace").translate(None, _PUNCTUATION).decode()


def _plain_number(text: str) -> str:
    text = text.replace("$", "")
    return text.replace(",", "") if _GROUPED.fullmatch(text) else text


@cache
def _as_ascii_mark(char: str) -> str:
    """Quotes and invisible characters vanish, as an ASCII apostrophe does. Other marks part words."""
    category = unicodedata.category(char)
    if category in ("Pi", "Pf", "Cf") or char in "\u02bb\u02bc\u2032":
        return ""
    return "/" if char == "\u2044" else " " if category.startswith("P") else char
