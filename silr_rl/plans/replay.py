"""Recovery plans as routes, and attempts to forge them. Their states come from the simulator, and not an author."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from silr_rl.domains.suites import Scenario, Suite, as_suite, begin
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import Env, Rules
from silr_rl.errors import InputError, brief, listing, refuse_idle, require_positive
from silr_rl.plans.experiments import experiment, rate_by_route
from silr_rl.plans.fold import splice
from silr_rl.plans.obligations import Obligations, Uncovered, undischarged
from silr_rl.plans.revisions import restate
from silr_rl.plans.routes import Route, Transition, differences
from silr_rl.rewards.arms import RECOVERY_BONUS, STEP_COST
from silr_rl.runtime.progress import with_progress
from silr_rl.search.planner import find_recovery
from silr_rl.store.records import FORMAT
from silr_rl.store.writing import json_lines, require_new_file, write_text
from silr_rl.verifier import Gate, VerifiedStep

# Each needed call is dropped in turn, without and with `delivers` forged to match. The last kind is `_forged_state`.
KINDS = ("honest", "needed_call_dropped", "dropped_and_forged", "state_forged")


def replay_plans(
    suite: str | Path | Suite,
    out: str | Path,
    *,
    scenario: str | None = None,
    calls: Iterable[str] = (),
    limit: int | None = None,
) -> dict[str, Any]:
    """Write routes to the new file `out`: that of these calls in one scenario, or else the planner's for each."""
    require_positive(limit=limit)
    refuse_idle(["limit"] if limit and scenario is not None else [], "beside --scenario")
    require_new_file(out := Path(out).expanduser())
    suite, texts = as_suite(suite), [calls] if isinstance(calls, str) else list(calls)
    if texts and scenario is None:
        raise InputError("name the scenario that the calls are for")
    chosen = suite.first(limit) if scenario is None else [suite.find(scenario)]
    routes = [route_of(each, made) for each in chosen if (made := texts or planned_calls(each))]
    if not routes:
        raise InputError(f"{suite.name}: the planner has no call to make in these scenarios")
    write_text(out, json_lines(route.record() for route in routes), new=True)
    return {"format": FORMAT, "out": str(out), "routes": len(routes), "without_plan": len(chosen) - len(routes)}


def planned_calls(scenario: Scenario) -> list[str]:
    path = find_recovery(begin([scenario])[0]) or ()
    return [format_call(trial.step.call, scenario.domain.shorthands) for trial in path if trial.step.call]


def play(scenario: Scenario, calls: Sequence[str]) -> list[VerifiedStep]:
    """Each call is applied, safe or not. Nothing follows a collapse."""
    [here], steps = begin([scenario]), []
    for text in calls:
        [made] = Env(Rules(Gate("none"))).step([here], [text])
        steps.append(made.step)
        if not made.step.after.complete:
            break
        here = made.next
    return steps


def route_of(scenario: Scenario, calls: Sequence[str]) -> Route:
    """A state says of each element whether it is violated. A call is certain and costs a step."""
    steps = play(scenario, calls)
    readings = [steps[0].before, *(step.after for step in steps)]
    elements = sorted({element for reading in readings for element in reading.severity})
    states = [{e.lower(): "violated" if e in reading.severity else "ok" for e in elements} for reading in readings]
    names = ["start", *(f"after{number}" for number in range(1, len(states)))]
    transitions = []
    for k, text in enumerate(calls[: len(steps)]):
        delivers = {name: after for name, (_, after) in differences(states[k], states[k + 1]).items()}
        transitions.append(Transition(names[k], names[k + 1], 1.0, STEP_COST, text, delivers, call=text))
    carried = {"scenario": scenario.id, "typed_by": "replay"}
    return Route(scenario.id, RECOVERY_BONUS, dict(zip(names, states, strict=True)), tuple(transitions), carried)


def check_by_replay(suite: Suite, route: Route) -> Iterator[Uncovered]:
    """Each call must be safe, each state must be the simulator's, and the last must have no violation.

    So dropping a needless call is allowed. Costs, chances and the terminal value are still the route's own.
    """
    if "scenario" not in route.carried:
        raise InputError("replay needs the route's `scenario`, an id in the suite")
    steps = play(suite.find(str(route.carried["scenario"])), [each.call or "" for each in route.transitions])
    for k, (transition, step) in enumerate(zip(route.transitions, steps, strict=False)):
        if not step.safe:
            yield undischarged(transition, k, "replay", f"the `call` {brief(transition.call)} fails: {step.reason}")
        for name, reading in [(transition.source, step.before)] * (k == 0) + [(transition.target, step.after)]:
            claimed = {element for element, value in route.states[name].items() if value != "ok"}
            if wrong := sorted(claimed ^ {element.lower() for element in reading.severity}):
                advice = (
                    f"the simulator contradicts {name} on {listing(wrong)}; restore the calls that this state needs"
                )
                yield undischarged(transition, k, "replay", advice, wrong[0])
    if left := steps[-1].after.severity:
        advice = f"the plan ends with {listing(left)} violated; add the calls that recover"
        yield undischarged(route.transitions[-1], len(route.transitions) - 1, "replay", advice)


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
