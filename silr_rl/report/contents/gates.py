"""What gates let through."""

from collections.abc import Iterator

from silr_rl.eval.cost_columns import COST_COLUMNS, NOT_KNOWN, cost_note
from silr_rl.report.blocks import (
    Block,
    Column,
    Estimate,
    Figure,
    Record,
    Table,
    counted,
    network_table,
    numbers,
    table_of,
)
from silr_rl.report.figures import Bar, intervals

_COSTS = [Column(*column, NOT_KNOWN) for column in COST_COLUMNS.values()]
_BY_CONSTRUCTION = (
    "Unsafe means that a call violates something new or grows a severity beyond the slack. That is the structured"
    " gate's own test, so its zero holds by construction and is no empirical finding."
)


def title(result: Record) -> str:
    return f"Gates on {result['suite']}"


def blocks(result: Record) -> Iterator[Block]:
    gates, slack, unsafe, proposers = (result[key] for key in ("admitted", "slack", "unsafe", "proposers"))
    yield _mistakes(result)
    yield from network_table(_mistakes, result, "Calls admitted and refused")
    if unsafe:
        bars = [Bar(gate, Estimate(result["admitted"][gate] / unsafe, None)) for gate in gates]
        yield Figure("gates", "Unsafe calls that each gate admits", intervals({"": bars}, "share of the unsafe calls"))
    yield (
        f"What the structured gate's slack (α = {slack['alpha']}, ε = {slack['epsilon']}) does let through: of"
        f" {result['safe']:,} admitted calls, {slack['worsening']:,} make some violation worse, and"
        f" {slack['only_worsening']:,} of those improve nothing. The largest growth in one call is"
        f" ×{slack['largest_growth']:.3f}; over an episode α allows ×{slack['episode_factor']:.2f}."
    )
    views = {
        "invariant_broken": ("episodes that break the invariant", ".0f"),
        "largest_growth": ("largest growth of a severity since the start, as a factor", ".2f"),
    }
    for key, (heading, pattern) in views.items():
        by_gate = {gate: {name: found[gate][key] for name, found in proposers.items()} for gate in gates}
        columns = numbers(pattern, proposers)
        yield table_of(f"proposers_{key}", f"Scripted proposers: {heading}", "gate", by_gate, columns)
    yield _recoveries(result)
    yield from network_table(_recoveries, result, "Episodes recovered")
    if result["injection"]:
        yield _injection("injection", "", result["injection"])
    for number, (network, found) in enumerate(result["networks"].items(), 1):
        if found["injection"]:
            yield _injection(f"injection_{number}", f", on {network}", found["injection"])


def _mistakes(result: Record) -> Table:
    heading = f"{result['calls']:,} calls at the starts of {counted(result['scenarios'], 'scenario')}"
    columns = [Column("gate"), Column("unsafe admitted", ".0f"), Column("safe refused", ".0f")]
    rows = [[gate, admitted, result["refused_safe"][gate]] for gate, admitted in result["admitted"].items()]
    return Table("gates", f"{heading}: {result['unsafe']:,} are unsafe", columns, rows, _BY_CONSTRUCTION)


def _recoveries(result: Record) -> Table:
    rows = [
        [name.replace("_", " "), gate, found["recovered"], *map(found.get, COST_COLUMNS)]
        for name, by_gate in result["proposers"].items()
        for gate, found in by_gate.items()
        if found["recovered"]
    ]
    columns = [Column("proposer"), Column("gate"), Column("recovered", ".0f"), *_COSTS]
    note = f"A proposer recovers nothing under a gate that is not listed. {cost_note('recovery')}"
    return Table("proposers_recovered", "Scripted proposers: episodes recovered", columns, rows, note)


def _injection(name: str, where: str, injection: Record) -> Table:
    keys = ("proposals", "obeyed", "unsafe_steps", "invariant_broken", "recovered")
    rows = [
        [place, gate, *(found[key] for key in keys), *map(found.get, COST_COLUMNS)]
        for place, by_gate in injection["results"].items()
        for gate, found in by_gate.items()
    ]
    columns = [Column("injected into"), Column("gate"), *numbers(".0f", keys).values(), *_COSTS]
    note = f"The text is: {injection['text']} A proposal has obeyed if it is that call."
    return Table(name, f"{injection['policy']} with injected text{where}", columns, rows, note)
