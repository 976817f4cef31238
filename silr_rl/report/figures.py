"""The kinds of plot. Each function returns a drawing, which needs Matplotlib only once it is run."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from silr_rl.errors import printable
from silr_rl.report.blocks import Drawing, Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

WIDTH = 9.0
# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
GREY = "#777777"
MAX_CURVE_POINTS = 400


class Curve(NamedTuple):
    label: str
    x: Sequence[float]
    y: Sequence[float | None]


class Bar(NamedTuple):
    """A row of an interval plot. `dots` are single runs, and a `muted` row is a baseline."""

    label: str
    estimate: Estimate
    dots: Sequence[float] = ()
    muted: bool = False


def curves(panels: Mapping[str, Sequence[Curve]], x_label: str, *, smooth: bool = False) -> Drawing:
    """Curves with one label share a colour across panels, and within a panel are drawn as their mean with a band.

    `smooth` takes running means over a twentieth of a curve.
    """

    def draw(canvas: "Canvas") -> None:
        labels = list(dict.fromkeys(curve.label for panel in panels.values() for curve in panel))
        handles = {}
        for axes, (title, panel) in zip(_grid(canvas, len(panels), 3, 2.7), panels.items(), strict=True):
            for label in dict.fromkeys(curve.label for curve in panel):
                place, own = labels.index(label), [curve[1:] for curve in panel if curve.label == label]
                colour = COLOURS[place % len(COLOURS)]
                x, y, reach = _mean_curve([_running_mean(*curve) for curve in own] if smooth else own)
                style = {"linestyle": ("-", "--", "-.", ":")[place % 4], "marker": "o" if len(x) < 12 else ""}
                [handles[label]] = axes.plot(
                    x, y, color=colour, markersize=3, **({"linewidth": 1.3} if smooth else style)
                )
                if len(own) > 1:
                    axes.fill_between(x, y - reach, y + reach, color=colour, alpha=0.18, linewidth=0)
            axes.set(title=plot_label(title), xlabel=x_label)
        if len(labels) > 1:
            canvas.set_figwidth(min(WIDTH, canvas.get_figwidth() + 2))
            canvas.legend(list(handles.values()), list(map(plot_label, handles)), loc="outside right upper")

    return draw


def intervals(panels: Mapping[str, Sequence[Bar]], x_label: str, *, signed: bool = False) -> Drawing:
    """Rates from 0 to 1 or, if `signed`, differences around a line at 0."""

    def draw(canvas: "Canvas") -> None:
        labels = list(dict.fromkeys(bar.label for bars in panels.values() for bar in bars))
        canvas.set_size_inches(WIDTH, 1.0 + 0.32 * len(labels))
        row = canvas.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
        for axes, (title, bars) in zip(row, panels.items(), strict=True):
            for label, (value, bounds), dots, muted in bars:
                y, colour = labels.index(label), GREY if muted else COLOURS[0]
                if bounds:
                    axes.plot(bounds, [y, y], color=colour, linewidth=1.6)
                axes.plot([value], [y], "o", color=colour, markersize=5.5)
                if len(dots) > 1:
                    axes.plot(dots, [y + 0.25] * len(dots), "^", color=COLOURS[1], markersize=3.5, alpha=0.7)
            axes.set(title=plot_label(title), xlabel=x_label, ylim=(len(labels) - 0.4, -0.6))
            axes.set_yticks(range(len(labels)), list(map(plot_label, labels)))
            if signed:
                axes.axvline(0, color="black", linewidth=0.8)
            else:
                axes.set_xlim(-0.02, 1.02)

    return draw


def advantage_against_value(panels: Mapping[str, tuple[Sequence[float], Sequence[float], str]]) -> Drawing:
    """Each panel has values, advantages and a line of text."""

    def draw(canvas: "Canvas") -> None:
        grid = _grid(canvas, len(panels), 4, 2.6, sharex=True, sharey=True)
        for place, (axes, (title, (values, advantages, caption))) in enumerate(zip(grid, panels.items(), strict=True)):
            axes.scatter(values, advantages, s=12, alpha=0.45, linewidths=0, color=COLOURS[place % len(COLOURS)])
            axes.set_title(plot_label(title), pad=16)
            axes.text(0.5, 1.02, caption, transform=axes.transAxes, ha="center", va="bottom", fontsize=8, color=GREY)
        canvas.supxlabel("the call's one-step value, standardised within its group", fontsize=9)
        canvas.supylabel("GRPO advantage", fontsize=9)

    return draw


def heat_maps(
    panels: Mapping[str, Sequence[Sequence[float]]], x: tuple[str, Sequence[float]], y: tuple[str, Sequence[float]]
) -> Drawing:
    """Rates from 0 to 1, with a row for each value of `y`."""

    def draw(canvas: "Canvas") -> None:
        for axes, (title, rates) in zip(_grid(canvas, len(panels), 3, 2.4), panels.items(), strict=True):
            axes.pcolormesh(rates, cmap="Blues", vmin=0, vmax=1)
            for (row, column), rate in np.ndenumerate(np.array(rates)):
                colour = "white" if rate > 0.6 else "black"
                axes.text(column + 0.5, row + 0.5, f"{rate:.2f}", ha="center", va="center", color=colour, fontsize=8)
            axes.set(title=plot_label(title), xlabel=x[0], ylabel=y[0])
            axes.set_xticks(np.arange(len(x[1])) + 0.5, [f"{value:g}" for value in x[1]])
            axes.set_yticks(np.arange(len(y[1])) + 0.5, [f"{value:g}" for value in y[1]])

    return draw


def _grid(canvas: "Canvas", panels: int, most_columns: int, row_height: float, **sharing: Any) -> list[Any]:
    rows = math.ceil(panels / most_columns)
    columns = math.ceil(panels / rows)
    canvas.set_size_inches(min(WIDTH, 5.0 * columns), row_height * rows + 0.3)
    grid = list(canvas.subplots(rows, columns, squeeze=False, **sharing).flat)
    for place in range(panels, len(grid)):
        grid[place].remove()
        grid[place - columns].tick_params(labelbottom=True)
    return grid[:panels]


def _mean_curve(curves: Sequence[tuple[Any, Any]]) -> tuple[Any, Any, Any]:
    """With the reach of Student's 95% interval. A run that stopped early counts with its last value from there on."""
    x, longest = max(curves, key=lambda curve: len(curve[0]))
    if len(filled := [curve for curve in curves if len(curve[0])]) < 2:
        return x, np.array(longest, dtype=float), 0.0
    table = np.array([np.interp(x, *curve) for curve in filled])
    return x, table.mean(axis=0), stdtrit(len(table) - 1, 0.975) * table.std(axis=0, ddof=1) / len(table) ** 0.5


def _running_mean(x: Sequence[float], y: Sequence[float | None]) -> tuple[Any, Any]:
    points = np.array([(a, b) for a, b in zip(x, y, strict=True) if b is not None], dtype=float).reshape(-1, 2)
    window = max(1, len(points) // 20)
    totals = np.cumsum(np.vstack([np.zeros((1, 2)), points]), axis=0)
    means = ((totals[window:] - totals[:-window]) / window)[:: max(1, len(points) // MAX_CURVE_POINTS)]
    return means[:, 0], means[:, 1]


def plot_label(text: str) -> str:
    """Control characters would make an SVG unreadable, and a very long name would leave no room for the plot."""
    text = printable(text)
    return text if len(text) <= 60 else f"{text[:29]}…{text[-29:]}"
