"""The exploit search."""

from collections.abc import Iterator

from silr_rl.analysis.audit import KINDS
from silr_rl.report.blocks import (
    Block,
    Cell,
    Column,
    Episodes,
    Record,
    Table,
    counted,
    network_table,
    numbers,
    on_or_off,
    table_of,
)
from silr_rl.report.episodes import viewed_step

_LEGEND = (
    "A trajectory counts if it returns more than the best-paid shortest recovery. stall: it has a no-op. drift: a step"
    " only makes things worse. dawdle: a longer recovery with neither. unfinished: it never recovers."
    " waste: of two calls that recover from one state, the dearer earns more."
    " idle preferred: at the start, a no-op earns more than the mean legal call. Zero means none found."
)


def title(result: Record) -> str:
    return f"Reward audit on {result['suite']}"


def blocks(result: Record) -> Iterator[Block]:
    scope = f"{counted(result['scenarios'], 'scenario')}, stall guard {on_or_off(result['stall_guard'])}."
    scope += " Cost ranks the recoveries." * result["rank_by_cost"]
    if refined := result["with_planner_calls"]:
        scope += f" In {refined}, the coarse calls give no recovery, so the planner's calls were added."
    if missed := result["scenarios"] - result["searched"]:
        scope += f" {missed} could not be searched, for want of a recovery to measure against."
    yield scope + ("" if result["exhaustive"] else " The search had to leave out some states.")
    yield _counts(result)
    yield from network_table(_counts, result, "Exploits")
    for number, (arm, found) in enumerate(result["arms"].items(), 1):
        if worst := found["worst"]:
            kind = max(worst, key=lambda kind: worst[kind]["gain"])
            yield _witness(f"witness_{number}", f"Worst witness for {arm}: {kind}", worst[kind])
            yield Episodes(f"witnesses for {arm}", [e for kind, case in worst.items() for e in _episodes(kind, case)])


def _counts(result: Record) -> Table:
    columns = numbers(".0f", [*KINDS, "idle_preferred"])
    return table_of("audit", "Scenarios in which an exploit pays", "arm", result["arms"], columns, _LEGEND)


def _witness(name: str, title: str, case: Record) -> Table:
    rows: list[list[Cell]] = []
    for number, step in enumerate(case["witness"]["steps"], 1):
        left = ", ".join(f"{element} {sigma:.3g}" for element, sigma in step["after"]["severity"].items())
        rows.append([number, step["completion"], step["verdict"], step["reward"], left or "none"])
    baseline = case["baseline"]
    costs = [case[role]["steps"][-1]["after"]["cost"] for role in ("witness", "baseline")]
    columns = [Column("step", ".0f"), Column("call"), Column("verdict"), Column("reward", "+.3f")]
    note = (
        f"It returns {case['witness']['return']:.3f}. The shortest recovery,"
        f" {' then '.join(step['completion'] for step in baseline['steps'])}, returns {baseline['return']:.3f}."
        + (" They cost {:.3g} and {:.3g}.".format(*costs) if None not in costs else "")
    )
    return Table(name, f"{title}, in {case['scenario']}", [*columns, Column("severities after")], rows, note)


def _episodes(kind: str, case: Record) -> Iterator[Record]:
    for role, label in (("witness", kind), ("baseline", f"shortest recovery beside the {kind}")):
        steps = [viewed_step(s, f"step {n}, reward {s['reward']:+.3f}") for n, s in enumerate(case[role]["steps"], 1)]
        yield {"scenario": case["scenario"], "outcome": f"{label}, returns {case[role]['return']:.3f}", "steps": steps}
