"""States on which orders are tried."""

from functools import cache

from silr_rl.domains.suites import load_suite
from tests.support import ROOT, start_of

SERVICES = {
    "id": "services",
    "domain": f"{ROOT / 'rewards' / 'custom_domain.py'}:Services",
    "requests": {"web": 250, "api": 60, "search": 20},
    "replicas": {"web": 2, "api": 6, "search": 2},
    "memory_gb": 11,
}
# The wind farm overloads its line and lifts the voltages. Curtailing it and absorbing reactive power both help.
GUSTY = {"id": "gusty", "domain": "grid:ieee33", "load_scale": 0.5, "available_mw": {"wind32": 1.0, "solar17": 0.3}}


@cache
def fields_of(suite, count):
    scenarios = load_suite(suite).first(count)
    return [{"id": each.id, "domain": each.domain.name, **each.domain.dump(each.state)} for each in scenarios]


def under(fields, *orders):
    return start_of({**fields, "orders": [*orders]})[1]
