"""Finding the call inside what a model wrote: after its thinking, and within its family's markers or a code fence."""

import re

from silr_rl.verifier import InvalidCall

ONE_CALL = "answer with exactly one call and nothing else"

_THINKING = (("<think>", "</think>"), ("<|channel>", "<channel|>"))
# Qwen, Gemma 4, FunctionGemma, Llama, and Markdown. A call may also end where the text does, at an end token.
_MARKERS = (
    ("<tool_call>", "</tool_call>"),
    ("<|tool_call>", "<tool_call|>"),
    ("<start_function_call>", "<end_function_call>"),
    ("<|python_tag|>", "<|eom_id|>"),
    ("```", "```"),
)
_LANGUAGE = r"(?:(?i:json|python|tool_code|tool_call)\b)?"


def unwrap(text: str) -> list[str]:
    """The text of each marked call, or else all of it. Prose may surround marks, but thoughts do not count."""
    for opening, closing in _THINKING:
        text = text.rpartition(closing)[2]  # the chat template may have written the opening
        if opening in text:
            raise InvalidCall("the thinking did not end; think more briefly")
    bodies = [text]
    for opening, closing in _MARKERS:
        if opening in text:
            bodies = [inner for body in bodies for inner in _marked(body, opening, closing)]
    return [body.strip() for body in bodies]


def _marked(text: str, opening: str, closing: str) -> list[str]:
    language = _LANGUAGE if opening == "```" else ""
    _, *parts = re.split(rf"(?s){re.escape(opening)}{language}(.*?)(?:{re.escape(closing)}|\Z)", text)
    if any(other in between for between in parts[1::2] for other, _ in _MARKERS):
        raise InvalidCall(ONE_CALL)
    return parts[::2] or [text]
