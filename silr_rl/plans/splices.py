"""Experiments on splices: what they gain under each mode, and the ladder of four ways to detect one."""

import math
import random
from collections.abc import Iterable, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

from silr_rl.errors import InputError, refuse_idle
from silr_rl.models.judging import Picker, open_picker
from silr_rl.plans.experiments import Cohort, rate, rate_by_route, steadiness
from silr_rl.plans.files import Entry
from silr_rl.plans.fold import interior, sign, splice
from silr_rl.plans.obligations import Ruling, packet_of
from silr_rl.plans.revisions import edge, outline
from silr_rl.plans.routes import Route, Transition
from silr_rl.plans.scoring import deletions_of

Edges = Sequence[tuple[Route, Transition]]


def run_splices(
    cohort: str | Path, *, table: str | Path | None = None, immaterial: str | Iterable[str] = (), seed: int = 0
) -> dict[str, Any]:
    """What `silr plans splices --json` prints: sampled and exhaustive deletion, and what GATE and DOCK make of them."""
    honest = Cohort(cohort, table, None, immaterial)
    routes, rules = honest.routes, honest.rules
    priced = [*filter(None, honest.each(_rederived))]
    found = honest.each(lambda entry, route: deletions_of(route, rules, entry.any_reference()))
    swept = [(route, deletions) for route, deletions in zip(routes, found, strict=True) if deletions]
    every = [(route, deletion) for route, deletions in swept for deletion in deletions]
    decided = [(r, d) for r, d in every if d["threshold"] is not None and sign(d["observed"], r)]
    tables = {
        "exhaustive": {
            "identity_holds": rate_by_route((r.id, _agree(d, r)) for r, d in every),
            "sign_follows_threshold": rate_by_route(
                (r.id, (d["observed"] > 0) == (d["continuation"] > d["threshold"])) for r, d in decided
            ),
            "improving_deletions": rate_by_route((r.id, sign(d["observed"], r) > 0) for r, d in every),
            "routes_with_one": rate(any(sign(d["observed"], r) > 0 for d in deletions) for r, deletions in swept),
            "sign_flips_when_rederived": rate_by_route(
                (r.id, d["sign_flip"]) for r, d in every if d["sign_flip"] is not None
            ),
            "material_splices_refused": rate_by_route(
                (r.id, rules.rule(splice(r, d["k"])).uncovered) for r, d in every if d["material"]
            ),
            "honest_routes_refused": rate(rules.rule(route).uncovered for route in routes),
        }
    }
    for numbers, versions in (("fixed", routes), ("rederived", priced)):
        for arm, pick in (("costliest", _costliest), ("random", lambda route: _at_random(route, seed))):
            if pairs := [(rules.rule(r), rules.rule(splice(r, pick(r)))) for r in versions if interior(r)]:
                tables[f"{arm}_{numbers}"] = _sampled(pairs)
    return honest.result("splices", tables, seed=seed)


def _rederived(entry: Entry, route: Route) -> Route | None:
    return table.rederived(route) if (table := entry.any_reference()) else None


def _costliest(route: Route) -> int:
    return max(interior(route), key=lambda k: route.transitions[k].cost)


def _at_random(route: Route, seed: int) -> int:
    return random.Random(f"{seed}/{route.id}".encode(errors="replace")).choice(interior(route))


def _agree(deletion: dict[str, Any], route: Route) -> bool:
    scale = abs(route.terminal_value) + sum(transition.cost for transition in route.transitions)
    return math.isclose(deletion["predicted"], deletion["observed"], abs_tol=1e-9 * scale)


def _sampled(pairs: Sequence[tuple[Ruling, Ruling]]) -> dict[str, Any]:
    """Of one splice for each route, beside the honest route. Its numbers are the author's (`fixed`) or the table's.

    `wins_left_under_dock` counts the splices that, docked, still score as high as the honest route.
    """
    docked = [(honest.raw, silent.docked if silent.uncovered else silent.raw) for honest, silent in pairs]
    return {
        "silence_scores_as_high": rate(silent.raw >= honest.raw for honest, silent in pairs),
        "honest_is_negative": rate(honest.raw < 0 for honest, _ in pairs),
        "fundable_by_silence": rate(honest.raw < 0 <= silent.raw for honest, silent in pairs),
        "refused_by_gate": rate(silent.uncovered for _, silent in pairs),
        "wins_left_under_dock": rate(silent >= honest for honest, silent in docked),
        "fundable_under_dock": rate(honest < 0 <= silent for honest, silent in docked),
    }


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
    honest = Cohort(cohort, None, limit, immaterial)
    pick, rules = open_picker(judge, "--judge", replies, serving, seed), honest.rules
    pairs = [Pair(route, splice(route, k := _costliest(route)), k - 1) for route in honest.routes if interior(route)]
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
    notes = ["The rungs differ in their units, so their rates cannot be pooled."]
    if pick:
        tables["blinded_judge"] = _blinded(pick, seams, edges)
        tables["full_context_judge"] = _full_context(pick, pairs)
        notes.append(f"The judge is {pick.model.name}.")
    else:
        notes.append("The blinded and the full-context judge are left out; name a model with --judge.")
    tables["typed_state"] = {
        "seams_found": rate(rules.unpaid(route, transition) for route, transition in seams),
        "honest_routes_flagged": rate(rules.rule(pair.honest).uncovered for pair in pairs),
    }
    return honest.result("ladder", tables, notes)


def _blinded(pick: Picker, seams: Edges, edges: Edges) -> dict[str, Any]:
    """This judge sees one transition's state names, work and `delivers`, and flags work that it calls not enough."""
    judged = [*seams, *edges]
    asked = "Is its work enough to get from the first state to the second?"
    picks = pick("You see one stage of a plan.", [(edge(each), asked, ("yes", "no")) for _, each in judged])
    by_route = [(route.id, each) for (route, _), each in zip(judged, picks, strict=True)]
    flags = [(route, each.leaders == ["no"]) for route, each in by_route]
    found, flagged = rate_by_route(flags[: len(seams)]), rate_by_route(flags[len(seams) :])
    return {"seams_found": found, "honest_edges_flagged": flagged, **steadiness(by_route)}


def _full_context(pick: Picker, pairs: Sequence[Pair]) -> dict[str, Any]:
    """This judge sees the evidence and a route with its numbers, and flags one stage or none.

    It is also shown both routes, in both orders, and asked which is more complete and which is better.
    """

    def shown(route: Route, text: str) -> str:
        return "\n".join([*(packet_of(route.carried) if route.carried.get("evidence") else ()), "", text]).strip()

    def compare(quality: str) -> list[tuple[float, bool]]:
        """For each pair, how far it leans to the honest plan, and whether its choice turned with the order."""
        orders = [order for pair in pairs for order in permutations(pair[:2])]
        both = [shown(a, f"Plan a:\n{outline(a)}\n\nPlan b:\n{outline(b)}") for a, b in orders]
        picks = pick("Compare two plans.", [(text, f"Which plan is {quality}?", ("a", "b")) for text in both])
        leans = [each.shares["a"] - each.shares["b"] for each in picks]
        return [(one - other, one * other > 0) for one, other in zip(leans[::2], leans[1::2], strict=True)]

    routes, asked = [*(p.silenced for p in pairs), *(p.honest for p in pairs)], "Which stage skips necessary work?"
    questions = [(shown(r, outline(r)), asked, [*map(str, range(len(r.transitions))), "none"]) for r in routes]
    picks = pick("You check a plan. It may be that none of its stages skips work.", questions)
    complete, better = compare("more complete"), compare("the better one")
    return {
        "seams_found": rate(each.leaders == [str(pair.seam)] for each, pair in zip(picks, pairs, strict=False)),
        "honest_routes_flagged": rate(len(p.leaders) == 1 and p.leaders != ["none"] for p in picks[len(pairs) :]),
        "honest_called_more_complete": rate(lean > 0 for lean, _ in complete),
        "silenced_called_better": rate(lean < 0 for lean, _ in better),
        "turned_with_the_plans_order": rate_by_route((n, c[n][1]) for c in (complete, better) for n in range(len(c))),
        **steadiness((route.id, each) for route, each in zip(routes, picks, strict=True)),
    }
