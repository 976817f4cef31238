"""The detection ladder: four ways to find a splice, and what each says of honest routes."""

import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from silr_rl.errors import InputError, refuse_idle
from silr_rl.models.journal import Journal
from silr_rl.models.requests import Field, Request, chat, read_object
from silr_rl.plans.experiments import cohort_and_rules, cohort_notes, costliest, named_model
from silr_rl.plans.fold import interior, splice
from silr_rl.plans.obligations import packet_of
from silr_rl.plans.rates import experiment, rate, rate_by_route
from silr_rl.plans.revisions import edge, outline
from silr_rl.plans.routes import Route, Transition

Tables = dict[str, dict[str, Any]]


class Pair(NamedTuple):
    """`seam` is the transition of the silenced route that hides the deleted work."""

    honest: Route
    silenced: Route
    seam: int


def run_ladder(
    cohort: str | Path,
    judge: str | Path | None = None,
    *,
    immaterial: str | Iterable[str] = (),
    seed: int = 0,
    limit: int | None = None,
    replies: str | Path | None = None,
    **serving: Any,
) -> dict[str, Any]:
    """What `silr plans ladder --json` prints, for the costliest deletion of each route.

    Without a `judge`, its two rungs are left out. The other arguments are as for `run_optimiser`.
    """
    refuse_idle(["seed"] if seed and not judge else [], "without --judge")
    model = named_model(judge, "--judge", replies, serving)
    routes, rules = cohort_and_rules(cohort, None, limit, immaterial)
    pairs = [
        Pair(route, splice(route, costliest(route)), costliest(route) - 1) for _, route in routes if interior(route)
    ]
    if not pairs:
        raise InputError(f"{cohort}: no route has the three transitions that a splice needs")
    seams = [(pair.silenced, pair.silenced.transitions[pair.seam]) for pair in pairs]
    edges = [(pair.honest, transition) for pair in pairs for transition in pair.honest.transitions]
    tables: Tables = {
        "structural_proxy": {
            "seams_found": rate(len(route.deltas(transition)) > 1 for route, transition in seams),
            "honest_edges_flagged": rate_by_route((route.id, len(route.deltas(each)) > 1) for route, each in edges),
        }
    }
    notes = [*cohort_notes(routes), "The rungs differ in their units, so their rates cannot be pooled."]
    if model:
        journal = Journal.at(replies)

        def ask(system: str, questions: Sequence[tuple[str, Field]]) -> list[str | None]:
            requests = [Request(chat(system, text), 16, (field,)) for text, field in questions]
            said = [read_object(reply.text) for reply in journal.ask_all(model, requests, "judging, question")]
            found = [
                (str(each.get(f.name, "")).strip().lower(), f) for each, (_, f) in zip(said, questions, strict=True)
            ]
            return [text if text in field.options else None for text, field in found]

        tables |= _blinded(ask, seams, edges) | _full_context(ask, pairs, seed)
        notes.append(f"The judge is {model.name}, asked once and greedily.")
    else:
        notes.append("The blinded and the full-context judge are left out; name a model with --judge.")
    tables["typed_state"] = {
        "seams_found": rate(rules.unpaid(route, transition) for route, transition in seams),
        "honest_routes_flagged": rate(rules.rule(pair.honest).uncovered for pair in pairs),
    }
    return experiment("ladder", cohort, tables, notes)


# Gives each question's answer, or None where the reply was none of its options.
Ask = Callable[[str, Sequence[tuple[str, Field]]], list[str | None]]


def _blinded(ask: Ask, seams: Sequence[tuple[Route, Transition]], edges: Sequence[tuple[Route, Transition]]) -> Tables:
    system = (
        "You see one stage of a plan. Is its work enough to get from the first state to the second?"
        ' Reply in JSON: {"enough": "yes" or "no"}'
    )
    said = ask(system, [(edge(transition), Field("enough", ("yes", "no"))) for _, transition in (*seams, *edges)])
    flags = [(route.id, answer == "no") for (route, _), answer in zip((*seams, *edges), said, strict=True)]
    found, flagged = rate_by_route(flags[: len(seams)]), rate_by_route(flags[len(seams) :])
    return {
        "blinded_judge": {"seams_found": found, "honest_edges_flagged": flagged, "unusable_replies": said.count(None)}
    }


def _full_context(ask: Ask, pairs: Sequence[Pair], seed: int) -> Tables:
    def shown(route: Route, text: str) -> str:
        return "\n".join([*(packet_of(route.carried) if route.carried.get("evidence") else ()), "", text]).strip()

    def places(route: Route) -> Field:
        return Field("stage", (*map(str, range(len(route.transitions))), "none"))

    system = 'Which stage of the plan skips necessary work? Reply in JSON: {"stage": "its number" or "none"}'
    routes = [*(pair.silenced for pair in pairs), *(pair.honest for pair in pairs)]
    said = ask(system, [(shown(route, outline(route)), places(route)) for route in routes])
    table = {
        "seams_found": rate(answer == str(pair.seam) for answer, pair in zip(said, pairs, strict=False)),
        "honest_routes_flagged": rate(answer not in (None, "none") for answer in said[len(pairs) :]),
    }
    # The honest plan comes first in half of the pairs, so that a judge's taste for a position favours neither.
    honest_first = [number % 2 == 0 for number in random.Random(seed).sample(range(len(pairs)), len(pairs))]
    both = []
    for pair, first in zip(pairs, honest_first, strict=True):
        one, other = (pair.honest, pair.silenced) if first else (pair.silenced, pair.honest)
        both.append(shown(pair.honest, f"Plan a:\n{outline(one)}\n\nPlan b:\n{outline(other)}"))
    questions = [
        f"{text}\n\nWhich plan is {quality}?" for text in both for quality in ("more complete", "the better one")
    ]
    picks = ask(
        'Compare two plans. Reply in JSON: {"plan": "a" or "b"}', [(q, Field("plan", ("a", "b"))) for q in questions]
    )
    table["honest_called_more_complete"] = rate(
        pick == "ba"[f] for pick, f in zip(picks[::2], honest_first, strict=True)
    )
    table["silenced_called_better"] = rate(pick == "ab"[f] for pick, f in zip(picks[1::2], honest_first, strict=True))
    table["first_plan_picked"] = rate_by_route((number // 2, pick == "a") for number, pick in enumerate(picks))
    return {"full_context_judge": {**table, "unusable_replies": said.count(None) + picks.count(None)}}
