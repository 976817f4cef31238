"""A state, and a plan's steps, as JSON-ready records in the operator's units."""

from typing import Any

from silr_rl.advice.planning import Plan, Step
from silr_rl.domains.grid.domain import GridDomain
from silr_rl.domains.situations import Situation
from silr_rl.verifier import dump_call


def violations(domain: GridDomain, here: Situation) -> list[dict[str, Any]]:
    """The overloads and then the voltages, each with the worst first."""
    tables, severity, rows = domain.inspect(here.state).tables, here.violations.severity, []
    texts, edges = domain.readings(here.state, [*severity]), domain.limits_of([here.state])[:, 0]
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
    if family == "loading":
        return domain.wiring.names.get(id_, id_)
    name = domain.wiring.names.get(int(id_), id_)
    return f"bus {id_}" + ("" if name.lower() in (id_, f"bus {id_}") else f" ({name})")


def figures(domain: GridDomain, here: Situation) -> dict[str, Any]:
    """The extremes are those of the elements that have limits."""
    tables, wiring = domain.inspect(here.state).tables, domain.wiring
    voltages = [tables["voltage_pu"][str(bus)] or 0.0 for bus in wiring.bands]
    return {
        "violations": len(here.violations.severity),
        "lowest_voltage_pu": min(voltages, default=None),
        "highest_voltage_pu": max(voltages, default=None),
        "highest_loading_percent": max(filter(None, tables["loading_percent"].values()), default=None),
        "curtailed_mwh": domain.curtailed_mwh([here.state])[0],
        "shed_mwh": domain.shed_mwh([here.state])[0],
        "operations": int(abs(domain.operated([here.state])).sum()),
        "cost": here.violations.cost,
        **tables,
    }


def outcome(domain: GridDomain, plan: Plan) -> dict[str, Any]:
    return {"recovered": plan.end.violations.recovered, "steps": len(plan.steps), **figures(domain, plan.end)}


def step_record(domain: GridDomain, step: Step) -> dict[str, Any]:
    """What it relieves comes with the most violated first, by the share of its limit."""
    made, before, after = step.made, step.made.step.before.severity, step.made.step.after.severity
    levels = abs(domain.levels([state := made.situation.state], domain.solve([state]))[0])
    relieved = [element for element in before if after.get(element, 0.0) < 0.9999 * before[element]]
    relieved.sort(key=lambda element: -levels[domain.elements.index(element)])
    old, new = (domain.readings(each, relieved) for each in (state, made.shadow))
    return {
        "calls": [dump_call(part) for part in (made.step.call.parts if made.step.call else ())],
        "by": step.by,
        "verdict": made.step.verdict.value,
        "actions": [f"{change.device}: {change.text}" for change in domain.changes(state, made.shadow)],
        "relieves": [
            {"element": e, "name": name_of(domain, e), "before": old[e], "after": new[e], "cleared": e not in after}
            for e in relieved
        ],
    }
