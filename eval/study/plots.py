"""The study's three plots, from its report."""

import math
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure as Canvas

from eval.study.design import ARMS, BUDGETS, SCAFFOLDS, SUITES, SWEPT
from silr_rl.report.blocks import Figure
from silr_rl.report.exports import figure_files
from silr_rl.report.figures import COLOURS, GREY, WIDTH

MARKERS = "osD^v<"


def rewards(found: dict[str, Any], canvas: Canvas) -> None:
    canvas.set_size_inches(WIDTH, 3.0)
    for axes, (credit, scaffold) in zip(canvas.subplots(1, 4, sharey=True), product(BUDGETS, SCAFFOLDS), strict=True):
        rates = [[found[f"cell: {suite} {credit} {scaffold}"][arm]["recovery"] for arm in ARMS] for suite in SUITES]
        means = [fmean(own) for own in zip(*rates, strict=True)]
        axes.barh(ARMS, means, color="#dddddd", height=0.7, label="mean")
        for n, (suite, own) in enumerate(zip(SUITES, rates, strict=True)):
            places = [row + 0.16 * (n - 1.5) for row in range(len(ARMS))]
            axes.plot(own, places, MARKERS[n], color=COLOURS[n], markersize=3.5, label=suite)
        for row, mean in enumerate(means):
            axes.text(1.04, row, f"{mean:.2f}", va="center", fontsize=8)
        axes.set(title=f"{credit} credit, {scaffold}", xlim=(-0.02, 1.25), ylim=(len(ARMS) - 0.5, -0.5))
        axes.set(xticks=[0, 0.5, 1], xlabel="ungated recovery")
        axes.grid(False)
    canvas.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)


def units(found: dict[str, Any], canvas: Canvas) -> None:
    canvas.set_size_inches(WIDTH, 2.9)
    for axes, cell in zip(canvas.subplots(1, len(SWEPT), sharey=True), SWEPT, strict=True):
        swept, arms = found[f"units: {cell.name}"], found[f"cell: {cell.name}"]
        ratios = [math.log10(float(ratio)) for ratio in swept]
        for name, gaps in (("scalar", swept.values()), ("count", [arms["count"]] * len(ratios))):
            colour, gaps = COLOURS[ARMS.index(name)], [own["less_geometric"] for own in gaps]
            style = {"marker": "o", "markersize": 3} if name == "scalar" else {"linestyle": "dashed"}
            axes.plot(ratios, [gap["difference"] for gap in gaps], color=colour, label=name, **style)
            low, high = zip(*(gap["ci95"] for gap in gaps), strict=True)
            axes.fill_between(ratios, low, high, color=colour, alpha=0.18, linewidth=0)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set(
            title=f"{cell.suite}, {cell.scaffold}",
            xticks=ratios,
            xticklabels=[f"1e{power:.0f}" if power else "1" for power in ratios],
        )
        axes.tick_params("x", labelrotation=90)
    canvas.supxlabel("factor on the second family's severities", fontsize=9)
    canvas.supylabel("recovery less geometric's", fontsize=9)
    canvas.legend(*axes.get_legend_handles_labels(), loc="outside right upper")


def fidelity(found: dict[str, Any], canvas: Canvas) -> None:
    canvas.set_size_inches(WIDTH, 5.0)
    rows, values = found["fidelity"]["rows"], found["fidelity"]["columns"][3:]
    grid = canvas.subplots(len(BUDGETS), len(values), sharex="col", sharey="row").flat
    for axes, (credit, (column, value)) in zip(grid, product(BUDGETS, enumerate(values, 3)), strict=True):
        for n, arm in enumerate(ARMS):
            own = [(row[column], row[2]) for row in rows if row[:2] == [credit, arm]]
            axes.plot(*zip(*own, strict=True), MARKERS[n], color=COLOURS[n], markersize=4, alpha=0.8, label=arm)
        rho = found["fidelity"]["spearman"][credit][value]
        axes.set(title=f"{credit} credit: Spearman {rho:+.2f}", xlabel=f"agreement with {value}")
    canvas.supylabel("recovery less its cell's mean", fontsize=9)
    canvas.legend(*axes.get_legend_handles_labels(), loc="outside right upper")


def save(found: dict[str, Any], folder: Path) -> None:
    for draw in (rewards, units, fidelity):
        files = figure_files(Figure(draw.__name__, "", partial(draw, found)))
        (folder / f"study_{draw.__name__}.svg").write_bytes(files["svg"])
