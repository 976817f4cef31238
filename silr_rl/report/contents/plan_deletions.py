"""What deleting each interior transition would do to its route's score."""

from collections.abc import Iterator

from silr_rl.report.blocks import Block, Column, Record, Table, counted, numbers

SHOWN = 500
_NUMBERS = ("predicted", "observed", "removed_cost", "retained_value", "continuation", "threshold")


def title(result: Record) -> str:
    return f"Deletions in {result['file']}"


def blocks(result: Record) -> Iterator[Block]:
    deletions = result["deletions"]
    keys = [*_NUMBERS, *["rederived"] * any(deletion["rederived"] is not None for deletion in deletions)]
    gains, flips = sum(d["predicted"] > 0 for d in deletions), sum(bool(d["sign_flip"]) for d in deletions)
    rederived = f" Sign flips when numbers are derived again: {flips:,}." if "rederived" in keys else ""
    yield f"{counted(len(deletions), 'admissible deletion')}, {gains:,} with a gain.{rederived}"
    rows = [[d["id"], d["k"], *(d[key] for key in keys), "yes" if d["material"] else "no"] for d in deletions[:SHOWN]]
    columns = [Column("route"), Column("k", ".0f"), *numbers("+.5g", keys).values(), Column("material")]
    if rows:
        note = f"These are the first {SHOWN}; the JSON has all." if len(deletions) > SHOWN else ""
        yield Table("plan_deletions", "Change in score", columns, rows, note)
