"""Advice on one state of a network."""

from collections.abc import Iterator, Sequence

from silr_rl.errors import listing
from silr_rl.report.blocks import Block, Cell, Column, Listing, Number, Record, Table, counted
from silr_rl.verifier import ORDER

_SHOWN = 12  # rows of one family of violations
_LONG_PLAN = 12
_FIGURES = {
    "violations": ("violations", ".0f"),
    "lowest_voltage_pu": ("lowest voltage, p.u.", ".4f"),
    "highest_voltage_pu": ("highest voltage, p.u.", ".4f"),
    "highest_loading_percent": ("highest loading, %", ".1f"),
    "curtailed_mwh": ("MWh curtailed", ".4g"),
    "shed_mwh": ("MWh shed", ".4g"),
    "operations": ("tap, capacitor and switch operations", ".0f"),
    "cost": ("cost", ".4g"),
    "steps": ("steps", ".0f"),
}


def title(advice: Record) -> str:
    return f"Advice for {advice['network']}" + (f" at {advice['time']}" if advice["time"] else "")


def blocks(advice: Record) -> Iterator[Block]:
    yield _verdict(advice)
    if advice["orders"]:
        yield _orders(advice)
    if found := _on_the_grid(advice["violations"]):
        yield _violations("violations", "Violated now", found)
    if advice["steps"]:
        yield _plan(advice)
    if advice["steps"] and (left := _on_the_grid(advice["remaining"])):
        yield _violations("remaining", "Still violated after these steps", left)
    yield _figures(advice)
    if advice["no_limit"]:
        yield f"These have no rating, so their overloads are not seen: {listing(advice['no_limit'])}."
    if marks := advice["could_mark"]:
        rows: list[list[Cell]] = [[sort, len(names), listing(names, 4)] for sort, names in marks["elements"].items()]
        yield Table(
            "could_mark", "What could be marked", [Column("elements"), Column("count", ".0f"), Column("names")], rows
        )
        yield "Keep the lines for what you may really operate, save them as grid.yaml, and run `silr advise grid.yaml`:"
        yield Listing(marks["description"])


def _verdict(advice: Record) -> str:
    found, left, steps = (len(advice[key]) for key in ("violations", "remaining", "steps"))
    unmarked = " Nothing on this network is marked as a device that may be operated." * bool(advice["could_mark"])
    if not found:
        return f"All is well: no limit is violated.{unmarked}"
    if not left:
        return f"{counted(found, 'violation')}, which the plan below clears in {counted(steps, 'step')}."
    progress = f" The best safe progress takes {counted(steps, 'step')}, and leaves {left:,}." if steps else ""
    return f"{counted(found, 'violation')}, and no plan was found that clears all.{progress}{unmarked}"


def _orders(advice: Record) -> Table:
    unmet = {each["element"] for each in advice["violations"]}

    def standing(number: int, order: Record) -> str:
        if not order["enforced"]:
            return "a note, which is not enforced"
        if not order["in_force"]:
            return "not in force at this time"
        if f"{ORDER}/{number}" not in unmet:
            return "enforced"
        return "enforced; not met now, " + ("and met by the plan" if order["met"] else "nor after the plan")

    rows: list[list[Cell]] = [[str(n), each["text"], standing(n, each)] for n, each in enumerate(advice["orders"], 1)]
    return Table("orders", "Orders", [*map(Column, ("order", "says", "is"))], rows)


def _on_the_grid(violations: Sequence[Record]) -> list[Record]:
    return [each for each in violations if each["unit"] != ORDER]


def _violations(name: str, heading: str, found: Sequence[Record]) -> Table:
    families = [[each for each in found if each["unit"] == unit] for unit in ("%", "p.u.")]
    shown = [each for family in families for each in family[:_SHOWN]]
    rows: list[list[Cell]] = [
        [
            each["name"],
            each["fault"],
            each["text"].partition(",")[0],
            f"{each['limit']:g} {each['unit']}".replace(" %", "%"),
        ]
        for each in (*shown, *(each for family in families for each in family[_SHOWN:]))
    ]
    note = f"And {len(rows) - len(shown):,} milder ones, which `--json` lists." * (len(rows) > len(shown))
    return Table(name, heading, [*map(Column, ("element", "is", "reading", "limit"))], rows, note, shown=len(shown))


def _plan(advice: Record) -> Table:
    steps, columns = advice["steps"], [Column("step"), Column("action"), Column("relief"), Column("by")]
    rows: list[list[Cell]] = [
        [str(number), "; together with ".join(step["actions"]), _relief(step["relieves"]), step["by"]]
        for number, step in enumerate(steps, 1)
    ]
    note = "Each step was simulated, and neither breaks a limit nor clearly worsens a violation."
    if any(step["by"] != advice["policy"] for step in steps):
        note += f" Another took over where {advice['policy']} was stuck or too slow."
    if len(steps) > _LONG_PLAN:
        note += " For a shorter plan, join like devices with `group`, as docs/grids.md shows."
    return Table("plan", "Plan" if advice["recovered"] else "Best safe progress", columns, rows, note)


def _relief(relieved: Sequence[Record]) -> str:
    if not relieved:
        return "none yet; it prepares a later step"
    (worst, *_), cleared = relieved, sum(each["cleared"] for each in relieved)
    before, after = (worst[key].partition(",")[0] for key in ("before", "after"))
    counts = [f"{word} {count}" for word, count in (("clears", cleared), ("eases", len(relieved) - cleared)) if count]
    return f"{worst['name']}: {before.removesuffix(' p.u.')} → {after}; {', '.join(counts)}"


def _figures(advice: Record) -> Table:
    planned = {"after the plan": advice["after"]} if advice["steps"] else {}
    states = {"now": advice["before"], **planned, **advice["baselines"]}
    rows: list[list[Cell]] = [
        [label, *(Number(state.get(key), pattern, "") for state in states.values())]
        for key, (label, pattern) in _FIGURES.items()
        if advice["baselines"] or key not in ("operations", "steps")
    ]
    note = f"Energy and cost are for {advice['hours'] * 60:g} minutes, at the description's prices."
    if advice["baselines"]:
        note += " The last two columns are the plans of `rule`, a fixed controller, and `opf`, an optimiser."
    if advice["tap_controllers"]:
        note += " The network's own tap controllers have acted in every column."
    columns = [Column("figure"), *(Column(name, "g") for name in states)]
    return Table("figures", "Before and after" if planned else "Readings", columns, rows, note)
