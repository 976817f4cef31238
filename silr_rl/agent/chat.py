"""Between situations and one model's tokens. Training and evaluation share this, so they cannot drift apart."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from silr_rl.agent.parsing import format_call, parse_call
from silr_rl.agent.prompts import Messages, Style, build_prompt, call_message, tool_schemas
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Situation
from silr_rl.models.drafts import Drafts, drafts_from
from silr_rl.models.loading import context_length, encode_with_room, end_token_ids
from silr_rl.progress import log
from silr_rl.verifier import Call, InvalidCall

MAX_DRAFTED_CALLS = 512


class Chat:
    """`style` is the one in use: `tools` becomes `json` if the chat template has no tool calls that we can read."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        domain: Domain[Any],
        style: Style,
        max_tokens: int,
        template_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._tokenizer, self.options = tokenizer, dict(template_options or {})
        self.max_tokens, self.end_tokens = max_tokens, end_token_ids(model, tokenizer)
        self.context = context_length(model)
        self.style = style
        if style == "tools":
            self.options["tools"] = tool_schemas(domain)
            if not self._has_native_calls(domain):
                log.warning("This model's chat template has no tool calls, so the `json` prompt is used instead.")
                self.style = "json"
                del self.options["tools"]

    def messages(self, domain: Domain[Any], situation: Situation) -> Messages:
        return build_prompt(domain, situation, self.style)

    def render(self, messages: Messages, *, to_answer: bool = True) -> str:
        options = {"tokenize": False, "add_generation_prompt": to_answer, **self.options}
        return str(self._tokenizer.apply_chat_template(messages, **options))

    def encode(self, prompts: Sequence[Messages]) -> list[list[int]]:
        advice = "allow fewer steps or a shorter answer, or use the `compact` prompt"
        return encode_with_room(self.context, self._tokenizer, self.max_tokens, self.options, prompts, advice)

    def decode(self, completions: Sequence[Sequence[int]]) -> list[str]:
        if self.style == "compact":
            return list(self._tokenizer.batch_decode(completions, skip_special_tokens=True))
        # Some models mark calls and thoughts with special tokens, so only the end token goes.
        return [self._tokenizer.decode([t for t in tokens if t not in self.end_tokens]) for tokens in completions]

    def answer(self, domain: Domain[Any], call: Call) -> list[int]:
        """The tokens with which this model should make a call."""
        shorthands = domain.shorthands if self.style == "compact" else {}
        text = self._native_text(call) if self.style == "tools" else format_call(call, shorthands)
        tokens: list[int] = self._tokenizer.encode(text, add_special_tokens=False)
        ends = [place for place, token in enumerate(tokens) if token in self.end_tokens]
        return tokens[: ends[0] + 1] if ends else [*tokens, self.end_tokens[0]]

    def drafts(self, domain: Domain[Any], state: Hashable) -> Drafts:
        """The syntax that a state's listed calls have in common."""
        calls = [call for listed in domain.calls(state).values() for call in listed]
        return drafts_from(self.answer(domain, call) for call in calls[:: len(calls) // MAX_DRAFTED_CALLS + 1])

    def _native_text(self, call: Call) -> str:
        """What the template writes for the call, from where the model would take over."""
        asked: Messages = [{"role": "user", "content": "?"}]
        prompt, whole = self.render(asked), self.render([*asked, call_message(call, native=True)], to_answer=False)
        if whole.startswith(prompt):
            return whole.removeprefix(prompt)
        # A template may open or close a thinking block in the prompt, and leave it out of a finished turn.
        return whole[next(place for place, (a, b) in enumerate(zip(prompt, whole, strict=False)) if a != b) :]

    def _has_native_calls(self, domain: Domain[Any]) -> bool:
        name = domain.tools[0]["name"]
        probe = Call(name, {"amount": 1})
        try:
            listed = name in self.render([{"role": "user", "content": "?"}])
            text = self._native_text(probe)
        except Exception:  # a template may raise anything on a message that it does not know
            return False
        for token in self.end_tokens:
            text = text.partition(self._tokenizer.decode([token]))[0]
        try:
            return listed and parse_call(text, domain.shorthands) == probe
        except InvalidCall:
            return False
