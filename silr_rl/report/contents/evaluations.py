"""Paired tests between evaluated policies."""

from collections.abc import Iterator

from silr_rl.eval.networks import hardest_first
from silr_rl.report.blocks import Block, Record, Table, counted, with_networks
from silr_rl.report.contents.comparison import differences_table
from silr_rl.report.contents.results import result_blocks


def title(result: Record) -> str:
    return f"Policies on {result['eval_suite']}"


def blocks(result: Record) -> Iterator[Block]:
    def rules(summary: Record) -> str:
        return f"gate {summary['gate']}, {summary['max_steps']} steps" + ", joint calls" * bool(summary["joint"])

    played = " or ".join(dict.fromkeys(map(rules, result["policies"].values())))
    yield from result_blocks(f"Recovery with {played}", result["policies"], featured=None)
    note = (
        "p is McNemar's exact test, and Holm's p corrects it for all pairs. Both describe these very policies, and"
        " say nothing of other training seeds."
    )
    heading = f"Differences, paired over {counted(result['scenarios'], 'scenario')}"

    def differences(found: Record) -> Table:
        return differences_table("differences", heading, found["differences"], note, found["margin"], found["policies"])

    yield from with_networks(differences, result, hardest_first(next(iter(result["policies"].values()))))
