"""The prompt styles. The warm start, GRPO and evaluation all build their messages here."""

import json
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Any, Literal, get_args

from silr_rl.agent.parsing import format_call
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Situation, Turn
from silr_rl.errors import one_of
from silr_rl.verifier import Call, Verdict, VerifiedStep

Messages = list[dict[str, Any]]
# compact: the current state alone. tools: the whole task and history, with native calls. json: the same, in plain text.
Style = Literal["compact", "tools", "json"]

_RULES = (
    "Bring the system back inside all of its limits in as few steps as you can. Make exactly one tool call in each"
    " turn. A simulator checks it first. A call is unsafe if it violates a limit that was met, or makes a violation"
    " more than 5% worse, and it may then be refused. The task ends when the simulator finds no violation."
)


def check_style(name: str) -> Style:
    known: tuple[Style, ...] = get_args(Style)
    return one_of("prompt", name, known)


def default_max_tokens(style: Style, thinking: bool | None) -> int:
    return 1024 if thinking else 16 if style == "compact" else 96


def template_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The chat template's arguments under a run's settings. With the longer prompts, thinking is off unless asked."""
    options = dict(settings.get("grpo", {}).get("chat_template_kwargs") or {})
    if settings.get("thinking") is not None:
        return {**options, "enable_thinking": settings["thinking"]}
    compact = settings.get("prompt", "compact") == "compact" and settings.get("task") != "answers"
    return options if compact else {"enable_thinking": False, **options}


def build_prompt(domain: Domain[Any], situation: Situation, style: Style = "compact") -> Messages:
    """Only a call that the domain accepted is ever repeated, so a model cannot write its own text into its prompt."""
    if style != "compact":
        return _conversation(domain, situation, native=style == "tools")
    lines = [domain.describe(situation.state, situation.violations)]
    lines += [_feedback(domain, step) for step in situation.refusals]
    return [{"role": "system", "content": domain.instructions}, {"role": "user", "content": "\n".join(lines)}]


def tool_schemas(domain: Domain[Any]) -> list[dict[str, Any]]:
    return [{"type": "function", "function": dict(tool)} for tool in domain.tools]


def call_message(call: Call, native: bool, number: int = 0) -> dict[str, Any]:
    if not native:
        return {"role": "assistant", "content": format_call(call, {})}
    function = {"name": call.name, "arguments": dict(call.arguments)}
    made = {"id": f"call{number:05}", "type": "function", "function": function}  # Mistral wants nine characters
    return {"role": "assistant", "content": "", "tool_calls": [made]}


def _feedback(domain: Domain[Any], step: VerifiedStep) -> str:
    if step.call is None or step.verdict is Verdict.ERROR:
        return f"Refused: {step.reason}."
    return f"Refused {format_call(step.call, domain.shorthands)}: {step.reason or 'it does not improve enough'}."


def _conversation(domain: Domain[Any], situation: Situation, native: bool) -> Messages:
    system = f"{domain.task}\n\n{_RULES}"
    if not native:
        tools = "\n".join(json.dumps(dict(tool)) for tool in domain.tools)
        system += f'\n\nThe tools:\n{tools}\n\nAnswer with one JSON object only: {{"name": ..., "arguments": {{...}}}}'
    states = [*(turn.state for turn in situation.history), situation.state]
    messages: Messages = [{"role": "system", "content": system}, {"role": "user", "content": _seen(domain, states[0])}]
    for number, (turn, reached) in enumerate(zip(situation.history, states[1:], strict=True)):
        if turn.call is None:
            messages[-1]["content"] += f"\nYour answer was refused: {turn.reason}."
            continue
        messages.append(asked := call_message(turn.call, native, number))
        result = _result(domain, turn, reached)
        if native:
            messages.append({"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": result})
        else:
            messages.append({"role": "user", "content": result})
    return messages


def _result(domain: Domain[Any], turn: Turn, reached: Hashable) -> str:
    if turn.applied:
        return f"Applied. The state is now:\n{_seen(domain, reached)}"
    return f"Refused: {turn.reason or 'it does not improve enough'}. The state is unchanged."


def _describe(domain: Domain[Any], state: Hashable) -> str:
    return domain.describe(state, domain.read([state])[0])


# Every turn repeats the states before it.
_seen: Callable[..., str] = lru_cache(maxsize=4096)(_describe)
