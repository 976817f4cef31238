"""Policies' results, side by side or one in full, and the differences between them, always with their costs."""

from collections.abc import Iterator, Mapping, Sequence

from silr_rl.eval.cost_columns import COST_COLUMNS, NOT_KNOWN, cost_note
from silr_rl.eval.networks import hardest_first, network_note
from silr_rl.report.blocks import (
    UNDEFINED,
    Block,
    Cell,
    Column,
    Count,
    Estimate,
    Figure,
    Number,
    Record,
    Table,
    counted,
    with_networks,
)
from silr_rl.report.figures import Bar, intervals
from silr_rl.train.measures import RECOVERY, Measures

_COMPARED_COSTS = ("cost", "shed_mwh")


def result_blocks(
    title: str, evaluations: Mapping[str, Record], featured: str | None, measures: Measures = RECOVERY
) -> Iterator[Block]:
    """Beside a `featured` policy, the others are baselines. An incomplete evaluation is given no rate."""
    baselines = [place for place, name in enumerate(evaluations) if featured not in (None, name)]
    main = evaluations[featured or next(iter(evaluations))]
    columns = [Column("policy"), Column(measures.won), Column("rate (95% interval)", ".3f", "incomplete")]
    shown = {
        **measures.columns,
        **({"orders_broken": ("orders broken", ".0f")} if main.get("episodes_with_orders") else {}),
    }
    columns += [Column(*column, NOT_KNOWN) for column in shown.values()]
    notes = [f"All but `{featured}` are baselines." * bool(baselines), cost_note(measures.rate) * has_costs(measures)]
    note = " ".join(filter(None, [*notes, network_note(main), notes_note(main)]))

    def table(results: Mapping[str, Record]) -> Table:
        rows = [[*_row(name, found, measures), *map(found.get, shown)] for name, found in results.items()]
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


def notes_note(summary: Record) -> str:
    noted = summary.get("notes_not_enforced", 0)
    return (
        f"A note, which is a text without a form, stood in {counted(noted, 'episode')}. Notes are not enforced."
        * bool(noted)
    )


def has_costs(measures: Measures) -> bool:
    return "cost" in measures.columns


def cost_gap_columns() -> list[Column]:
    return [Column(f"extra {COST_COLUMNS[key][0]}", "+.3g", NOT_KNOWN) for key in _COMPARED_COSTS]


def cost_gaps(first: Record, second: Record) -> list[float | None]:
    return [None if None in (first.get(k), second.get(k)) else first[k] - second[k] for k in _COMPARED_COSTS]


def _row(name: str, found: Record, measures: Measures) -> list[Cell]:
    rate = Estimate(None, None) if found.get("unanswered") else Estimate(found[measures.rate], found["ci95"])
    count = Count(found[measures.won], found[measures.total])
    return [_marked(name, found), count, rate]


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


def evaluation_blocks(summary: Record) -> list[Block]:
    """One evaluation's summary in full, as `silr eval` prints it."""
    rules = f"gate {summary['gate']}" + ", joint calls" * summary["joint"]
    title = f"{summary['policy']} on {summary['suite']}, {rules}" + ("" if summary["complete"] else " (INCOMPLETE)")
    table = Table("evaluation", title, [Column("measure"), Column("value", ".0f")], [*_measures(summary)])
    if not summary["networks"]:
        return [table]
    blocks = result_blocks("Recovery", {summary["policy"]: summary}, None)
    by_network = [block for block in blocks if isinstance(block, Table) and block.columns[0].name == "network"]
    return [table, network_note(summary), *by_network]


def _measures(summary: Record) -> Iterator[tuple[str, Cell]]:
    yield "recovered", Count(summary["recovered"], summary["episodes"])
    yield "recovery", Number(summary["recovery"], ".3f")
    yield "95% interval", _interval(summary["ci95"])
    for key, (name, pattern) in COST_COLUMNS.items():
        yield f"mean {name} in a recovery", NOT_KNOWN if summary[key] is None else format(summary[key], pattern)
    yield "out of steps", summary["out_of_steps"]
    yield "collapsed", summary["collapsed"]
    if summary["episodes_with_orders"]:
        yield "episodes that broke an order", Count(summary["orders_broken"], summary["episodes_with_orders"])
    if summary["notes_not_enforced"]:
        yield "episodes with a note, which is not enforced", summary["notes_not_enforced"]
    yield "mean steps", Number(summary["mean_steps"], ".2f")
    yield "mean steps to recover", Number(summary["mean_steps_to_recover"], ".2f")
    yield "unsafe steps taken", summary["unsafe_steps"]
    yield "invalid calls", summary["invalid_calls"]
    yield "calls refused by the gate", summary["refused_calls"]
    for family, value in summary["residual"].items():
        yield f"mean residual, {family}", Number(value, ".4g")
    if both := summary["beside_opf"]:
        for key, name in (("cost", "cost"), ("shed_mwh", "MWh shed")):
            if both[key] is not None:
                label = f"{name}, and opf's, in the {both['scenarios']} that both recover"
                yield label, f"{both[key]:.4g}, {both[f'opf_{key}']:.4g}"
        if summary["networks"] and both["cost_ratio"] is not None:
            yield "cost / opf's, the median of the networks", f"{both['cost_ratio']:.4g}"
    for cause, found in summary["failures"].items():
        if found["episodes"]:
            yield f"failed: {cause.replace('_', ' ')}", f"{found['episodes']}, as in {found['example']}"
    if "constrained" in summary:
        yield "constrained to listed calls", "yes" if summary["constrained"] else "no"
    if summary["transport_failures"]:
        yield "unanswered, and counted as not recovered", summary["transport_failures"]
        yield "recovery, once they are answered", _interval(summary["recovery_bounds"])
        yield "the first failure", next(iter(summary["unanswered"].values()))
    if "best_of" in summary:
        yield "chosen with the simulator", f"best of {summary['best_of']}, preferring {summary['prefer']}"
    if "fitted_on" in summary:
        yield "fitted on", summary["fitted_on"]
    if "plan" in summary:
        yield "fixed calls", " ".join(summary["plan"])


def _interval(bounds: Sequence[float] | None) -> str:
    return UNDEFINED if bounds is None else f"{bounds[0]:.3f} to {bounds[1]:.3f}"
