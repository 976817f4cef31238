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
_LANGUAGE = re.compile(r"(?:json|python|tool_code|tool_call)\b", re.IGNORECASE)


def unwrap(text: str) -> str:
    """The one call's own text. Prose may surround a marked call, but a call that is only thought of does not count."""
    for opening, closing in _THINKING:
        text = text.rpartition(closing)[2]  # the chat template may have written the opening
        if opening in text:
            raise InvalidCall("the thinking did not end; think more briefly")
    for opening, closing in _MARKERS:
        if opening in text:
            inside, _, rest = text.partition(opening)[2].partition(closing)
            if any(other in rest for other, _ in _MARKERS):
                raise InvalidCall(ONE_CALL)
            language = _LANGUAGE.match(inside) if opening == "```" else None
            text = inside[language.end() :] if language else inside
    return text.strip()
