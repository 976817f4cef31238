"""Any experiment on plans: tables of shares."""

from collections.abc import Iterator

from silr_rl.report.blocks import Block, Cell, Column, Count, Estimate, Number, Record, Table


def title(result: Record) -> str:
    return f"Plan experiment {result['experiment']} on {result['source']}"


def blocks(result: Record) -> Iterator[Block]:
    yield from map(str, result["notes"])
    columns = [Column("measure"), Column("count"), Column("share (95% interval)", ".3f")]
    for number, (name, measures) in enumerate(result["tables"].items(), 1):
        rows: list[list[Cell]] = [
            [key.replace("_", " "), Count(found["count"], found["total"]), Estimate(found["rate"], found["ci95"])]
            if isinstance(found, dict)
            else [key.replace("_", " "), Number(found, ".4g"), ""]
            for key, found in measures.items()
        ]
        yield Table(f"plans_{number}", name.replace("_", " ").capitalize(), columns, rows)
