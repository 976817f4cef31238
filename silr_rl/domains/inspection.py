"""A grid's raw solution."""

from typing import Any

from silr_rl.domains.registry import get_domain
from silr_rl.domains.suites import load_suite
from silr_rl.errors import InputError, brief, located
from silr_rl.store.records import FORMAT


def inspect_grid(name: str, suite: str | None, scenario: str | None, backend: str | None) -> dict[str, Any]:
    domain: Any = get_domain(name, backend)
    if not hasattr(domain, "solution"):
        raise InputError(f"{brief(name)} is no grid, so it has no power flow; `silr play` shows any domain's state")
    if (suite is None) != (scenario is None):
        raise InputError("--suite and --scenario go together")
    if suite is None or scenario is None:
        with located("the nominal state"):
            state = domain.load(domain.nominal_fields())
    else:
        found = load_suite(suite, backend=backend).find(scenario.strip())
        if found.domain.name != domain.name:
            raise InputError(f"{suite} is for the domain {found.domain.name}, not {domain.name}")
        state = found.state
    with located(name):
        solution = domain.solution(state)
    [violations] = domain.read([state])
    if not violations.complete:
        raise InputError(f"{name}: the power flow has no solution in this state")
    head = {"format": FORMAT, "domain": domain.name, "scenario": scenario, "state": domain.dump(state)}
    no_limit = [name for name, loading in solution["loading_percent"].items() if loading is None]
    return {**head, "no_limit": no_limit, **solution, "severity": dict(violations.severity)}
