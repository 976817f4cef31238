"""Policies' results side by side, and the differences between them, always with their costs."""

from collections.abc import Iterator, Mapping

from silr_rl.eval.cost_columns import COST_COLUMNS, NOT_KNOWN, cost_note
from silr_rl.eval.networks import hardest_first, network_note
from silr_rl.report.blocks import Block, Cell, Column, Count, Estimate, Figure, Record, Table, counted
from silr_rl.report.figures import Bar, intervals
from silr_rl.report.networks import with_networks
from silr_rl.train.measures import RECOVERY, Measures

_COMPARED_COSTS = ("cost", "shed_mwh")


def result_blocks(
    title: str, evaluations: Mapping[str, Record], featured: str | None, measures: Measures = RECOVERY
) -> Iterator[Block]:
    """Beside a `featured` policy, the others are baselines. An incomplete evaluation is given no rate."""
    baselines = [place for place, name in enumerate(evaluations) if featured not in (None, name)]
    main = evaluations[featured or next(iter(evaluations))]
    columns = [Column("policy"), Column(measures.won), Column("rate (95% interval)", ".3f", "incomplete")]
    columns += [Column(*column, NOT_KNOWN) for column in measures.columns.values()]
    notes = [f"All but `{featured}` are baselines." * bool(baselines), cost_note(measures.rate) * has_costs(measures)]
    note = " ".join(filter(None, [*notes, network_note(main)]))

    def table(results: Mapping[str, Record]) -> Table:
        rows = [_row(name, found, measures) for name, found in results.items()]
        return Table(measures.rate, title, columns, rows, note, baselines)

    bars = []
    for place, (name, found) in enumerate(evaluations.items()):
        if unanswered := len(found.get("unanswered", ())):
            won, total = found[measures.won], found[measures.total]
            yield (
                f"The evaluation of {name} is incomplete: {unanswered} of {counted(total, 'episode')} got no"
                f" answer, so its recovery lies anywhere from {won / total:.3f} to"
                f" {(won + unanswered) / total:.3f}. Repeat its command with `--resume`."
            )
        else:
            bars.append(Bar(name, Estimate(found[measures.rate], found["ci95"]), muted=place in baselines))
    networks = hardest_first(main)
    yield from with_networks(table, evaluations, networks)
    beside = with_networks(lambda results: _beside_opf(results, bool(networks)), evaluations, networks)
    yield from (costs for costs in beside if costs.rows)
    if bars:
        drawing = intervals({"": bars}, f"{measures.axis}, with 95% interval")
        yield Figure(measures.rate, measures.rate.capitalize(), drawing, "Squares are baselines." * bool(baselines))


def network_blocks(evaluation: Record) -> list[Block]:
    """What follows one policy's figures over all networks."""
    blocks = result_blocks("Recovery", {evaluation["policy"]: evaluation}, None)
    tables = [block for block in blocks if isinstance(block, Table) and block.columns[0].name == "network"]
    return [network_note(evaluation), *tables]


def has_costs(measures: Measures) -> bool:
    return "cost" in measures.columns


def cost_gap_columns() -> list[Column]:
    return [Column(f"extra {COST_COLUMNS[key][0]}", "+.3g", NOT_KNOWN) for key in _COMPARED_COSTS]


def cost_gaps(first: Record, second: Record) -> list[float | None]:
    return [None if None in (first.get(k), second.get(k)) else first[k] - second[k] for k in _COMPARED_COSTS]


def _row(name: str, found: Record, measures: Measures) -> list[Cell]:
    rate = Estimate(None, None) if found.get("unanswered") else Estimate(found[measures.rate], found["ci95"])
    count = Count(found[measures.won], found[measures.total])
    return [_marked(name, found), count, rate, *map(found.get, measures.columns)]


def _marked(name: str, evaluation: Record) -> str:
    return f"{name} (incomplete)" if evaluation.get("unanswered") else name


def _beside_opf(evaluations: Mapping[str, Record], several: bool) -> Table:
    names = {"cost": "cost", "opf_cost": "opf's cost", "shed_mwh": "MWh shed", "opf_shed_mwh": "opf's MWh shed"}
    note = "Means over the scenarios that both the policy and the optimiser `opf` recover."
    if several:
        names["cost_ratio"] = "cost / opf's"
        note += " The ratio of costs is the median of the networks' own."
    rows = [
        [_marked(name, found), both["scenarios"], *map(both.get, names)]
        for name, found in evaluations.items()
        if (both := found.get("beside_opf")) and both["scenarios"]
    ]
    columns = [Column("policy"), Column("scenarios", ".0f"), *(Column(n, ".4g", NOT_KNOWN) for n in names.values())]
    return Table("costs", "What a recovery costs, beside the optimiser's", columns, rows, note)
