"""Selectors on a frozen pool of answers."""

from collections.abc import Iterator

from silr_rl.report.blocks import Block, Cell, Column, Count, Estimate, Figure, Record, Table, counted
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
    rows: list[list[Cell]] = [
        [n, Count(s["correct"], result["with_gold"]), rates[n], s["f1"]] for n, s in found.items()
    ]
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
    flips = ("correct_to_wrong", "wrong_to_correct", "wrong_to_wrong")
    names = ("kept", "overridden by judge", "overridden by repair", *(flip.replace("_", " ") for flip in flips))
    rows: list[list[Cell]] = [
        [name, audit["kept"], audit["overrides"]["judge"], audit["overrides"]["repair"], *(audit[f] for f in flips)]
        for name, audit in result["audit"].items()
    ]
    columns = [Column("selector"), *(Column(name, ".0f") for name in names)]
    yield Table("audit", "What became of the majority's answers", columns, rows)
    counts = ("stored", "skipped", "unusable", "failed")
    rows = [
        [role, ", ".join(calls["models"]), *(calls[key] for key in counts), calls["seconds_per_call"]]
        for role, calls in result["calls"].items()
    ]
    columns = [
        Column("role"),
        Column("model"),
        *(Column(key, ".0f") for key in counts),
        Column("seconds a call", ".2f"),
    ]
    yield Table("calls", "Model calls", columns, rows, "Unusable: failed, malformed, or a sum that does not check.")
