"""A policy on a timeline."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from silr_rl.eval.cost_columns import COST_COLUMNS, NOT_KNOWN, cost_note
from silr_rl.report.blocks import Block, Column, Drawing, Figure, Number, Record, Table, counted
from silr_rl.report.figures import COLOURS, GREY, is_narrow, plot_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas
from silr_rl.report.contents.results import notes_note

MAX_LINES = 6
_MEASURES = {
    "ticks": ("ticks", ".0f"),
    "violation_ticks": ("ticks with a violation", ".0f"),
    **COST_COLUMNS,
    "interventions": ("interventions", ".0f"),
    "refused_calls": ("calls refused by the shield", ".0f"),
    "nearest_calls": ("ticks given the nearest admissible call", ".0f"),
    "invalid_calls": ("invalid calls", ".0f"),
    "out_of_context": ("ticks cut short by the context limit", ".0f"),
    "collapsed": ("episodes ended by a collapse", ".0f"),
    "lost_ticks": ("ticks lost to a collapse, and not counted above", ".0f"),
    "seconds_per_decision": ("seconds for a tick's decision", ".2g"),
    "discounted_return": ("gym-anm's discounted return", ".1f"),
}


def title(result: Record) -> str:
    return f"{result['policy']} on {result['timeline']}" + (", with perfect foresight" if result["foresight"] else "")


def blocks(result: Record) -> Iterator[Block]:
    shield = (
        f"Shielded by the gate {result['gate']}, with the fallback {result['fallback']}"
        + f" and a reserve of {result['reserve']:.0%}" * bool(result["reserve"])
        + _looking_ahead(result)
        if result["fallback"]
        else "No shield"
    )
    foresight = "Perfect foresight" if result["foresight"] else "No foresight"
    yield f"{counted(len(result['episodes']), 'episode')}. {shield}. {foresight}."
    if result["episodes_with_orders"]:
        ordered = counted(result["episodes_with_orders"], "episode")
        yield f"An order was broken in {result['orders_broken']} of {ordered}."
    if result["notes_not_enforced"]:
        yield notes_note(result)
    rows = [
        (name, Number(result[key], pattern, NOT_KNOWN)) for key, (name, pattern) in _MEASURES.items() if key in result
    ]
    rows += [(f"{kind} operations", Number(count, ".0f")) for kind, count in (result["operations"] or {}).items()]
    yield Table("operation", "Over all episodes", [Column("measure"), Column("value", "g")], rows, cost_note("ticks"))
    if indicators := result.get("indicators"):
        note = "Means over the episodes. 1 is what the district does with idle batteries."
        columns = [Column("indicator"), Column("value", ".3f")]
        yield Table("indicators", "CityLearn's indicators", columns, [*indicators.items()], note)
    note = "The day with the most violations and interventions. Ticks with a violation are shaded."
    yield Figure("day", f"One day: {result['day']['name']}", _day(result["day"]), note)


def _looking_ahead(result: Record) -> str:
    if not result["lookahead"]:
        return ""
    margin = f" and a margin of {result['margin']:g}" * bool(result["margin"])
    return f". It looks {result['lookahead']:g} hours ahead, with the forecast {result['forecast']}{margin}"


def _day(day: Record) -> Drawing:
    def columns(key: str) -> dict[str, np.ndarray]:
        table = {name: np.array([row[name] for row in day[key]], float) for name in day[key][0] or ()}
        return dict(sorted(table.items(), key=lambda item: -np.nan_to_num(abs(item[1])).max())[:MAX_LINES])

    def draw(canvas: "Canvas") -> None:
        ticks, narrow = np.array(day["tick"]), is_narrow(canvas)
        costs = {name: np.array(day[key], float) for key, (name, _) in COST_COLUMNS.items()}
        panels = {
            "share of the limit": columns("levels"),
            "share of full charge": columns("charge"),
            **{name: {"": values} for name, values in costs.items() if np.nan_to_num(values).any()},
        }
        panels = {name: lines for name, lines in panels.items() if lines}
        heights = [2 if name == "share of the limit" else 1 for name in panels]
        canvas.set_figheight(1 + (1.5 if narrow else 1.2) * sum(heights))
        *grid, strip = canvas.subplots(len(panels) + 1, sharex=True, height_ratios=[*heights, 0.2])
        for axes, (name, lines) in zip(grid, panels.items(), strict=True):
            for colour, (element, values) in zip(COLOURS, lines.items(), strict=False):
                axes.plot(ticks, values, color=colour, linewidth=1.3, drawstyle="steps-mid", label=plot_label(element))
            if name == "share of the limit":
                axes.hlines([-1, 1], ticks[0] - 0.5, ticks[-1] + 0.5, GREY, "dashed", linewidth=1)
            for tick in ticks[np.array(day["violated"], bool)]:
                axes.axvspan(tick - 0.5, tick + 0.5, color=COLOURS[1], alpha=0.13, linewidth=0)
            if any(lines):
                place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2}
                place = place if narrow else {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
                axes.legend(**place, fontsize=8, labelspacing=0.2)
            axes.set_ylabel(name, fontsize=8)
        stepped_in = ticks[np.array(day["intervention"], bool)]
        strip.plot(stepped_in, 0 * stepped_in, "^", color="black", markersize=4)
        strip.set(xlabel="tick", yticks=[0], yticklabels=["interventions"])

    return draw
