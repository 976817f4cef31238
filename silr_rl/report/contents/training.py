"""A training run."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from silr_rl.analysis.fidelity import measure_fidelity
from silr_rl.analysis.groups import sampled_groups
from silr_rl.report.blocks import Block, Cell, Column, Estimate, Figure, Record, Table, counted
from silr_rl.report.contents import fidelity
from silr_rl.report.episodes import example_in, traced_episodes
from silr_rl.report.figures import Bar, Curve, curves, intervals
from silr_rl.runtime.progress import log
from silr_rl.runtime.trust import Untrusted
from silr_rl.store.records import read_log
from silr_rl.store.runs import METRICS, STEPS, RunFolder, standing
from silr_rl.train.tasks import task_of
from silr_rl.train.tasks.base import Measures
from silr_rl.train.tasks.recovery import RecoveryTask

_DEV = {"dev/recovery": "recovery", "dev/unsafe_steps": "unsafe steps"}


def blocks(run: RunFolder, per_outcome: int) -> Iterator[Block]:
    task = task_of(config := run.read_config())
    settings = "".join(f", {name} {value}" for name, value in task.shown_settings(config).items())
    model = config.get("model", "A small network")
    yield f"{model} on {config['suite']}, with reward {config['reward']}{settings}, seed {config['seed']}."
    if run.summary.is_file():
        yield from summary_blocks(run.read_summary(), run.traces("trained"))
    else:
        yield "This run has not finished, so it has no evaluation yet."
    yield from learning_curves({"": [run]}, task.measures)
    if not task.episodic:
        return
    if sampled := sampled_fidelity(run, ["geometric", "count", "scalar"]):
        yield "The groups that training sampled, under the run's own reward and scored again under three arms:"
        yield from fidelity.blocks(sampled)
    for path in sorted(run.traces("").parent.glob("*.jsonl"), key=lambda path: (path.stem != "trained", path.stem)):
        yield traced_episodes(path.stem, path, per_outcome)


def summary_blocks(summary: Record, traces: Path | None = None) -> Iterator[Block]:
    measures = task_of(summary).measures
    title = f"{measures.heading} on {summary['eval_suite']} ({standing(summary)}), after {summary['steps']} GRPO steps"
    yield from result_blocks(title, summary["ungated"], "trained", measures)
    columns = [Column("against"), Column("difference", "+.3f"), Column("wins", ".0f"), Column("losses", ".0f")]
    rows = [
        [name, Estimate(pair["difference"], pair["ci95"]), pair["wins"], pair["losses"], pair["p"]]
        for name, pair in summary["trained_minus"].items()
    ]
    title = f"The trained policy against each, {measures.unit} by {measures.unit}"
    yield Table(
        "trained_minus", title, [*columns, Column("McNemar p", ".2g")], rows, days_note(summary["ungated"]["trained"])
    )
    yield from failure_blocks("the trained policy", summary["ungated"]["trained"], traces)
    if best := summary.get("best"):
        early = ", and training stopped early" * summary["stopped_early"]
        yield f"`trained` is step {best['step']}, the best on {best['suite']} ({best['recovery']:.3f}){early}."
    if "unconstrained" in summary["ungated"]:
        yield "The models could write only the listed calls. `unconstrained` is the trained one, set free."
    yield from map(str, summary["warnings"])


def days_note(summary: Record) -> str:
    days = set(summary.get("days", {}).values())
    return f"The scenarios come from {counted(len(days), 'day')}, and intervals and p allow for that." if days else ""


def failure_blocks(policy: str, summary: Record, traces: Path | None) -> Iterator[Table]:
    rows: list[list[Cell]] = [
        [
            cause.replace("_", " "),
            found["episodes"],
            example_in(traces, found["example"]) if traces else found["example"],
        ]
        for cause, found in summary.get("failures", {}).items()
        if found["episodes"]
    ]
    if rows:
        yield Table(
            "failures", f"Why {policy} failed", [Column("cause"), Column("episodes", ".0f"), Column("example")], rows
        )


def result_blocks(
    title: str, evaluations: Mapping[str, Record], featured: str | None, measures: Measures = RecoveryTask.measures
) -> Iterator[Block]:
    for name, found in evaluations.items():
        if left_out := found.get("transport_failures"):
            low, high = found["recovery_bounds"]
            yield (
                f"{left_out} episodes of {name} met a transport failure and are left out. With them, its rate would be"
                f" from {low:.3f} to {high:.3f}."
            )
    rates = {name: Estimate(found[measures.rate], found["ci95"]) for name, found in evaluations.items()}
    columns = [Column("policy"), Column(measures.won), Column("rate (95% interval)", ".3f")]
    rows: list[list[Cell]] = [
        [name, f"{found[measures.won]}/{found[measures.total]}", rates[name], *(found[k] for k in measures.columns)]
        for name, found in evaluations.items()
    ]
    yield Table(measures.rate, title, [*columns, *(Column(*column) for column in measures.columns.values())], rows)
    if priced := {name: found for name, found in evaluations.items() if found.get("beside_opf", {}).get("scenarios")}:
        names = ("policy", "MWh curtailed", "cost", "cost where opf recovers too", "opf's cost there")
        rows = [
            [name, own["curtailed_mwh"], own["cost"], *map(own["beside_opf"].get, ("cost", "opf_cost"))]
            for name, own in priced.items()
        ]
        columns = [Column(names[0]), *(Column(name, ".3g") for name in names[1:])]
        yield Table(
            "costs", "What a recovery costs", columns, rows, "Means over a policy's own recoveries, for one step."
        )
    bars = [Bar(name, rate, muted=featured not in (None, name)) for name, rate in rates.items()]
    yield Figure(
        measures.rate, measures.rate.capitalize(), intervals({"": bars}, f"{measures.axis}, with 95% interval")
    )


def learning_curves(arms: Mapping[str, Sequence[RunFolder]], measures: Measures) -> Iterator[Figure]:
    runs = [(arm, run) for arm, listed in arms.items() for run in listed]
    bands = " A line is an arm's mean, and its band a 95% interval over seeds." * (len(runs) > len(arms))
    shown = {"reward": "mean reward", **measures.curves, "groups/tied": "share of tied groups", "entropy": "entropy"}

    def point(line: Record) -> list[float | None]:
        line = {**line, "reward": line.get("score", line["reward"])}  # under lexicographic ranks, `reward` is the rank
        return [None if line.get(key) is None else float(line[key]) for key in ("step", *shown, *_DEV)]

    panels: dict[str, list[Curve]] = {title: [] for title in shown.values()}
    dev: dict[str, list[Curve]] = {title: [] for title in _DEV.values()}
    for label, run in runs:
        if (run.path / METRICS).is_file() and (points := list(read_log(run.path / METRICS, point, growing=True))):
            steps, *series = zip(*points, strict=True)
            for panel, values in zip(panels.values(), series, strict=False):
                panel.append(Curve(label, steps, values))
            for panel, values in zip(dev.values(), series[len(shown) :], strict=True):
                if measured := [(step, value) for step, value in zip(steps, values, strict=True) if value is not None]:
                    panel.append(Curve(label, *zip(*measured, strict=True)))
    if any(panels.values()):
        note = "Running means over a twentieth of the run, of what was sampled in training."
        if len(runs) > 1:
            note += f"{bands} Each arm's reward has its own scale, so compare arms on the other panels."
        yield Figure("learning_curves", "Learning curves", curves(panels, "GRPO step", smooth=True), note)
    if any(dev.values()):
        yield Figure("dev_curves", "On dev, during training", curves(dev, "GRPO step"), f"Greedy and ungated.{bands}")


def sampled_fidelity(run: RunFolder, arms: Sequence[str]) -> Record | None:
    try:
        if (run.path / STEPS).is_file() and next(sampled_groups(run), None):
            return measure_fidelity(run.path, arms, search=False, controls=False)
    except Untrusted as refusal:
        log.warning("The sampled groups are left out of the report: %s", refusal)
    return None
