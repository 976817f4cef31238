"""A model's worked solutions. The working is free, but a model that marks no answer is made to give one."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from silr_rl.models.journal import Journal, NamedModel, Reply
from silr_rl.models.judging import in_blocks
from silr_rl.models.requests import Field, Request, read_object, with_turns

ANSWER_TOKENS = 20
_CONCLUDE = 'Give the answer alone, in as few words as you can. Reply in JSON: {"answer": "..."}'


def solve(
    model: NamedModel, journal: Journal, requests: Sequence[Request], is_marked: Callable[[str], bool]
) -> list[Reply | None]:
    """An answer that had to be asked for is added after `A:`. None where a reply did not come."""

    def conclusion(request: Request, working: str) -> Request:
        if model.is_local:  # it goes on from the mark, which a server cannot be made to do
            return Request(with_turns(request.messages, f"{working}\nA:"), ANSWER_TOKENS)
        messages, fields = with_turns(request.messages, working, _CONCLUDE), (Field("answer"),)
        return replace(request, messages=messages, max_tokens=ANSWER_TOKENS, fields=fields)

    replies = journal.ask(model, requests, "  solution")
    unmarked = {n: reply for n, reply in enumerate(replies) if reply and not is_marked(reply.text)}
    asked = [conclusion(requests[n], reply.text.strip()) for n, reply in unmarked.items()]
    for (n, working), ending in zip(unmarked.items(), journal.ask(model, asked, "  answer"), strict=True):
        said = ending and (ending.text if model.is_local else read_object(ending.text).get("answer"))
        answer = str(said).strip().partition("\n")[0] if type(said) in (str, int, float) else ""
        replies[n] = ending and Reply(working.text + f"\nA: {answer}" * bool(answer), working.seconds + ending.seconds)
    return replies


def solve_all(
    model: NamedModel, journal: Journal, requests: Sequence[Request], is_marked: Callable[[str], bool]
) -> list[Reply]:
    """For a long job that a missing reply would falsify."""
    blocks = in_blocks(model, [request.messages for request in requests], f"{model.name}, sample")
    return journal.complete(model, [r for block in blocks for r in solve(model, journal, requests[block], is_marked)])
