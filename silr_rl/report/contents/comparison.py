"""A comparison of arms."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from silr_rl.analysis.rankings import LOGGED
from silr_rl.eval.statistics import SIGNIFICANCE
from silr_rl.report.blocks import Block, Cell, Column, Estimate, Figure, Record, Table, counted, on_or_off
from silr_rl.report.contents.fidelity import points_figure
from silr_rl.report.contents.training import learning_curves, sampled_fidelity
from silr_rl.report.episodes import traced_episodes
from silr_rl.report.exports import figure_files
from silr_rl.report.figures import Bar, intervals
from silr_rl.runtime.progress import log
from silr_rl.store.runs import RunFolder, standing
from silr_rl.store.writing import write_bytes
from silr_rl.train.tasks import task_of
from silr_rl.train.tasks.base import Measures

_DOTS = "Lines are 95% intervals, and triangles single seeds."


def title(result: Record) -> str:
    return f"Comparison on {result['eval_suite']}"


def blocks(result: Record) -> Iterator[Block]:
    arms, conditions = result["arms"], ["ungated", "gated"] if result["gate"] else ["ungated"]
    measures, held_out = task_of(result).measures, standing(result)
    guard = " and ".join(sorted({on_or_off(a["stall_guard"]) for a in arms.values() if a["stall_guard"] is not None}))
    measure, rate = measures.rate, partial(_rate, measures=measures)
    yield (
        f"{counted(len(result['seeds']), 'seed')} an arm on {counted(result['scenarios'], measures.unit)} ({held_out})"
        + (f", trained with the stall guard {guard}." if guard else ".")
    )
    yield _rates(result, conditions, measures)
    bars = {c: [Bar(arm, rate(found[c]), found[c]["by_seed"]) for arm, found in arms.items()] for c in conditions}
    bars["ungated"] += [Bar(name, rate(found), muted=True) for name, found in result["baselines"].items()]
    yield Figure(measure, measure.capitalize(), intervals(bars, measures.axis), _DOTS)
    for condition in conditions:
        yield _differences(result["differences"][condition], condition, len(result["seeds"]), result.get("margin"))
    gaps = {
        c: [Bar(f"{p['first']} − {p['second']}", _gap(p), p["by_seed"]) for p in result["differences"][c]]
        for c in conditions
    }
    yield Figure("differences", "Paired differences", intervals(gaps, f"difference in {measure}", signed=True), _DOTS)
    yield from map(str, result["warnings"])


def run_blocks(result: Record, folder: Path, per_outcome: int) -> Iterator[Block]:
    """What is read from the runs' own folders, where they are still in place."""
    runs = _runs(result, folder)
    if missing := [run.path.name for listed in runs.values() for run in listed if not run.is_run()]:
        yield (notice := f"No curves or episodes are shown for runs that have been moved: {', '.join(missing)}.")
        log.warning("%s", notice)
    yield from learning_curves(runs, task_of(result).measures)
    if not task_of(result).episodic:
        return
    sampled = {
        arm: (found, LOGGED) for arm, listed in runs.items() if (found := sampled_fidelity(listed[0], ["geometric"]))
    }
    if sampled:
        yield points_figure({f"{arm}, seed {result['seeds'][0]}": panel for arm, panel in sampled.items()})
    for arm, listed in runs.items():
        gated = [folder / path for path in result["arms"][arm]["gated_traces"]]
        for condition, paths in (("ungated", [run.traces("trained") for run in listed]), ("gated", gated)):
            for seed, path in zip(result["seeds"], paths, strict=False):
                if path.is_file():
                    yield traced_episodes(f"{arm}, seed {seed}, {condition}", path, per_outcome)


def write_curves(result: Record) -> Path | None:
    """Into the comparison's folder. Those on dev are the ones drawn, if the runs have them."""
    folder = Path(result["folder"])
    figures = list(learning_curves(_runs(result, folder), task_of(result).measures)) if "arms" in result else []
    if not figures:
        return None
    write_bytes(path := folder / "learning_curves.svg", figure_files(figures[-1])["svg"])
    return path


def _runs(result: Record, folder: Path) -> dict[str, list[RunFolder]]:
    return {arm: [RunFolder((folder / path).resolve()) for path in a["runs"]] for arm, a in result["arms"].items()}


def _rates(result: Record, conditions: list[str], measures: Measures) -> Table:
    rows: list[list[Cell]] = []
    measure, unit, key = measures.rate, measures.unit, measures.pooled[0]
    name, pattern = measures.columns[key]
    last = Column(f"{name} a run", ".1f") if pattern == ".0f" else Column(name, pattern)  # the mean of a count
    for name, found in [*result["arms"].items(), *((n, {"ungated": b}) for n, b in result["baselines"].items())]:
        ungated = found["ungated"]
        seeds = " ".join(f"{rate:.2f}" for rate in ungated["by_seed"])
        rates = [_rate(found[condition], measures) if condition in found else "" for condition in conditions]
        rows.append([name, *rates, seeds, ungated[key]])
    columns = [Column("policy"), *(Column(condition, ".3f") for condition in conditions)]
    columns += [Column("ungated by seed"), last]
    return Table(measure, f"{measure.capitalize()}, with 95% intervals over seeds and {unit}s", columns, rows)


def _differences(pairs: list[Record], condition: str, seeds: int, margin: float | None) -> Table:
    note = "Intervals are for each pair alone; Holm's p corrects for all pairs in this table."
    if seeds == 1:
        note = "One seed cannot separate arms. The intervals and p describe these runs only; use three seeds or more."
    elif not all(pair["separated"] or pair.get("equivalent") for pair in pairs):
        note += " Arms that the data cannot separate may still differ by anything inside the interval."
        note += " The seeds that they need assume that the estimates hold." * (margin is not None)
    return differences_table(f"differences_{condition}", f"Differences, {condition}", pairs, note, margin)


def differences_table(name: str, title: str, pairs: list[Record], note: str, margin: float | None) -> Table:
    rows: list[list[Cell]] = [
        [
            f"{pair['first']} − {pair['second']}",
            _gap(pair),
            pair["p"],
            pair["p_holm"],
            _finding(pair, margin),
        ]
        for pair in pairs
    ]
    columns = [Column("pair"), Column("difference", "+.3f"), Column("p", ".2g"), Column("Holm's p", ".2g")]
    return Table(name, title, [*columns, Column("finding")], rows, note)


def _finding(pair: Record, margin: float | None) -> str:
    close = f"within ±{margin:g}" if pair.get("equivalent") else ""
    if pair["separated"]:
        return f"{pair['better']} is better" + (close and f", but {close}")
    if close:
        return f"equivalent {close}"
    corrected = pair["p"] is not None and pair["p"] < SIGNIFICANCE <= pair["p_holm"]
    found = "the data cannot separate them" + " after correction" * corrected
    if "seeds_needed" not in pair:
        return found
    return f"{found}; " + (f"needs about {n} seeds" if (n := pair["seeds_needed"]) else "needs more scenarios")


def _rate(found: Record, measures: Measures) -> Estimate:
    return Estimate(found[measures.rate], found["ci95"])


def _gap(pair: Record) -> Estimate:
    return Estimate(pair["difference"], pair["ci95"])
