"""A state's raw readings, to check against another tool."""

from typing import Any

from silr_rl.domains.registry import get_domain
from silr_rl.domains.suites import load_suite
from silr_rl.errors import InputError, located
from silr_rl.store.records import FORMAT


def inspect_state(name: str, suite: str | None, scenario: str | None, backend: str | None) -> dict[str, Any]:
    """What `silr inspect --json` prints. `tables` names the keys that hold readings."""
    domain = get_domain(name, backend)
    if (suite is None) != (scenario is None):
        raise InputError("--suite and --scenario go together")
    if suite is None or scenario is None:
        with located("the nominal state"):
            state = domain.load(domain.nominal())
    else:
        found = load_suite(suite, backend=backend).find(scenario.strip())
        if found.domain.name != domain.name:
            raise InputError(f"{found.id} of {suite} is for the domain {found.domain.name}, not {domain.name}")
        domain, state = found.domain, found.state
    with located(name):
        inspection = domain.inspect(state)
    [violations] = domain.read([state])
    if not violations.complete:
        raise InputError(f"{name}: the simulator finds no solution in this state")
    record = {
        "format": FORMAT,
        "domain": domain.name,
        "scenario": scenario,
        "state": domain.dump(state),
        "severity": dict(violations.severity),
        "no_limit": list(inspection.no_limit),
        "tables": list(inspection.tables),
    }
    if taken := record.keys() & inspection.tables.keys():
        raise InputError(f"{name}: `inspect` cannot call a table {min(taken)!r}; name it after a family and its unit")
    return record | dict(inspection.tables)
