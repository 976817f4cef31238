"""One evaluation's summary in full, as `silr eval` prints it."""

from collections.abc import Iterator, Sequence

from silr_rl.eval.cost_columns import COST_COLUMNS, NOT_KNOWN
from silr_rl.report.blocks import UNDEFINED, Block, Cell, Column, Count, Number, Record, Table
from silr_rl.report.contents.results import network_blocks


def evaluation_blocks(summary: Record) -> list[Block]:
    rules = f"gate {summary['gate']}" + ", joint calls" * summary["joint"]
    title = f"{summary['policy']} on {summary['suite']}, {rules}" + ("" if summary["complete"] else " (INCOMPLETE)")
    table = Table("evaluation", title, [Column("measure"), Column("value", ".0f")], [*_rows(summary)])
    return [table, *(network_blocks(summary) if summary["networks"] else ())]


def _rows(summary: Record) -> Iterator[tuple[str, Cell]]:
    yield "recovered", Count(summary["recovered"], summary["episodes"])
    yield "recovery", Number(summary["recovery"], Column("", ".3f"))
    yield "95% interval", _interval(summary["ci95"])
    for key, (name, pattern) in COST_COLUMNS.items():
        yield f"mean {name} in a recovery", NOT_KNOWN if summary[key] is None else format(summary[key], pattern)
    yield "out of steps", summary["out_of_steps"]
    yield "collapsed", summary["collapsed"]
    yield "mean steps", Number(summary["mean_steps"], Column("", ".2f"))
    yield "mean steps to recover", Number(summary["mean_steps_to_recover"], Column("", ".2f"))
    yield "unsafe steps taken", summary["unsafe_steps"]
    yield "invalid calls", summary["invalid_calls"]
    yield "calls refused by the gate", summary["refused_calls"]
    for family, value in summary["residual"].items():
        yield f"mean residual, {family}", Number(value, Column("", ".4g"))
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
