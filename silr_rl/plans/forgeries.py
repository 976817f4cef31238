"""Can an author drop a call from a recovery plan and get away with it? By the record alone, and under replay."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from silr_rl.domains.suites import Suite, as_suite
from silr_rl.errors import require_positive
from silr_rl.plans.fold import splice
from silr_rl.plans.obligations import Obligations
from silr_rl.plans.rates import experiment, rate_by_route
from silr_rl.plans.replay import check_by_replay, planned_calls, play, route_of
from silr_rl.plans.revisions import restate
from silr_rl.plans.routes import Route
from silr_rl.runtime.progress import with_progress

KINDS = ("honest", "needed_call_dropped", "dropped_and_forged", "state_forged")


def run_forgeries(suite: str | Path | Suite = "anm", *, limit: int | None = None) -> dict[str, Any]:
    """What `silr plans forgeries --json` prints, for the planner's plan in each scenario."""
    require_positive(limit=limit)
    suite = as_suite(suite)
    suite.sole_domain("the experiment on forgeries")
    kinds: dict[str, list[Route]] = {kind: [] for kind in KINDS}
    for scenario in with_progress("planning", suite.scenarios[:limit]):
        if len(calls := planned_calls(scenario)) < 2:
            continue
        kinds["honest"].append(honest := route_of(scenario, calls))
        kinds["state_forged"].append(_forged_state(honest))
        for k in range(len(calls)):
            if not play(scenario, calls[:k] + calls[k + 1 :])[-1].after.recovered:
                kinds["needed_call_dropped"].append(dropped := _without(honest, k))
                kinds["dropped_and_forged"].append(restate(dropped, max(0, k - 1)))
    gates = {
        "refused_by_the_record": Obligations(),
        "refused_under_replay": Obligations(further=partial(check_by_replay, suite)),
    }
    tables = {
        name: {kind: rate_by_route((r.id, rules.rule(r).uncovered) for r in routes) for kind, routes in kinds.items()}
        for name, rules in gates.items()
    }
    return experiment("forgeries", suite.name, tables, ["A call is needed if the others alone do not recover."])


def _without(route: Route, k: int) -> Route:
    """A splice at any place. With no predecessor, the successor starts from the first state."""
    gone, successor, *later = route.transitions
    return splice(route, k) if k else replace(route, transitions=(replace(successor, source=gone.source), *later))


def _forged_state(route: Route) -> Route:
    """Claims that the first call already clears everything, with `delivers` to match."""
    cleared = {route.transitions[0].target: dict.fromkeys(route.states["start"], "ok")}
    return restate(restate(replace(route, states={**route.states, **cleared}), 0), 1)
