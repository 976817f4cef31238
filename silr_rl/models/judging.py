"""A model as a judge. It reasons freely before it sees any option, and only its conclusion has a fixed form.

Models favour a place in a list, so the options are shown in several orders. A local model gives each option's
probability, and an endpoint one vote an order. All orders follow the same reasoning, which is encoded once.
"""

import json
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from silr_rl.errors import refuse_idle
from silr_rl.models.journal import Journal, NamedModel, Reply
from silr_rl.models.requests import Field, Messages, Request, chat, read_object, with_turns
from silr_rl.models.sources import Serving
from silr_rl.runtime.progress import Progress

MAX_ORDERS = 4
CONCLUSION_TOKENS = 64
SHORT_REASONING_TOKENS = 64
_THINK = "Think it through in two short sentences."
# These fit in one batch of a local model, which is all that it still has encoded when it is asked to conclude.
LOCAL_BLOCK_CHARS = 9_000


class Choice(NamedTuple):
    """`reasoning` asks the model to think the matter through, and `question` to choose."""

    reasoning: Request
    question: str
    options: Sequence[str]


class Pick(NamedTuple):
    """`shares` are the options' mean probabilities, or their shares of the orders, in an order drawn at random.

    `changed` is whether the judge's favourite depended on the order; None if it named one in fewer than two.
    """

    shares: dict[str, float]
    changed: bool | None
    reasoning: str
    seconds: float

    @property
    def leaders(self) -> list[str]:
        """Several if they tie, and none if no reply was an option."""
        most = max(self.shares.values())
        return [option for option, share in self.shares.items() if share and math.isclose(share, most)]


def in_blocks(model: NamedModel, prompts: Sequence[Messages], label: str) -> Iterator[slice]:
    """The parts of a long job that `choose` should be given, one after another."""
    progress, first, chars = Progress(label, len(prompts)), 0, 0
    for end, messages in enumerate(prompts, 1):
        chars += len(messages[-1]["content"]) if end == 1 or messages != prompts[end - 2] else 0
        if (
            end == len(prompts)
            or end - first == model.block_size
            or (model.is_local and chars > LOCAL_BLOCK_CHARS and prompts[end] != messages)
        ):
            yield slice(first, end)
            progress.update(end)
            first, chars = end, 0


def choose(model: NamedModel, journal: Journal, choices: Sequence[Choice], seed: int = 0) -> list[Pick | None]:
    """None where a reply did not come; the journal has the reason."""
    thoughts = journal.ask(model, [choice.reasoning for choice in choices], "  reasoning")
    orders = [_orders(choice, seed) if thought else [] for choice, thought in zip(choices, thoughts, strict=True)]
    requests = [
        _conclusion(choice, thought.text, order)
        for choice, thought, shown in zip(choices, thoughts, orders, strict=True)
        for order in shown
        if thought
    ]
    replies, picks = iter(journal.ask(model, requests, "  order")), list[Pick | None]()
    for thought, shown in zip(thoughts, orders, strict=True):
        given = [reply for reply in islice(replies, len(shown)) if reply]
        picks.append(_pick(thought, given, shown, model.is_local) if thought and len(given) == len(shown) else None)
    return picks


@dataclass(frozen=True)
class Picker:
    """Asks any number of questions, after a short reasoning each. `seed` shuffles the options."""

    model: NamedModel
    journal: Journal
    seed: int

    def __call__(self, system: str, questions: Sequence[tuple[str, str, Sequence[str]]]) -> list[Pick]:
        """Each question comes after what the model is shown, and before its options."""
        choices = [
            Choice(Request(chat(system, f"{shown}\n\n{asked} {_THINK}"), SHORT_REASONING_TOKENS), asked, options)
            for shown, asked, options in questions
        ]
        blocks = in_blocks(self.model, [choice.reasoning.messages for choice in choices], "question")
        picks = [pick for block in blocks for pick in choose(self.model, self.journal, choices[block], self.seed)]
        return self.journal.complete(self.model, picks)


def open_picker(
    spec: str | Path | None, flag: str, replies: str | Path | None, serving: Mapping[str, Any], seed: int = 0
) -> Picker | None:
    served = Serving(**serving).check([spec])
    refuse_idle(["replies"] if replies and not spec else [], f"without {flag}")
    return Picker(NamedModel(spec, served), Journal.at(replies), seed) if spec else None


def _orders(choice: Choice, seed: int) -> list[list[str]]:
    """Rotations of a shuffle, so that each of a few options takes every place. The order given plays no part."""
    options, count = sorted(choice.options), min(MAX_ORDERS, len(choice.options))
    random.Random(json.dumps([seed, choice.reasoning.messages, options])).shuffle(options)
    return [options[turn:] + options[:turn] for turn in (n * len(options) // count for n in range(count))]


def _conclusion(choice: Choice, reasoning: str, order: Sequence[str]) -> Request:
    """The list comes last, since the orders share all that is before it."""
    listed = json.dumps(order, ensure_ascii=False)
    asked = f'{choice.question} Reply in JSON: {{"choice": "..."}}\nThe options, in no order: {listed}'
    messages = with_turns(choice.reasoning.messages, reasoning, asked)
    return Request(messages, CONCLUSION_TOKENS, (Field("choice", tuple(order)),))


def _pick(thought: Reply, replies: Sequence[Reply], orders: Sequence[Sequence[str]], is_local: bool) -> Pick:
    shares, favourites = dict.fromkeys(orders[0], 0.0), []
    for order, said in zip(orders, (read_object(reply.text) for reply in replies), strict=True):
        chances = dict(zip(order, said["chances"], strict=True)) if is_local else _vote(said.get("choice"), order)
        for option, chance in chances.items():
            shares[option] += chance / len(orders)
        favourites += [max(chances, key=chances.__getitem__)] if chances else []
    changed = len(set(favourites)) > 1 if len(favourites) > 1 else None
    return Pick(shares, changed, thought.text, round(sum(reply.seconds for reply in (thought, *replies)), 4))


def _vote(said: object, options: Sequence[str]) -> dict[str, float]:
    """A server that ignores the schema may give a number for its text, or another letter case."""
    text = str(said).strip() if type(said) in (str, int, float) else None
    alike = [option for option in options if text is not None and option.casefold() == text.casefold()]
    return {text if text in alike else alike[0]: 1.0} if alike else {}
