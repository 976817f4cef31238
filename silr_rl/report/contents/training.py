"""A training run."""

from collections.abc import Iterator, Mapping, Sequence

from silr_rl.analysis.fidelity import measure_fidelity
from silr_rl.records import read_log
from silr_rl.report.blocks import Block, Cell, Column, Estimate, Figure, Record, Table, on_or_off
from silr_rl.report.contents import fidelity
from silr_rl.report.episodes import traced_episodes
from silr_rl.report.figures import Bar, Curve, curves, intervals
from silr_rl.runs import METRICS, SAMPLES, STEPS, RunFolder, read_record

_CURVES = {
    "reward": "mean reward",
    "verdicts/pass": "share of PASS",
    "verdicts/fail": "share of FAIL",
    "stalls": "share of stalls",
    "groups/tied": "share of tied groups",
    "entropy": "entropy",
}
_ANSWER_CURVES = {
    "reward": "mean reward",
    "answers/correct": "share correct",
    "answers/formatted": "share in format",
    "answers/certified": "share certified",
    "groups/tied": "share of tied groups",
    "entropy": "entropy",
}


def blocks(run: RunFolder, per_outcome: int) -> Iterator[Block]:
    config = run.read_config()
    answers = config.get("task") == "answers"
    episodes = (
        f", {config.get('credit', 'step')} credit, the {config.get('prompt', 'compact')} prompt,"
        f" the stall guard {on_or_off(config['stall_guard'])}"
    )
    yield (
        f"{config['model']} on {config['suite']}, with the reward {config['reward']}{'' if answers else episodes}"
        f" and seed {config['seed']}."
    )
    if run.summary.is_file():
        yield from summary_blocks(read_record(run.summary))
    else:
        yield "This run has not finished, so it has no evaluation yet."
    yield from learning_curves([("", run)])
    if answers:
        return
    if has_groups(run):
        yield "The groups that training sampled, under the run's own reward and scored again under three arms:"
        arms = ["geometric", "count", "scalar"]
        yield from fidelity.blocks(measure_fidelity(run.path, arms, search=False, controls=False))
    for path in sorted(run.traces("").parent.glob("*.jsonl"), key=lambda path: (path.stem != "trained", path.stem)):
        yield traced_episodes(path.stem, path, per_outcome)


def summary_blocks(summary: Record) -> Iterator[Block]:
    kind = "held out" if summary["held_out"] else "NOT held out"
    setting = f"on {summary['eval_suite']} ({kind}), after {summary['steps']} GRPO steps"
    if answers := summary.get("task") == "answers":
        yield _accuracy(f"Greedy answers {setting}", summary["ungated"])
    else:
        yield from recovery_blocks(f"Ungated recovery {setting}", summary["ungated"], featured="trained")
    columns = [Column("against"), Column("difference", "+.3f"), Column("wins", ".0f"), Column("losses", ".0f")]
    rows = [
        [name, Estimate(pair["difference"], pair["ci95"]), pair["wins"], pair["losses"], pair["p"]]
        for name, pair in summary["trained_minus"].items()
    ]
    title = f"The trained policy against each, {'question by question' if answers else 'scenario by scenario'}"
    yield Table("trained_minus", title, [*columns, Column("McNemar p", ".2g")], rows)
    yield from map(str, summary["warnings"])


def _accuracy(title: str, results: Mapping[str, Record]) -> Table:
    rows: list[list[Cell]] = [
        [name, f"{r['correct']}/{r['questions']}", Estimate(r["accuracy"], r["ci95"]), r["f1"], r["without_answer"]]
        for name, r in results.items()
    ]
    columns = [Column("policy"), Column("correct"), Column("exact match (95% interval)", ".3f"), Column("F1", ".3f")]
    return Table("accuracy", title, [*columns, Column("without an answer", ".0f")], rows)


def recovery_blocks(title: str, evaluations: Mapping[str, Record], featured: str) -> Iterator[Block]:
    for name, found in evaluations.items():
        if left_out := found.get("transport_failures"):
            low, high = found["recovery_bounds"]
            yield (
                f"{left_out} episodes of {name} met a transport failure and are left out. With them, its rate would be"
                f" from {low:.3f} to {high:.3f}."
            )
    rates = {name: Estimate(found["recovery"], found["ci95"]) for name, found in evaluations.items()}
    columns = [Column("policy"), Column("recovered"), Column("rate (95% interval)", ".3f"), Column("steps", ".2f")]
    rows: list[list[Cell]] = [
        [name, f"{e['recovered']}/{e['episodes']}", rates[name], e["mean_steps"], e["unsafe_steps"], e["invalid_calls"]]
        for name, e in evaluations.items()
    ]
    yield Table("recovery", title, [*columns, Column("unsafe steps", ".0f"), Column("invalid calls", ".0f")], rows)
    bars = [Bar(name, rate, muted=name != featured) for name, rate in rates.items()]
    yield Figure("recovery", "Recovery", intervals({"": bars}, "share of scenarios recovered, with 95% interval"))


def learning_curves(runs: Sequence[tuple[str, RunFolder]]) -> Iterator[Figure]:
    """Runs with one label share a colour."""
    shown = _ANSWER_CURVES if any((run.path / SAMPLES).is_file() for _, run in runs) else _CURVES

    def point(line: Record) -> list[float | None]:
        line = {**line, "reward": line.get("score", line["reward"])}  # under lexicographic ranks, `reward` is the rank
        return [None if line.get(key) is None else float(line[key]) for key in ("step", *shown)]

    panels: dict[str, list[Curve]] = {title: [] for title in shown.values()}
    for label, run in runs:
        if (run.path / METRICS).is_file() and (points := list(read_log(run.path / METRICS, point, growing=True))):
            steps, *series = zip(*points, strict=True)
            for panel, values in zip(panels.values(), series, strict=True):
                panel.append(Curve(label, steps, values))
    if any(panels.values()):
        note = "Running means over a twentieth of the run, of what was sampled in training."
        if len(runs) > 1:
            note += " A line is a seed. Each arm's reward has its own scale, so compare arms on the other panels."
        yield Figure("learning_curves", "Learning curves", curves(panels, "GRPO step", smooth=True), note)


def has_groups(run: RunFolder) -> bool:
    return (run.path / STEPS).is_file() and (run.path / STEPS).stat().st_size > 0
