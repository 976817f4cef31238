"""Selectors on a frozen pool of answers."""

from collections.abc import Iterator

from silr_rl.report.blocks import Block, Column, Count, Estimate, Figure, Record, Table, counted, numbers, table_of
from silr_rl.report.figures import Bar, intervals


def title(result: Record) -> str:
    return f"Answer selection on {result['pool']}"


def blocks(result: Record) -> Iterator[Block]:
    ceiling = f" Some candidate is correct in {result['any_correct']:,}." if result["with_gold"] else ""
    yield f"{counted(result['n'], 'question')}, with the `{result['certificate']}` certificate.{ceiling}"
    yield f"The decisions are those of `{result['decided_by']}`."
    yield from map(str, result["notes"])
    if result["with_gold"]:
        yield from _scores(result)
    if result["audit"]:
        yield from _audit(result)


def _scores(result: Record) -> Iterator[Block]:
    found = result["selectors"]
    rates = {name: Estimate(scores["em"], scores["ci95"]) for name, scores in found.items()}
    rows = [[name, Count(s["correct"], result["with_gold"]), rates[name], s["f1"]] for name, s in found.items()]
    columns = [Column("selector"), Column("correct"), Column("exact match (95% interval)", ".3f"), Column("F1", ".3f")]
    yield Table("selectors", "Selectors", columns, rows)
    bars = [Bar(name, rate, muted=name in ("first", "majority")) for name, rate in rates.items()]
    yield Figure("selectors", "Exact match", intervals({"": bars}, "share of questions, with 95% interval"))
    columns = [Column("pair"), Column("exact match", "+.3f"), Column("wins", ".0f"), Column("losses", ".0f")]
    rows = [
        [
            f"{pair['first']} − {pair['second']}",
            Estimate(pair["difference"], pair["ci95"]),
            *(pair[key] for key in ("wins", "losses", "p")),
            Estimate(pair["f1_difference"], pair["f1_ci95"]),
        ]
        for pair in result["differences"]
    ]
    note = "Intervals are paired over questions. Each p is for the exact matches of its pair alone."
    columns += [Column("McNemar p", ".2g"), Column("F1", "+.3f")]
    yield Table("differences", "Differences, question by question", columns, rows, note)


def _audit(result: Record) -> Iterator[Block]:
    audits = {name: {**audit, **audit["overrides"]} for name, audit in result["audit"].items()}
    columns = numbers(".0f", ["kept"]) | {role: Column(f"overridden by {role}", ".0f") for role in ("judge", "repair")}
    columns |= numbers(".0f", ["correct_to_wrong", "wrong_to_correct", "wrong_to_wrong"])
    yield table_of("audit", "What became of the majority's answers", "selector", audits, columns)
    calls = {role: {**found, "model": ", ".join(found["models"])} for role, found in result["calls"].items()}
    columns = {"model": Column("model"), **numbers(".0f", ["stored", "skipped", "unusable", "failed"])}
    columns["changed_with_order"] = Column("changed with the order", ".0%")
    columns["seconds_per_call"] = Column("seconds a call", ".2f")
    note = "Unusable: failed, malformed, or a sum that does not check."
    yield table_of("calls", "Model calls", "role", calls, columns, note)
