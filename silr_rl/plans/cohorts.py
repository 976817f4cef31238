"""A seeded cohort of synthetic routes with its reference table. Every work, price and chance in it is made up.

The paper's own cohort is not public. These are ventures of three to six stages.
"""

import math
import random
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from silr_rl.errors import InputError, require_positive
from silr_rl.plans.fold import fold
from silr_rl.plans.routes import Route, Transition, Value
from silr_rl.store.records import FORMAT
from silr_rl.store.writing import require_new_file, write_json

MAX_ROUTES = 2_000


class Work(NamedTuple):
    field: str
    before: Value
    after: Value
    work: str
    state: str
    cost: float
    p: float


# In the order in which a venture would do them. Every route starts with the first and ends with the last.
_WORKS = (
    Work("product", "none", "prototype", "build a prototype", "prototyped", 10, 0.8),
    Work("patent", False, True, "file the patent", "patented", 15, 0.7),
    Work("product", "prototype", "pilot", "run a pilot", "piloted", 40, 0.6),
    Work("licence", False, True, "get the licence", "licensed", 60, 0.5),
    Work("supplier", False, True, "sign a supplier", "supplied", 20, 0.9),
    Work("factory", False, True, "set up the factory", "equipped", 200, 0.85),
    Work("customer", False, True, "win a first customer", "contracted", 30, 0.55),
    Work("market", "none", "national", "launch nationwide", "vision", 300, 0.6),
)
TOGETHER = 0.2  # the chance that a work shares a transition with the one before
DRIFT = 0.3  # how far, in half of the routes, an author's numbers stray from the table's


def write_cohort(out: str | Path, routes: int = 26, seed: int = 0) -> dict[str, Any]:
    """Write the routes and their table to the new JSON file `out`."""
    require_positive(routes=routes)
    if routes > MAX_ROUTES:
        raise InputError(f"a cohort has at most {MAX_ROUTES:,} routes")
    require_new_file(out := Path(out).expanduser())
    records = [_route(f"synthetic-{seed}-{n}", random.Random(f"{seed}/{n}")).record() for n in range(routes)]
    write_json(out, {"format": FORMAT, "synthetic": True, "reference": _reference(), "routes": records}, new=True)
    return {"format": FORMAT, "out": str(out), "routes": routes, "seed": seed, "synthetic": True}


def _reference() -> list[dict[str, Any]]:
    joined = [
        a._replace(after=b.after, cost=a.cost + b.cost, p=a.p * b.p)
        for a, b in combinations(_WORKS, 2)
        if a.field == b.field
    ]
    return [{"field": w.field, "from": w.before, "to": w.after, "cost": w.cost, "p": w.p} for w in (*_WORKS, *joined)]


def _route(name: str, rng: random.Random) -> Route:
    middle = sorted(rng.sample(_WORKS[1:-1], rng.randint(2, 4)), key=_WORKS.index)
    stages = [[_WORKS[0]], [middle[0]]]
    for work in middle[1:]:
        stages += [[]] * (rng.random() >= TOGETHER)
        stages[-1].append(work)
    stages.append([_WORKS[-1]])
    states = {"now": {work.field: work.before for work in (*reversed(middle), _WORKS[0], _WORKS[-1])}}
    drift, transitions = rng.choice((0.0, DRIFT)), []
    for stage in stages:
        source, target, delivers = list(states)[-1], stage[-1].state, {work.field: work.after for work in stage}
        states[target] = {**states[source], **delivers}
        p = min(1.0, round(math.prod(work.p for work in stage) * (1 + rng.uniform(-drift, drift)), 2))
        cost = round(sum(work.cost for work in stage) * (1 + rng.uniform(-drift, drift)))
        work_text = " and ".join(work.work for work in stage)
        transitions.append(Transition(source, target, p, cost, work_text, delivers, f"must {work_text}"))
    # Around the value at which the route breaks even, so that some honest routes are worth funding and some are not.
    route = Route(name, 0.0, states, tuple(transitions))
    value = round(-fold(route) / math.prod(each.p for each in transitions) * 2 ** rng.uniform(-2, 1), -1)
    evidence = " ".join(f"The venture {each.quote}." for each in transitions)
    steps = " ".join(f"We {each.work}, for {each.cost}, with a {each.p:.0%} chance." for each in transitions)
    text = f"{steps} Success is worth {value:.0f}."
    return replace(route, terminal_value=value, carried={"synthetic": True, "evidence": evidence, "text": text})
