"""Between situations and one model's tokens. Training and evaluation share this, so they cannot drift apart."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from silr_rl.domains.briefings import MOVE
from silr_rl.domains.orders.domain import orders_of
from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import Situation, distinct_objects, per_domain
from silr_rl.env.parsing import written_calls
from silr_rl.env.prompts import BRIEFINGS, NATIVE, SHORT_STYLES, Style, call_message, tool_schemas, write_call
from silr_rl.env.rules import Env
from silr_rl.errors import InputError
from silr_rl.models.decoding import Drafts, continuations, drafts_from
from silr_rl.models.local import LocalModel
from silr_rl.models.requests import Messages
from silr_rl.models.tailoring import is_tailored
from silr_rl.runtime.progress import log
from silr_rl.verifier import Call, InvalidCall, join_calls

MAX_DRAFTED_CALLS = 512
# A tool that tries whether a chat template writes calls, and how.
_PROBE = {
    "name": "probe_tool",
    "description": "Sets an amount.",
    "parameters": {"type": "object", "properties": {"amount": {"type": "integer", "description": "How much."}}},
}


class Chat:
    """`style` is the one in use: `tools` becomes `json` if the chat template has no tool calls that we can read."""

    def __init__(self, model: LocalModel, env: Env, style: Style, max_tokens: int, constrained: bool = False) -> None:
        self.model, self.env, self.style, self.max_tokens = model, env, style, max_tokens
        if style != "readings" and is_tailored(model.tokenizer):
            raise InputError(f"this model has tokens for the `readings` prompt only, and cannot read `{style}`")
        if constrained and (env.rules.joint or model.options.get("enable_thinking")):
            raise InputError("a model that is constrained to the listed calls can neither think first nor join calls")
        self.constrained, self._spelled = constrained, dict[Hashable, list[int]]()
        self._legal: dict[Hashable, Drafts] = {}
        if style in NATIVE and not self._has_native_calls():
            kind = "joint" if env.rules.joint else "tool"
            self.style = NATIVE[style]
            log.warning(
                "This model's chat template has no %s calls, so the `%s` prompt is used instead.", kind, self.style
            )

    def render(self, situation: Situation) -> str:
        return self.model.render(self.env.prompt(situation, self.style), **self._tools(situation.domain))

    def encode(self, situations: Sequence[Situation]) -> list[list[int]]:
        distinct, places = distinct_objects(situations)  # a group asks many times about one
        tokens = per_domain([here.domain for here in distinct], distinct, self._encode)
        return [tokens[place] for place in places]

    def _encode(self, domain: Domain[Any], situations: Sequence[Situation]) -> list[list[int]]:
        advice = "allow fewer steps or a shorter answer, or use the `compact` prompt"
        prompts = self.env.prompts(situations, self.style)
        return self.model.encode(prompts, self.max_tokens, advice, **self._tools(domain))

    def _tools(self, domain: Domain[Any]) -> dict[str, Any]:
        """As options for the chat template."""
        return {"tools": tool_schemas(domain, self.style)} if self.style in NATIVE else {}

    def decode(self, completions: Sequence[Sequence[int]]) -> list[str]:
        tokenizer, ends = self.model.tokenizer, self.model.end_tokens
        if self.style in SHORT_STYLES:
            return list(tokenizer.batch_decode(completions, skip_special_tokens=True))
        # Some models mark calls and thoughts with special tokens, so only the end token goes.
        return [tokenizer.decode([token for token in tokens if token not in ends]) for tokens in completions]

    def answer(self, call: Call, domain: Domain[Any], forbidden: Sequence[str] = ()) -> list[int]:
        """The tokens with which this model should make a call."""
        tools, text = self._tools(domain), write_call(call, domain, self.style, forbidden)
        tokens = self.model.tokens(self._native_text(call, tools) if tools else text)
        if self.style == "readings" and self.model.tokenizer.unk_token_id in tokens:
            raise InputError(f"the model has no tokens for {text}; it was made for other calls")
        ends = [place for place, token in enumerate(tokens) if token in self.model.end_tokens]
        return tokens[: ends[0] + 1] if ends else [*tokens, self.model.end_tokens[0]]

    def offered(self, here: Situation) -> Mapping[str, Sequence[Call]]:
        """The calls that the model may be taught or held to, by actuator."""
        return (
            {MOVE: here.domain.briefing(here.state).moves} if self.style in BRIEFINGS else here.domain.calls(here.state)
        )

    def listed_answers(self, here: Situation) -> list[list[int]]:
        """A briefing's moves, but for those of devices under an order, which each answer names first.

        Shunning a device that a note names costs little reward. Without these, GRPO learns to shun every one.
        """
        briefing = here.domain.briefing(here.state)
        bound = [form.target for form in here.state.forms] if orders_of(here.state) else []
        forbidden = briefing.letters_of(bound)
        allowed = [call for call in briefing.moves if call.arguments["lever"] not in forbidden]
        return [self.answer(call, here.domain, forbidden) for call in allowed]

    def legal(self, situations: Sequence[Situation]) -> list[Drafts]:
        """For `Sampling.legal`."""
        if not self.constrained:
            return []
        distinct, places = distinct_objects(situations)
        listed = [self._listed_calls(here) for here in distinct]
        return [listed[place] for place in places]

    def _listed_calls(self, here: Situation) -> Drafts:
        domain, listed = here.domain, self.offered(here)
        # A place in an actuator's list means the same call in every state.
        if (key := (domain, *((actuator, len(calls)) for actuator, calls in listed.items()))) not in self._legal:
            offered = [call for calls in listed.values() for call in calls] or [domain.hold(here.state)]
            calls = {(domain, repr(call)): call for call in offered}
            self._spelled |= {
                name: self.answer(call, domain) for name, call in calls.items() if name not in self._spelled
            }
            if (longest := max(len(self._spelled[name]) for name in calls)) > self.max_tokens:
                raise InputError(f"a listed call takes {longest} tokens, and an answer may have {self.max_tokens}")
            self._legal[key] = continuations(self._spelled[name] for name in calls)
        return self._legal[key]

    def drafts(self, situations: Sequence[Situation]) -> Drafts:
        """The syntax that listed calls have in common, from the first of the situations on each network."""
        firsts = {here.domain: here for here in reversed(situations)}.values()
        calls = [(call, here.domain) for here in firsts for listed in self.offered(here).values() for call in listed]
        return drafts_from(self.answer(*drafted) for drafted in calls[:: len(calls) // MAX_DRAFTED_CALLS + 1])

    def _native_text(self, call: Call, tools: Mapping[str, Any]) -> str:
        """What the template writes for the call, from where the model would take over."""
        asked: Messages = [{"role": "user", "content": "?"}]
        prompt = self.model.render(asked, **tools)
        whole = self.model.render([*asked, call_message(call, native=True)], to_answer=False, **tools)
        if whole.startswith(prompt):
            return whole.removeprefix(prompt)
        # A template may open or close a thinking block in the prompt, and leave it out of a finished turn.
        return whole[next(place for place, (a, b) in enumerate(zip(prompt, whole, strict=False)) if a != b) :]

    def _has_native_calls(self) -> bool:
        name, joint = str(_PROBE["name"]), self.env.rules.joint
        calls = [Call(name, {"amount": 1})] * (1 + joint)
        tools: dict[str, Any] = {"tools": [{"type": "function", "function": _PROBE}]}
        try:
            listed = name in self.model.render([{"role": "user", "content": "?"}], **tools)
            text = self._native_text(join_calls(calls), tools)
        except Exception:  # a template may raise anything on a message that it does not know
            return False
        for token in self.model.end_tokens:
            text = text.partition(self.model.tokenizer.decode([token]))[0]
        try:
            read = [(call.name, str(call.arguments.get("amount"))) for call in written_calls(text, {}, joint)]
        except InvalidCall:
            return False
        return listed and read == [(name, "1")] * len(calls)
