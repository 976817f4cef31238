"""A training run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from silr_rl.analysis.fidelity import measure_fidelity
from silr_rl.analysis.groups import sampled_groups
from silr_rl.errors import listing
from silr_rl.eval.networks import hardest_first
from silr_rl.report.blocks import Block, Column, Estimate, Figure, Record, Table, counted, with_networks
from silr_rl.report.contents import fidelity
from silr_rl.report.contents.results import cost_gap_columns, cost_gaps, has_costs, result_blocks
from silr_rl.report.episodes import example_in, traced_episodes
from silr_rl.report.figures import Curve, curves
from silr_rl.runtime.progress import log
from silr_rl.runtime.trust import Untrusted
from silr_rl.store.records import read_log
from silr_rl.store.runs import METRICS, STEPS, RunFolder, standing
from silr_rl.train.measures import Measures
from silr_rl.train.registry import measures_of

_DEV = {"dev/recovery": "recovery", "dev/unsafe_steps": "unsafe steps"}


def blocks(run: RunFolder, per_outcome: int) -> Iterator[Block]:
    measures = measures_of(config := run.read_config())
    settings = "".join(f", {name} {value}" for name, value in measures.shown_settings(config).items())
    model = config.get("model", "A small network")
    suite = config["suite"] if isinstance(config["suite"], str) else listing(config["suite"])
    yield f"{model} on {suite}, with reward {config['reward']}{settings}, seed {config['seed']}."
    if run.summary.is_file():
        yield from summary_blocks(run.read_summary(), run.traces("trained"))
    else:
        yield "This run has not finished, so it has no evaluation yet."
    yield from learning_curves({"": [run]}, measures)
    if not measures.episodic:
        return
    if sampled := sampled_fidelity(run, ["geometric", "count", "scalar"]):
        yield "The groups that training sampled, under the run's own reward and scored again under three arms:"
        yield from fidelity.blocks(sampled)
    for path in sorted(run.traces("").parent.glob("*.jsonl"), key=lambda path: (path.stem != "trained", path.stem)):
        yield traced_episodes(path.stem, path, per_outcome)


def summary_blocks(summary: Record, traces: Path | None = None) -> Iterator[Block]:
    measures = measures_of(summary)
    title = f"{measures.heading} on {summary['eval_suite']} ({standing(summary)}), after {summary['steps']} GRPO steps"
    yield from result_blocks(title, results := summary["ungated"], "trained", measures)
    yield from with_networks(lambda found: _trained_minus(found, measures), summary, hardest_first(results["trained"]))
    yield from failure_blocks("the trained policy", results["trained"], traces)
    if best := summary.get("best"):
        early = ", and training stopped early" * summary["stopped_early"]
        yield f"`trained` is step {best['step']}, the best on {best['suite']} ({best['recovery']:.3f}){early}."
    if "unconstrained" in summary["ungated"]:
        yield "The models could write only the listed calls. `unconstrained` is the trained one, set free."
    yield from map(str, summary["warnings"])


def _trained_minus(summary: Record, measures: Measures) -> Table:
    results, priced = summary["ungated"], has_costs(measures)
    columns = [Column("against"), Column("difference", "+.3f"), *cost_gap_columns() * priced]
    columns += [Column("wins", ".0f"), Column("losses", ".0f"), Column("McNemar p", ".2g")]
    rows = [
        [
            name,
            Estimate(pair["difference"], pair["ci95"]),
            *cost_gaps(results["trained"], results[name]) * priced,
            *(pair[key] for key in ("wins", "losses", "p")),
        ]
        for name, pair in summary["trained_minus"].items()
    ]
    title = f"The trained policy less each other one, {measures.unit} by {measures.unit}"
    days = set((results["trained"].get("days") or {}).values())
    note = f"The scenarios come from {counted(len(days), 'day')}, and intervals and p allow for that." if days else ""
    return Table("trained_minus", title, columns, rows, note)


def failure_blocks(policy: str, summary: Record, traces: Path | None) -> Iterator[Table]:
    rows = []
    for cause, found in summary.get("failures", {}).items():
        if found["episodes"]:
            example = example_in(traces, found["example"]) if traces else found["example"]
            rows.append([cause.replace("_", " "), found["episodes"], example])
    if rows:
        columns = [Column("cause"), Column("episodes", ".0f"), Column("example")]
        yield Table("failures", f"Why {policy} failed", columns, rows)


def learning_curves(arms: Mapping[str, Sequence[RunFolder]], measures: Measures) -> Iterator[Figure]:
    runs = [(arm, run) for arm, listed in arms.items() for run in listed]
    bands = " A line is an arm's mean, and its band a 95% interval over seeds." * (len(runs) > len(arms))
    shown = {"reward": "mean reward", **measures.curves, "groups/tied": "share of tied groups", "entropy": "entropy"}

    def point(line: Record) -> list[float | None]:
        line = {**line, "reward": line.get("score", line["reward"])}  # under lexicographic ranks, `reward` is the rank
        return [None if line.get(key) is None else float(line[key]) for key in ("step", *shown, *_DEV)]

    panels: dict[str, list[Curve]] = {title: [] for title in shown.values()}
    dev: dict[str, list[Curve]] = {title: [] for title in _DEV.values()}
    bounds = {
        title: (0, 1 if title.startswith(("share", "recovery")) else math.inf)
        for title in (*panels, *dev)
        if title != shown["reward"]
    }
    for label, run in runs:
        if (run.path / METRICS).is_file() and (points := list(read_log(run.path / METRICS, point, growing=True))):
            steps, *series = zip(*points, strict=True)
            for panel, values in zip(panels.values(), series, strict=False):
                panel.append(Curve(label, steps, values))
            for panel, values in zip(dev.values(), series[len(shown) :], strict=True):
                if measured := [(step, value) for step, value in zip(steps, values, strict=True) if value is not None]:
                    panel.append(Curve(label, *zip(*measured, strict=True)))
    if any(panels.values()):
        note = "Running means over a twentieth of the GRPO steps, of what was sampled in training."
        if len(runs) > 1:
            note += f"{bands} Each arm's reward has its own scale, so compare arms on the other panels."
        drawing = curves(panels, "GRPO step", smooth=True, bounds=bounds)
        yield Figure("learning_curves", "Learning curves", drawing, note, list(panels))
    if any(dev.values()):
        note = f"The policy's likeliest calls, ungated.{bands}"
        yield Figure("dev_curves", "On the dev split, during training", curves(dev, "GRPO step", bounds=bounds), note)


def sampled_fidelity(run: RunFolder, arms: Sequence[str]) -> Record | None:
    try:
        if (run.path / STEPS).is_file() and next(sampled_groups(run), None):
            return measure_fidelity(run.path, arms, search=False, controls=False)
    except Untrusted as refusal:
        log.warning("The sampled groups are left out of the report: %s", refusal)
    return None
