"""The kinds of plot. Each function returns a drawing, which needs Matplotlib only once it is run."""

import math
from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from silr_rl.errors import printable
from silr_rl.report.blocks import Drawing, Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

# In inches. A drawing fits itself to the width of the canvas that it is given.
WIDTH = 9.0
PHONE_WIDTH = 4.0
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


def curves(
    panels: Mapping[str, Sequence[Curve]],
    x_label: str,
    *,
    smooth: bool = False,
    bounds: Mapping[str, tuple[float, float]] | None = None,
) -> Drawing:
    """Curves with one label share a colour across panels, and within a panel are drawn as their mean with a band.

    `smooth` takes running means over a twentieth of a curve. A band ends at its panel's `bounds`, if it has any.
    """

    def draw(canvas: "Canvas") -> None:
        labels = list(dict.fromkeys(curve.label for panel in panels.values() for curve in panel))
        handles, narrow = {}, is_narrow(canvas)
        for axes, (title, panel) in zip(_grid(canvas, len(panels), 3, 2.7), panels.items(), strict=True):
            for label in dict.fromkeys(curve.label for curve in panel):
                place, runs = labels.index(label), [curve[1:] for curve in panel if curve.label == label]
                colour = COLOURS[place % len(COLOURS)]
                x, y, reach = _mean_curve([_running_mean(*curve) for curve in runs] if smooth else runs)
                dashes = ("-", "--", "-.", ":")[(place // len(COLOURS) + place * (not smooth)) % 4]
                style = {"linewidth": 1.3} if smooth else {"marker": "o" if len(x) < 12 else ""}
                [handles[label]] = axes.plot(x, y, color=colour, markersize=3, linestyle=dashes, **style)
                if len(runs) > 1:
                    band = np.clip([y - reach, y + reach], *(bounds or {}).get(title, (-math.inf, math.inf)))
                    axes.fill_between(x, *band, color=colour, alpha=0.18, linewidth=0)
            axes.set(title=plot_label(title), xlabel=x_label)
        if len(labels) > 1:
            width, height = canvas.get_size_inches()
            canvas.set_size_inches((width, height + 0.2 * len(labels)) if narrow else (min(WIDTH, width + 2), height))
            corner: Any = "outside upper left" if narrow else "outside right upper"
            canvas.legend(list(handles.values()), list(map(plot_label, handles)), loc=corner)

    return draw


def intervals(panels: Mapping[str, Sequence[Bar]], x_label: str, *, signed: bool = False) -> Drawing:
    """Rates from 0 to 1 or, if `signed`, differences around a line at 0."""

    def draw(canvas: "Canvas") -> None:
        labels = list(dict.fromkeys(bar.label for bars in panels.values() for bar in bars))
        narrow = is_narrow(canvas)
        names = [fill(plot_label(label), 20 if narrow else 60) for label in labels]
        height = 0.9 + len(labels) * (0.3 + 0.12 * max(name.count("\n") for name in names))
        shape = (len(panels), 1) if narrow else (1, len(panels))
        canvas.set_figheight(height * shape[0])
        grid = canvas.subplots(*shape, sharex=True, sharey=True, squeeze=False).flat
        for axes, (title, bars) in zip(grid, panels.items(), strict=True):
            for label, (value, bounds), dots, muted in bars:
                y, colour = labels.index(label), GREY if muted else COLOURS[0]
                if bounds:
                    axes.plot(bounds, [y, y], color=colour, linewidth=1.6)
                axes.plot([value], [y], "s" if muted else "o", color=colour, mfc="w" if muted else colour, ms=5.5)
                if len(dots) > 1:
                    axes.plot(dots, [y + 0.25] * len(dots), "^", color=COLOURS[1], markersize=3.5, alpha=0.7)
            axes.set(
                title=plot_label(title), xlabel=fill(x_label, 32 if narrow else 60), ylim=(len(labels) - 0.4, -0.6)
            )
            axes.set_yticks(range(len(labels)), names)
            axes.tick_params(labelbottom=True)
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


def is_narrow(canvas: "Canvas") -> bool:
    return canvas.get_figwidth() < WIDTH


def _grid(canvas: "Canvas", panels: int, most_columns: int, row_height: float, **sharing: Any) -> list[Any]:
    room = canvas.get_figwidth()
    rows = math.ceil(panels / round(most_columns * room / WIDTH))
    columns = math.ceil(panels / rows)
    canvas.set_size_inches(min(room, 5.0 * columns), row_height * rows + 0.3)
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
