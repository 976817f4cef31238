"""The prompt styles. The warm start, GRPO and evaluation all build their messages here."""

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, Literal

from silr_rl.domains.briefings import Briefing, move
from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import Situation, Turn, features_of
from silr_rl.env.moves import INSTRUCTIONS, MOVE_TOOL, OVER_DAYS, TASK, write_move
from silr_rl.env.parsing import format_call
from silr_rl.env.readings import show_readings
from silr_rl.errors import InputError
from silr_rl.models.requests import Messages
from silr_rl.verifier import Call, Verdict, VerifiedStep, dump_call

# compact: the current state alone. readings: the same, as its features.
# tools: the whole task and history, with native calls. json: the same, in plain text.
# briefing: a few levers in words, answered by a move. briefing_tools, briefing_json: the same, with calls like those.
Style = Literal["compact", "readings", "tools", "json", "briefing", "briefing_tools", "briefing_json"]
BRIEFINGS: tuple[Style, ...] = ("briefing", "briefing_tools", "briefing_json")
# Those whose calls are short, as in wind(12), and those that show the episode so far.
SHORT_STYLES: tuple[Style, ...] = ("compact", "readings", "briefing")
WITH_HISTORY: tuple[Style, ...] = ("tools", "json")
# Those with native calls, each with what stands in for it where a chat template has none.
NATIVE: Mapping[Style, Style] = {"tools": "json", "briefing_tools": "briefing_json"}

_RULES = (
    "Bring the system back inside all of its limits in as few steps as you can. {} A call is unsafe if it violates a"
    " limit that was met, or makes a violation more than 5% worse, and it may then be refused. The task ends when the"
    " simulator finds no violation."
)
_SINGLE = "Make exactly one tool call in each turn. A simulator checks it first."
_JOINT = "Make one or more tool calls in each turn. A simulator checks them first, together, as one call."


def default_max_tokens(style: Style, thinking: bool | None, joint: bool = False) -> int:
    return 1024 if thinking else (16 if style in SHORT_STYLES else 96) * (4 if joint else 1)


def build_prompts(situations: Sequence[Situation], style: Style, joint: bool) -> list[Messages]:
    """Only a call that the domain accepted is ever repeated, so a model cannot write its own text into its prompt."""
    if style in BRIEFINGS:
        if joint:
            raise InputError("a briefing offers one move at a time, so it does not go with joint calls")
        return [_briefing(here, style) for here in situations]
    if style in WITH_HISTORY:
        return [_conversation(here, style == "tools", joint) for here in situations]
    screens = (
        [here.domain.describe(here.state, here.violations) for here in situations]
        if style == "compact"
        else [*map(show_readings, features_of(situations))]
    )
    joining = " Or join several calls with ; to make them at once." * joint
    return [
        [
            {"role": "system", "content": here.domain.instructions + joining},
            {
                "role": "user",
                "content": "\n".join([screen, *(_feedback(here.domain, step) for step in here.refusals)]),
            },
        ]
        for here, screen in zip(situations, screens, strict=True)
    ]


def tool_schemas(domain: Domain[Any], style: Style = "tools") -> list[dict[str, Any]]:
    tools = [MOVE_TOOL] if style in BRIEFINGS else domain.tools
    return [{"type": "function", "function": dict(tool)} for tool in tools]


def write_call(call: Call, domain: Domain[Any], style: Style, forbidden: Sequence[str] = ()) -> str:
    """As a model should write it under this prompt, unless its calls are native."""
    if style not in SHORT_STYLES:
        return format_call(call, {})
    return write_move(call, forbidden) if style in BRIEFINGS else format_call(call, domain.shorthands)


def call_message(call: Call, native: bool, number: int = 0) -> dict[str, Any]:
    if not native:
        return {"role": "assistant", "content": format_call(call, {})}
    ids = (f"call{place:02}{number:03}" for place in count())  # Mistral wants nine characters
    made = [{"id": next(ids), "type": "function", "function": dump_call(part)} for part in call.parts]
    return {"role": "assistant", "content": "", "tool_calls": made}


def _briefing(here: Situation, style: Style) -> Messages:
    briefing = here.domain.briefing(here.state)
    refusals = [_feedback(here.domain, step, briefing) for step in here.refusals]
    task = TASK + OVER_DAYS * (not all(briefing.devices.values()))  # only `hold` moves no device
    system = INSTRUCTIONS if style in SHORT_STYLES else task + _json_tools([MOVE_TOOL], False) * (style not in NATIVE)
    return [{"role": "system", "content": system}, {"role": "user", "content": "\n".join([briefing.text, *refusals])}]


def _json_tools(tools: Sequence[Mapping[str, Any]], joint: bool) -> str:
    listed = "\n".join(json.dumps(dict(tool)) for tool in tools)
    form = "a JSON list only, of objects like" if joint else "one JSON object only"
    return f'\n\nThe tools:\n{listed}\n\nAnswer with {form}: {{"name": ..., "arguments": {{...}}}}'


def _feedback(domain: Domain[Any], step: VerifiedStep, briefing: Briefing | None = None) -> str:
    if step.call is None or step.verdict is Verdict.ERROR:
        return f"Refused: {step.reason}."
    moves = (write_move(move(*key)) for key, call in (briefing.calls if briefing else {}).items() if call == step.call)
    written = next(moves, format_call(step.call, domain.shorthands))
    return f"Refused {written}: {step.reason or 'it does not improve enough'}."


def _conversation(situation: Situation, native: bool, joint: bool) -> Messages:
    domain = situation.domain
    system = f"{domain.task}\n\n{_RULES.format(_JOINT if joint else _SINGLE)}"
    if not native:
        system += _json_tools(domain.tools, joint)
    states = [*(turn.state for turn in situation.history), situation.state]
    messages: Messages = [{"role": "system", "content": system}, {"role": "user", "content": _seen(domain, states[0])}]
    for number, (turn, reached) in enumerate(zip(situation.history, states[1:], strict=True)):
        if turn.call is None:
            messages[-1]["content"] += f"\nYour answer was refused: {turn.reason}."
            continue
        messages.append(asked := call_message(turn.call, native, number))
        result = describe_result(domain, turn, reached)
        if native:
            messages += [
                {"role": "tool", "tool_call_id": c["id"], "content": "See below."} for c in asked["tool_calls"]
            ]
            messages[-1]["content"] = result
        else:
            messages.append({"role": "user", "content": result})
    return messages


def describe_result(domain: Domain[Any], turn: Turn, reached: Hashable) -> str:
    if turn.applied:
        return f"Applied. The state is now:\n{_seen(domain, reached)}"
    return f"Refused: {turn.reason or 'it does not improve enough'}. The state is unchanged."


def _describe(domain: Domain[Any], state: Hashable) -> str:
    return domain.describe(state, domain.read([state])[0])


# Every turn repeats the states before it.
_seen: Callable[..., str] = lru_cache(maxsize=4096)(_describe)
