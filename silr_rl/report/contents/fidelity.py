"""Reward fidelity."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from silr_rl.report.blocks import Block, Column, Estimate, Figure, Record, Table, counted, network_table, on_or_off
from silr_rl.report.figures import Curve, advantage_against_value, curves

MEASURES = {"tie_rate": "tie rate", "inversion_rate": "inversion rate", "spearman": "Spearman", "regret": "regret"}
_POINTS_NOTE = (
    "A point is a safe call. A flat row is a set of calls that the reward cannot tell apart, and ties is the share of"
    " such pairs."
)


def title(result: Record) -> str:
    return f"Reward fidelity on {result['suite']}" if "suite" in result else f"Reward fidelity in {result['run']}"


def blocks(result: Record) -> Iterator[Block]:
    unit = "networks" if result["networks"] else "scenarios"
    regret = " Regret is given for each network alone." * bool(result["networks"])
    yield f"{_scope(result)} Brackets are 95% intervals over {unit}.{regret}"
    scored = "`logged` is the reward that the run gave. The others are" if "run" in result else "Arms are"
    ranked = " All are turned into lexicographic ranks." if result["advantage"] == "lexicographic" else ""
    yield f"{scored} scored with the stall guard {on_or_off(result['stall_guard'])}.{ranked}"
    if "suite" in result and not result["networks"] and result["distinct_starts"] < result["scenarios"]:
        yield (
            f"These scenarios have only {counted(result['distinct_starts'], 'distinct start')}. Intervals and tests"
            " count each scenario, so they look surer than they are."
        )
    yield _measures(result)
    yield from network_table(_measures, result, "The same with intervals over scenarios")
    yield points_figure({arm: (result, arm) for arm in result["arms"]})
    yield from _tests("fidelity_tests", result, unit)
    if searched := result["steps_to_recovery"]:
        note = _scope(searched) + ("" if searched["exhaustive"] else " The search had to leave out some states.")
        heading = "Advantage against steps to recovery, found by search"
        yield replace(_measures(searched), name="fidelity_steps", title=heading, note=note)
        yield from _tests("fidelity_steps_tests", searched, unit)
    if result["controls"]:
        yield from _controls(result["controls"], list(result["arms"]))


def points_figure(panels: Mapping[str, tuple[Record, str]]) -> Figure:
    """Each panel shows one arm of a result."""
    shown = {}
    for label, (result, arm) in panels.items():
        ties, rank = (Column("", ".2f").text(result["arms"][arm][key]) for key in ("tie_rate", "spearman"))
        shown[label] = (result["points"]["value"], result["points"]["advantage"][arm], f"ties {ties}, Spearman {rank}")
    drawing = advantage_against_value(shown)
    return Figure("advantage_value", "Advantage against value", drawing, _POINTS_NOTE, ["one-step value, Spearman"])


def _scope(summary: Record) -> str:
    return (
        f"{counted(summary['states'], 'state')} of {counted(summary['scenarios'], 'scenario')};"
        f" {summary['skipped']:,} skipped for having no choice of admitted calls with one that helps."
    )


def _measures(summary: Record) -> Table:
    arms = summary["arms"].items()
    rows = [[arm, *(Estimate(found[key], found["ci95"][key]) for key in MEASURES)] for arm, found in arms]
    columns = [Column("arm"), *(Column(name, ".3f") for name in MEASURES.values())]
    return Table("fidelity", "Advantage against one-step value", columns, rows)


def _tests(name: str, summary: Record, unit: str) -> Iterator[Table]:
    columns = [Column("arm")]
    for measure in MEASURES.values():
        columns += [Column(measure, "+.3f"), Column(f"{measure} p", ".2g")]
    rows = [
        [arm, *(by_measure[key][field] for key in MEASURES for field in ("difference", "p_holm"))]
        for arm, by_measure in summary["minus_reference"].items()
    ]
    if rows:
        note = f"Wilcoxon's signed-rank test across {unit}, with Holm's correction for the whole table."
        yield Table(name, f"Each arm less {summary['reference']}", columns, rows, note)


def _controls(controls: Record, arms: list[str]) -> Iterator[Block]:
    slices = {
        "all legal calls": controls["all_calls"],
        **{f"states visited by {policy}": summary for policy, summary in controls["visited"].items()},
        **{f"states with {counted(int(n), 'violation')}": found for n, found in controls["by_violations"].items()},
    }
    best = controls["best_binarisation"]
    columns = [Column("calls"), Column("states", ".0f"), *(Column(arm, ".3f") for arm in arms)]
    binarised = Column("", ".3f").text(Estimate(best["tie_rate"], best["ci95"]))
    notes = {"tie_rate": f"The best two-level reward, chosen knowing the values, has a tie rate of {binarised}."}
    for key in ("tie_rate", "inversion_rate"):
        rows = [[label, s["states"], *(s["arms"][arm][key] for arm in arms)] for label, s in slices.items()]
        yield Table(f"controls_{key}", f"Controls: {MEASURES[key]}", columns, rows, notes.get(key, ""))
    if noise := controls["noise"]["misordered"]:
        levels, break_even = controls["noise"]["levels"], controls["noise"]["break_even"]
        shown = [place for place, level in enumerate(levels) if level in (0, 0.5, 1, 2)]
        yield Table(
            "controls_noise",
            "Controls: share of pairs misordered under Gaussian noise on the reward; a tie counts half",
            [Column("arm"), *(Column(f"{levels[i]:g} s.d.", ".3f") for i in shown), Column("break-even", ".2f")],
            [[arm, *(shares[i] for i in shown), break_even.get(arm)] for arm, shares in noise.items()],
            f"Break-even is the noise at which {arms[0]} does as badly as the arm does with none.",
        )
        lines = [Curve(arm, levels, shares) for arm, shares in noise.items()]
        yield Figure("noise", "Fidelity under noise", curves({"pairs misordered": lines}, "noise, in s.d. of rewards"))
