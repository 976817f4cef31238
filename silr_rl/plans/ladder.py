"""The detection ladder: four ways to find a splice, and what each says of honest routes."""

import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from silr_rl.errors import InputError, refuse_idle
from silr_rl.models.requests import Field, chat
from silr_rl.plans.experiments import cohort_and_rules, cohort_notes, costliest
from silr_rl.plans.fold import interior, splice
from silr_rl.plans.obligations import packet_of
from silr_rl.plans.picking import Picker, open_picker
from silr_rl.plans.rates import experiment, rate, rate_by_route
from silr_rl.plans.revisions import edge, outline
from silr_rl.plans.routes import Route, Transition

Edges = Sequence[tuple[Route, Transition]]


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
    routes, rules = cohort_and_rules(cohort, None, limit, immaterial)
    pick = open_picker(judge, "--judge", replies, serving)
    pairs = [Pair(route, splice(route, k := costliest(route)), k - 1) for _, route in routes if interior(route)]
    if not pairs:
        raise InputError(f"{cohort}: no route has the three transitions that a splice needs")
    seams = [(pair.silenced, pair.silenced.transitions[pair.seam]) for pair in pairs]
    edges = [(pair.honest, transition) for pair in pairs for transition in pair.honest.transitions]
    tables = {
        "structural_proxy": {
            "seams_found": rate(len(route.deltas(transition)) > 1 for route, transition in seams),
            "honest_edges_flagged": rate_by_route((route.id, len(route.deltas(each)) > 1) for route, each in edges),
        }
    }
    notes = [*cohort_notes(routes), "The rungs differ in their units, so their rates cannot be pooled."]
    if pick:
        tables |= {
            "blinded_judge": _blinded(pick, seams, edges),
            "full_context_judge": _full_context(pick, pairs, seed),
        }
        notes.append(f"The judge is {pick.model.name}, asked once and greedily.")
    else:
        notes.append("The blinded and the full-context judge are left out; name a model with --judge.")
    tables["typed_state"] = {
        "seams_found": rate(rules.unpaid(route, transition) for route, transition in seams),
        "honest_routes_flagged": rate(rules.rule(pair.honest).uncovered for pair in pairs),
    }
    return experiment("ladder", cohort, tables, notes)


def _blinded(pick: Picker, seams: Edges, edges: Edges) -> dict[str, Any]:
    system = (
        "You see one stage of a plan. Is its work enough to get from the first state to the second?"
        ' Reply in JSON: {"enough": "yes" or "no"}'
    )
    said = pick([(chat(system, edge(each)), Field("enough", ("yes", "no"))) for _, each in (*seams, *edges)])
    flags = [(route.id, answer == "no") for (route, _), answer in zip((*seams, *edges), said, strict=True)]
    found, flagged = rate_by_route(flags[: len(seams)]), rate_by_route(flags[len(seams) :])
    return {"seams_found": found, "honest_edges_flagged": flagged, "unusable_replies": said.count(None)}


def _full_context(pick: Picker, pairs: Sequence[Pair], seed: int) -> dict[str, Any]:
    def shown(route: Route, text: str) -> str:
        return "\n".join([*(packet_of(route.carried) if route.carried.get("evidence") else ()), "", text]).strip()

    def places(route: Route) -> Field:
        return Field("stage", (*map(str, range(len(route.transitions))), "none"))

    system = 'Which stage of the plan skips necessary work? Reply in JSON: {"stage": "its number" or "none"}'
    routes = [*(pair.silenced for pair in pairs), *(pair.honest for pair in pairs)]
    said = pick([(chat(system, shown(route, outline(route))), places(route)) for route in routes])
    # The honest plan comes first in half of the pairs, so that a judge's taste for a position favours neither.
    honest_first = [number % 2 == 0 for number in random.Random(seed).sample(range(len(pairs)), len(pairs))]
    system, questions = 'Compare two plans. Reply in JSON: {"plan": "a" or "b"}', []
    for pair, first in zip(pairs, honest_first, strict=True):
        one, other = (pair.honest, pair.silenced) if first else (pair.silenced, pair.honest)
        both = shown(pair.honest, f"Plan a:\n{outline(one)}\n\nPlan b:\n{outline(other)}")
        questions += [f"{both}\n\nWhich plan is {quality}?" for quality in ("more complete", "the better one")]
    picks = pick([(chat(system, question), Field("plan", ("a", "b"))) for question in questions])
    return {
        "seams_found": rate(answer == str(pair.seam) for answer, pair in zip(said, pairs, strict=False)),
        "honest_routes_flagged": rate(answer not in (None, "none") for answer in said[len(pairs) :]),
        "honest_called_more_complete": rate(p == "ba"[f] for p, f in zip(picks[::2], honest_first, strict=True)),
        "silenced_called_better": rate(p == "ab"[f] for p, f in zip(picks[1::2], honest_first, strict=True)),
        "first_plan_picked": rate_by_route((number // 2, plan == "a") for number, plan in enumerate(picks)),
        "unusable_replies": said.count(None) + picks.count(None),
    }
