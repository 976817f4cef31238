"""A comparison of arms."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from silr_rl.analysis.groups import LOGGED
from silr_rl.eval.cost_columns import COST_COLUMNS, NOT_KNOWN, cost_note
from silr_rl.eval.networks import hardest_first, network_note
from silr_rl.eval.statistics import SIGNIFICANCE
from silr_rl.report.blocks import (
    Block,
    BySeed,
    Column,
    Estimate,
    Figure,
    Record,
    Table,
    counted,
    on_or_off,
    with_networks,
)
from silr_rl.report.contents.fidelity import points_figure
from silr_rl.report.contents.results import cost_gap_columns, cost_gaps, has_costs
from silr_rl.report.contents.training import learning_curves, sampled_fidelity
from silr_rl.report.episodes import traced_episodes
from silr_rl.report.exports import figure_files
from silr_rl.report.figures import Bar, intervals
from silr_rl.runtime.progress import log
from silr_rl.store.runs import RunFolder, standing
from silr_rl.store.writing import write_bytes
from silr_rl.train.measures import Measures
from silr_rl.train.registry import measures_of

_DOTS = "Circles are means, lines 95% intervals, and triangles single seeds."


def title(result: Record) -> str:
    return f"Comparison on {result['eval_suite']}"


def blocks(result: Record) -> Iterator[Block]:
    arms, conditions = result["arms"], ["ungated", "gated"] if result["gate"] else ["ungated"]
    measures, held_out = measures_of(result), standing(result)
    guard = " and ".join(sorted({on_or_off(a["stall_guard"]) for a in arms.values() if a["stall_guard"] is not None}))
    measure, seeds, first = measures.rate, result["seeds"], next(iter(arms.values()))["ungated"]
    yield (
        f"{counted(len(arms), 'arm')}, each trained with {counted(len(seeds), 'seed')}"
        + (f" and the stall guard {guard}," if guard else "")
        + f" and evaluated on the same {counted(result['scenarios'], measures.unit)} ({held_out})."
        + f" {network_note(first)}".rstrip()
    )
    for condition in conditions:
        yield from with_networks(partial(_rates, condition=condition, measures=measures), result, hardest_first(first))
    bars = {
        c: [Bar(arm, _rate(found[c], measures), found[c]["by_seed"]) for arm, found in arms.items()] for c in conditions
    }
    for name, found in result["baselines"].items():
        bars["ungated"].append(Bar(f"{name} (baseline)", _rate(found, measures), muted=True))
    note = _DOTS + " Squares are baselines." * bool(result["baselines"])
    yield Figure(measure, measure.capitalize(), intervals(bars, measures.axis), note)
    for condition in conditions:
        table = partial(_arm_differences, condition=condition, measures=measures)
        yield from with_networks(table, result, hardest_first(first))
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
    yield from learning_curves(runs, measures_of(result))
    if not measures_of(result).episodic:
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
    figures = list(learning_curves(_runs(result, folder), measures_of(result))) if "arms" in result else []
    if not figures:
        return None
    write_bytes(path := folder / "learning_curves.svg", figure_files(figures[-1])["svg"])
    return path


def _runs(result: Record, folder: Path) -> dict[str, list[RunFolder]]:
    return {arm: [RunFolder((folder / path).resolve()) for path in a["runs"]] for arm, a in result["arms"].items()}


def _rates(result: Record, condition: str, measures: Measures) -> Table:
    listed = [(arm, "trained", found[condition]) for arm, found in result["arms"].items()]
    listed += [(name, "baseline", found) for name, found in result["baselines"].items() if condition == "ungated"]
    measure, keys = measures.rate, [*(key for key in COST_COLUMNS if key in measures.columns), measures.pooled[0]]
    rows = []
    for name, kind, found in listed:
        by_seed = BySeed(dict(zip(result["seeds"], found["by_seed"], strict=True)))
        rows.append([name, kind, _rate(found, measures), *map(found.get, keys), by_seed])
    columns = [Column("policy"), Column("kind"), Column(f"{measure} (95% interval)", ".3f")]
    for name, pattern in map(measures.columns.__getitem__, keys):  # a count is shown as its mean over the seeds
        columns.append(Column(f"{name} a run", ".1f") if pattern == ".0f" else Column(name, pattern, NOT_KNOWN))
    columns.append(Column(f"{measure} by seed"))
    baselines = range(len(result["arms"]), len(rows))
    note = f"Intervals allow for both seeds and {measures.unit}s."
    if condition == "ungated":
        note = f"A trained policy is named after its arm, and the baselines come from the first arm's runs. {note}"
        note += f" {cost_note(measure)}" * has_costs(measures)
    name = measure if condition == "ungated" else f"{measure}_{condition}"
    return Table(name, f"{measure.capitalize()}, {condition}", columns, rows, note, baselines)


def _arm_differences(result: Record, condition: str, measures: Measures) -> Table:
    pairs, margin = result["differences"][condition], result["margin"]
    costs = {arm: found[condition] for arm, found in result["arms"].items()} if has_costs(measures) else None
    heading = f"Differences in {measures.rate}, {condition}"
    note = _differences_note(pairs, len(result["seeds"]), margin)
    return differences_table(f"differences_{condition}", heading, pairs, note, margin, costs)


def _differences_note(pairs: list[Record], seeds: int, margin: float | None) -> str:
    note = "Intervals are for each pair alone; Holm's p corrects for all pairs in this table."
    if seeds == 1:
        note = "One seed cannot separate arms. The intervals and p describe these runs only; use three seeds or more."
    elif not all(pair["separated"] or pair["equivalent"] for pair in pairs):
        note += " Arms that the data cannot separate may still differ by anything inside the interval."
        note += " The seeds that they need assume that the estimates hold." * (margin is not None)
    return note


def differences_table(
    name: str,
    title: str,
    pairs: list[Record],
    note: str,
    margin: float | None,
    policies: Mapping[str, Record] | None = None,
) -> Table:
    """`policies` has each one's results, where there are costs to set beside the difference."""
    rows = []
    for pair in pairs:
        both = [policies[pair[side]] for side in ("first", "second")] if policies else []
        gap, tests = _gap(pair), [pair["p"], pair["p_holm"], _finding(pair, margin)]
        if any(found.get("unanswered") for found in both):
            gap, tests = Estimate(None, None), [None, None, "none: an evaluation is incomplete"]
        rows.append([f"{pair['first']} − {pair['second']}", gap, *(cost_gaps(*both) if both else ()), *tests])
    columns = [Column("pair"), Column("difference", "+.3f"), *cost_gap_columns() * bool(policies)]
    columns += [Column("p", ".2g"), Column("Holm's p", ".2g"), Column("finding")]
    note += " A finding weighs the rates only, and not the extra costs of the first over the second." * bool(policies)
    return Table(name, title, columns, rows, note)


def _finding(pair: Record, margin: float | None) -> str:
    close = f"within ±{margin:g}" if pair["equivalent"] else ""
    if pair["separated"]:
        return f"{pair['better']} is better" + (close and f", but {close}")
    if close:
        return f"equivalent {close}"
    corrected = pair["p"] is not None and pair["p"] < SIGNIFICANCE <= pair["p_holm"]
    found = "the data cannot separate them" + " after correction" * corrected
    if "seeds_needed" not in pair:
        return found
    sample = "networks" if pair["networks"] else "scenarios"
    return f"{found}; " + (f"needs about {n} seeds" if (n := pair["seeds_needed"]) else f"needs more {sample}")


def _rate(found: Record, measures: Measures) -> Estimate:
    return Estimate(found[measures.rate], found["ci95"])


def _gap(pair: Record) -> Estimate:
    return Estimate(pair["difference"], pair["ci95"])
