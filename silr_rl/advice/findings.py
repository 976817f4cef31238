"""A state, and a plan's steps, as JSON-ready records in the operator's units."""

import math
from typing import Any

from silr_rl.advice.planning import Plan, Step
from silr_rl.domains.grid.domain import GridDomain
from silr_rl.domains.orders.domain import orders_of, plain
from silr_rl.domains.orders.forms import dump_order
from silr_rl.domains.situations import Situation
from silr_rl.verifier import ORDER, by_family, dump_call


def orders(start: Situation, end: Situation) -> list[dict[str, Any]]:
    """`met` says whether the plan's end meets one. It is None for a note, and for an order that is not in force."""
    rows = []
    for number, order in enumerate(orders_of(start.state), 1):
        in_force = order in start.state.in_force
        met = f"{ORDER}/{number}" not in end.violations.severity if order.forms and in_force else None
        rows.append({**dump_order(order), "enforced": bool(order.forms), "in_force": in_force, "met": met})
    return rows


def violations(domain: GridDomain, here: Situation) -> list[dict[str, Any]]:
    """The orders that are not met, the overloads and then the voltages, each with the worst first."""
    state, unmet = plain(here.state), by_family(here.violations.severity).get(ORDER, {})
    severity = {element: sigma for element, sigma in here.violations.severity.items() if element not in unmet}
    texts, edges = here.domain.readings(here.state, [*here.violations.severity]), domain.limits_of([state])[:, 0]
    tables = domain.inspect(state).tables
    rows = [
        {"element": element, "name": name_of(domain, element), "fault": "not met"}
        | {"value": sigma, "limit": 0.0, "unit": ORDER, "text": texts[element]}
        for element, sigma in unmet.items()
    ]
    for element in sorted(severity, key=lambda element: (element.partition("/")[0], -severity[element])):
        (family, _, id_), (low, high) = element.partition("/"), edges[:, domain.elements.index(element)].tolist()
        value = tables["loading_percent" if family == "loading" else "voltage_pu"][id_] or 0.0
        fault = "overloaded" if family == "loading" else "high" if value > high else "low"
        figures = {
            "value": value,
            "limit": low if fault == "low" else high,
            "unit": "%" if family == "loading" else "p.u.",
        }
        rows.append(
            {"element": element, "name": name_of(domain, element), "fault": fault, **figures, "text": texts[element]}
        )
    return rows


def name_of(domain: GridDomain, element: str) -> str:
    family, _, id_ = element.partition("/")
    if family == ORDER:
        return f"order {id_}"
    if family == "loading":
        return domain.wiring.names.get(id_, id_)
    name = domain.wiring.names.get(int(id_), id_)
    return f"bus {id_}" + ("" if name.lower() in (id_, f"bus {id_}") else f" ({name})")


def figures(domain: GridDomain, here: Situation) -> dict[str, Any]:
    """The extremes are those of the elements that have limits."""
    tables, wiring = domain.inspect(state := plain(here.state)).tables, domain.wiring
    voltages = [tables["voltage_pu"][str(bus)] or 0.0 for bus in wiring.bands]
    return {
        "violations": len(here.violations.severity),
        "lowest_voltage_pu": min(voltages, default=None),
        "highest_voltage_pu": max(voltages, default=None),
        "highest_loading_percent": max(filter(None, tables["loading_percent"].values()), default=None),
        "curtailed_mwh": domain.curtailed_mwh([state])[0],
        "shed_mwh": domain.shed_mwh([state])[0],
        "operations": int(abs(domain.operated([state])).sum()),
        "cost": here.violations.cost,
        **tables,
    }


def outcome(domain: GridDomain, plan: Plan) -> dict[str, Any]:
    return {"recovered": plan.end.violations.recovered, "steps": len(plan.steps), **figures(domain, plan.end)}


def step_record(domain: GridDomain, step: Step) -> dict[str, Any]:
    """What it relieves comes with the most violated first, by the share of its limit."""
    made, before, after = step.made, step.made.step.before.severity, step.made.step.after.severity
    here, state = made.situation, plain(made.situation.state)
    levels = dict(zip(domain.elements, abs(domain.levels([state], domain.solve([state]))[0]), strict=True))
    relieved = [element for element in before if after.get(element, 0.0) < 0.9999 * before[element]]
    relieved.sort(key=lambda element: -levels.get(element, math.inf))
    old, new = (here.domain.readings(each, relieved) for each in (here.state, made.shadow))
    return {
        "calls": [dump_call(part) for part in (made.step.call.parts if made.step.call else ())],
        "by": step.by,
        "verdict": made.step.verdict.value,
        "actions": [f"{change.device}: {change.text}" for change in domain.changes(state, plain(made.shadow))],
        "relieves": [
            {"element": e, "name": name_of(domain, e), "before": old[e], "after": new[e], "cleared": e not in after}
            for e in relieved
        ],
    }
