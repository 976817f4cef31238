"""Any table once more, with rows for each network."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from silr_rl.report.blocks import Table, joined_table


def with_networks(make: Callable[[Any], Table], results: Any, networks: Sequence[str]) -> Iterator[Table]:
    """The table that `make` makes of the results, and one that joins what it makes of each network's."""
    yield (whole := make(results))
    if not networks:
        return
    rows = {name: make(_on_network(results, name)).rows for name in networks}
    joined = joined_table(whole.name, whole.title, whole.columns, rows)
    baselines = {whole.rows[place][0] for place in whole.muted}
    muted = [place for place, row in enumerate(joined.rows) if row[1] in baselines]
    note = f"The hardest networks come first, and a row is about its network alone. {joined.note}"
    yield replace(joined, note=note.strip(), muted=muted)


def _on_network(results: Any, name: str) -> Any:
    """The same results, with that network's figures wherever they have those of several."""
    if isinstance(results, list):
        return [_on_network(item, name) for item in results]
    if not isinstance(results, Mapping):
        return results
    if results.get("networks"):
        return {**results, **results["networks"][name]}
    return {key: _on_network(value, name) for key, value in results.items()}
