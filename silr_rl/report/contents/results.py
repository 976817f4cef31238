"""Policies' results side by side, and the differences between them, always with their costs."""

from collections.abc import Iterator, Mapping

from silr_rl.eval.cost_columns import COST_COLUMNS, NOT_KNOWN, cost_note
from silr_rl.eval.incomplete import with_every_scenario
from silr_rl.report.blocks import Block, Cell, Column, Count, Estimate, Figure, Record, Table, counted
from silr_rl.report.figures import Bar, intervals
from silr_rl.train.tasks.base import Measures
from silr_rl.train.tasks.recovery import RecoveryTask

_COMPARED_COSTS = ("cost", "shed_mwh")


def result_blocks(
    title: str, evaluations: Mapping[str, Record], featured: str | None, measures: Measures = RecoveryTask.measures
) -> Iterator[Block]:
    """Beside a `featured` policy, the others are baselines. An incomplete evaluation is given no rate."""
    rows: list[list[Cell]] = []
    bars, baselines = [], [place for place, name in enumerate(evaluations) if featured not in (None, name)]
    for place, (name, stored) in enumerate(evaluations.items()):
        found = with_every_scenario(stored)
        count, rate = Count(found[measures.won], found[measures.total]), Estimate(found[measures.rate], found["ci95"])
        if unanswered := found.get("unanswered"):
            rate = Estimate(None, None)
            yield (
                f"The evaluation of {name} is incomplete: {len(unanswered)} of {counted(count.whole, 'episode')} got no"
                f" answer, so its recovery lies anywhere from {count.part / count.whole:.3f} to"
                f" {(count.part + len(unanswered)) / count.whole:.3f}. Repeat its command with `--resume`."
            )
        else:
            bars.append(Bar(name, rate, muted=place in baselines))
        rows.append([_marked(name, found), count, rate, *map(found.get, measures.columns)])
    columns = [Column("policy"), Column(measures.won), Column("rate (95% interval)", ".3f", "incomplete")]
    columns += [Column(*column, NOT_KNOWN) for column in measures.columns.values()]
    notes = [f"All but `{featured}` are baselines."] * bool(baselines) + [cost_note(measures.rate)] * has_costs(
        measures
    )
    yield Table(measures.rate, title, columns, rows, " ".join(notes), baselines)
    yield from _beside_opf(evaluations)
    if bars:
        drawing = intervals({"": bars}, f"{measures.axis}, with 95% interval")
        yield Figure(measures.rate, measures.rate.capitalize(), drawing, "Squares are baselines." * bool(baselines))


def has_costs(measures: Measures) -> bool:
    return "cost" in measures.columns


def cost_gap_columns() -> list[Column]:
    return [Column(f"extra {COST_COLUMNS[key][0]}", "+.3g", NOT_KNOWN) for key in _COMPARED_COSTS]


def cost_gaps(first: Record, second: Record) -> list[float | None]:
    return [None if None in (first.get(k), second.get(k)) else first[k] - second[k] for k in _COMPARED_COSTS]


def _marked(name: str, evaluation: Record) -> str:
    return f"{name} (incomplete)" if evaluation.get("unanswered") else name


def _beside_opf(evaluations: Mapping[str, Record]) -> Iterator[Table]:
    names = {"cost": "cost", "opf_cost": "opf's cost", "shed_mwh": "MWh shed", "opf_shed_mwh": "opf's MWh shed"}
    rows = [
        [_marked(name, found), both["scenarios"], *map(both.get, names)]
        for name, found in evaluations.items()
        if (both := found.get("beside_opf")) and both["scenarios"]
    ]
    if rows:
        columns = [Column("policy"), Column("scenarios", ".0f"), *(Column(n, ".4g", NOT_KNOWN) for n in names.values())]
        note = "Means over the scenarios that both the policy and the optimiser `opf` recover."
        yield Table("costs", "What a recovery costs, beside the optimiser's", columns, rows, note)
