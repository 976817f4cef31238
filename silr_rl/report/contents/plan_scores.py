"""Routes' scores, and what each must repair."""

from collections.abc import Iterator

from silr_rl.report.blocks import Block, Column, Record, Table


def title(result: Record) -> str:
    return f"Plan scores for {result['file']}, mode {result['mode']}"


def blocks(result: Record) -> Iterator[Block]:
    rows = []
    for route in result["routes"]:
        score = "broken" if route["error"] else "refused" if route["score"] is None else route["score"]
        skipped = [name for skip in route.get("seam_skip", ()) for name in skip["skipped"]]
        typed_by = route.get("typed_by") or "author"
        rows.append([route["id"], score, len(route["uncovered"]), ", ".join(skipped), typed_by])
    columns = [Column("route"), Column("score", ".6g"), Column("undischarged", ".0f")]
    columns += [Column("skips"), Column("typed by")]
    note = "Passing shows that the record covers its own claims. It does not show that the plan is good."
    yield Table("plan_scores", "Routes", columns, rows, note)
    yield from (f"{route['id']}, {found['message']}." for route in result["routes"] for found in route["uncovered"])
