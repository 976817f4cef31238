"""The blind baseline: one fixed call for each actuator, whatever the state. It shows what reading the state adds."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import identities
from silr_rl.domains.situations import Situation, by_domain
from silr_rl.domains.suites import Scenario, Suite
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import MAX_STEPS, Env, apply_call
from silr_rl.errors import InputError, listing
from silr_rl.policies.base import Policy
from silr_rl.runtime.progress import Progress
from silr_rl.store.cache import keep, recall
from silr_rl.verifier import Call, InvalidCall, join_calls

# Each actuator with a position in its list of calls, in the order in which the calls are made.
Plan = tuple[tuple[str, int], ...]

MAX_FIT_SCENARIOS = 1_000
MIN_FIT_SCENARIOS = 50
# The climb starts from these shares of the way along each actuator's list, and goes on from the best.
_START_SHARES = (0.2, 0.4, 0.6)
_STRIDES = (16, 8, 4, 2, 1)


class BlindPolicy(Policy):
    """Makes its plan's calls in turn, and starts over, so that a call which a gate refused is tried again."""

    def __init__(self) -> None:
        self._fitted: dict[Hashable, tuple[Plan, list[str]]] = {}

    def __call__(self, env: Env, situations: Sequence[Situation]) -> list[str]:
        plans = {here.domain: self._fit(env, here.domain)[0] for here in situations}
        return [format_call(planned_call(env, plans[here.domain], here), here.domain.shorthands) for here in situations]

    def check(self, env: Env, starts: Sequence[Situation]) -> None:
        _require_fittable(_suite_of(env), [here.domain for here in starts])

    def settings(self, env: Env) -> dict[str, Any]:
        suite = _suite_of(env)
        fittable = scenarios_to_fit(suite).keys() & suite.domains  # a limit may leave the others out
        plans = {name: self._fit(env, domain)[1] for domain, name in suite.networks.items() if domain in fittable}
        shown = {"plans": plans} if len(plans) > 1 else {"plan": next(iter(plans.values()))}
        return {"fitted_on": suite.view("train").name, **shown}

    def _fit(self, env: Env, domain: Domain[Any]) -> tuple[Plan, list[str]]:
        """One network's plan, and its calls as text."""
        suite = _suite_of(env)
        if (key := (domain, suite.source, env.rules.joint)) not in self._fitted:
            _require_fittable(suite, [domain])
            starts = replace(suite.view("train"), chosen=tuple(scenarios_to_fit(suite)[domain])).starts()
            plan = _kept_or_fitted(domain, starts, env.rules.joint)
            self._fitted[key] = plan, _describe(domain, starts, plan)
        return self._fitted[key]


def _kept_or_fitted(domain: Domain[Any], starts: Sequence[Situation], joint: bool) -> Plan:
    if not (made_from := identities([domain])):
        return fit_blind(domain, starts, joint)
    key = ["blind", made_from, [domain.dump(start.state) for start in starts[:MAX_FIT_SCENARIOS]], joint]
    if (plan := recall(key)) is None:
        keep(key, plan := fit_blind(domain, starts, joint))
    return tuple((actuator, place) for actuator, place in plan)


def scenarios_to_fit(suite: Suite) -> dict[Domain[Any], list[Scenario]]:
    """Each network's train scenarios, or else those without a split. Of several, one that is held out has none."""
    scenarios, alone = suite.view("train").scenarios, len(suite.networks) == 1
    usable = [scenario for scenario in scenarios if scenario.split in ("train", None) or alone]
    networks = by_domain([scenario.domain for scenario in usable], usable)
    return {domain: [s for s in found if s.split == "train"] or found for domain, found in networks.items()}


def _require_fittable(suite: Suite, domains: Sequence[Domain[Any]]) -> None:
    fittable = scenarios_to_fit(suite)
    if lacking := [suite.networks[domain] for domain in dict.fromkeys(domains) if domain not in fittable]:
        raise InputError(
            f"`blind` is fitted to each network's own train scenarios, and there are none of {listing(lacking, 5)}"
        )


def _suite_of(env: Env) -> Suite:
    if env.suite is None:
        raise InputError("`blind` is fitted to a suite's train split, so observe a scenario of a suite")
    return env.suite


def planned_call(env: Env, plan: Plan, here: Situation) -> Call:
    return _joined(here.domain, here.state, plan if env.rules.joint else (plan[here.proposals % len(plan)],))


def fit_blind(domain: Domain[Any], starts: Sequence[Situation], joint: bool = False) -> Plan:
    """The plan that recovers most of the scenarios ungated, by hill climbing over its calls and their order."""
    # The climb's work grows with the square of the actuators, so beyond five it sees fewer scenarios.
    count = max(MIN_FIT_SCENARIOS, int(MAX_FIT_SCENARIOS * min(1, 5 / len(domain.search_calls(starts[0].state))) ** 2))
    states = [start.state for start in starts[:count]]
    sizes: dict[str, int] = {}
    for state in states:
        for actuator, calls in domain.search_calls(state).items():
            sizes[actuator] = max(sizes.get(actuator, 0), len(calls))
    reach = len(sizes) if joint else MAX_STEPS  # an episode never gets to later calls

    @cache
    def still_open(plan: Plan) -> tuple[list[Hashable], int, float]:
        """After the plan's calls: the states of running episodes, how many recovered, and the penalty left."""
        if not plan:
            return states, 0, 0.0
        earlier, last = ((), plan) if joint else (plan[:-1], plan[-1:])
        before, recovered, _ = still_open(earlier)
        after = [_after(domain, state, last) for state in before]
        readings = domain.read(after) if after else []
        running = [state for state, v in zip(after, readings, strict=True) if v.complete and v.severity]
        return running, recovered + sum(v.recovered for v in readings), sum(v.penalty or 0.0 for v in readings)

    def merit(plan: Plan) -> tuple[int, float]:
        _, recovered, penalty = still_open(plan[:reach])
        return recovered, -penalty  # the penalty leads the way across plans that recover equally many

    seeds = [tuple((actuator, int(share * size)) for actuator, size in sizes.items()) for share in _START_SHARES]
    plan, progress = max(seeds, key=merit), Progress("fitting the blind baseline", len(_STRIDES))
    for done, stride in enumerate(_STRIDES):
        while merit(better := max(_neighbours(plan, stride, sizes), key=merit, default=plan)) > merit(plan):
            plan = better
            progress.update(done)
    return plan[:reach]


def _describe(domain: Domain[Any], starts: Sequence[Situation], plan: Plan) -> list[str]:
    """The plan's calls as text, each from the state in which its actuator has most room."""
    texts = []
    for actuator, position in plan:
        state = max(
            (start.state for start in starts), key=lambda state: len(domain.search_calls(state).get(actuator, ()))
        )
        texts.append(format_call(_call(domain, state, actuator, position), domain.shorthands))
    return texts


def _neighbours(plan: Plan, stride: int, sizes: dict[str, int]) -> Iterator[Plan]:
    """Plans with one call moved by the stride, or moved to another place in the order."""
    for (place, (actuator, position)), move in product(enumerate(plan), (-stride, stride)):
        if 0 <= position + move < sizes[actuator]:
            yield (*plan[:place], (actuator, position + move), *plan[place + 1 :])
    for source, target in product(range(len(plan)), repeat=2):
        rest = plan[:source] + plan[source + 1 :]
        yield (*rest[:target], plan[source], *rest[target:])


def _after(domain: Domain[Any], state: Hashable, plan: Plan) -> Any:
    try:
        return apply_call(domain, state, _joined(domain, state, plan))
    except InvalidCall:  # a user's domain may refuse a call that it lists
        return state


def _joined(domain: Domain[Any], state: Hashable, plan: Plan) -> Call:
    """Each call is taken from the state that the earlier ones leave, since a reactive one repeats the active power."""
    calls = [_call(domain, state, *plan[0])]
    for entry in plan[1:]:
        with suppress(InvalidCall):
            state = domain.apply(state, calls[-1])
        calls.append(_call(domain, state, *entry))
    return join_calls(calls)


def _call(domain: Domain[Any], state: Hashable, actuator: str, position: int) -> Call:
    """Where the state does not allow the call, as with a generator short of wind, the nearest that it does."""
    calls = domain.search_calls(state).get(actuator)
    return calls[min(position, len(calls) - 1)] if calls else domain.hold(state)
