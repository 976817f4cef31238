"""Finding the call inside what a model wrote: after its thinking, and within its family's markers or a code fence."""

import re

from silr_rl.verifier import InvalidCall

ONE_CALL = "answer with exactly one call and nothing else"

_THINKING = (
    ("<think>", "</think>"),
    ("<|channel>", "<channel|>"),
    ("[THINK]", "[/THINK]"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>"),
)
_TAGS = (
    ("<tool_call>", "</tool_call>"),  # Qwen, GLM, Hermes
    ("<|tool_call>", "<tool_call|>"),  # Gemma 4
    ("<start_function_call>", "<end_function_call>"),  # FunctionGemma
    ("<|python_tag|>", "<|eom_id|>"),  # Llama 3
    ("<|python_start|>", "<|python_end|>"),  # Llama 4
    ("<|tool_call|>", "<|/tool_call|>"),  # Phi, Granite
    ("<|tool_call_start|>", "<|tool_call_end|>"),  # LFM
    ("<|tool_call_begin|>", "<|tool_call_end|>"),  # Kimi
    ("<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>"),  # DeepSeek 3
    ("<|START_ACTION|>", "<|END_ACTION|>"),  # Command
    ("<TOOLCALL>", "</TOOLCALL>"),  # Nemotron
    ("<function_calls>", "</function_calls>"),  # OLMo
    ("<|content_invoke_tool_json|>", "<|end_message|>"),  # Inkling
    ("to=functions.", "<|call|>"),  # gpt-oss
)
_LANGUAGE = r"(?:[\w+-]*[ \t\r]*\n|(?i:json|python|tool_code|tool_call)\b)?"
# Patterns for how a call opens and closes, the outermost first. A call may also end where the text does.
_MARKERS = (
    *((re.escape(opening), re.escape(closing)) for opening, closing in _TAGS),
    (r"\[TOOL_CALLS\]", r"</s>|(?=\[TOOL_CALLS\])"),  # Mistral
    (f"```{_LANGUAGE}", "```"),
    (f"~~~{_LANGUAGE}", "~~~"),
    ("(?=<function=)", "</function>"),  # Llama, later Qwens
    ("<[^<>/]{0,16}invoke (?=name=)", "</[^<>]{0,16}invoke>"),  # DeepSeek 4, MiniMax, Muse
)
_MARKED = [re.compile(f"(?s){opening}(.*?)(?:{closing}|\\Z)") for opening, closing in _MARKERS]
_ANY_OPENING = re.compile("|".join(opening for opening, _ in _MARKERS))
# DeepSeek 3.0 names the tool outside the fence that holds its arguments.
_FENCED_ARGUMENTS = re.compile(r"function(?:<｜tool▁sep｜>)(\w+)\s*```(?:json)?([^`]*)```")


def unwrap(text: str) -> list[str]:
    """The text of each marked call, or else all of it. Prose may surround marks, but thoughts do not count."""
    for opening, closing in _THINKING:
        text = text.rpartition(closing)[2]  # the chat template may have written the opening
        if opening in text:
            raise InvalidCall("the thinking did not end; think more briefly")
    bodies = [text]
    if _ANY_OPENING.search(text):
        bodies = [_FENCED_ARGUMENTS.sub(r"\1<｜tool▁sep｜>\2", text)]
        for marked in _MARKED:
            bodies = [inner for body in bodies for inner in _inside(marked, body)]
    return [body.strip().strip("`") for body in bodies]


def _inside(marked: re.Pattern[str], text: str) -> list[str]:
    before, *parts = marked.split(text)
    if parts and any(map(_ANY_OPENING.search, parts[1::2])) and not _is_fenced(before, parts[-1]):
        raise InvalidCall(ONE_CALL)
    return parts[::2] or [text]


def _is_fenced(before: str, after: str) -> bool:
    return before.count("```") == 1 and after.strip() == "```"
