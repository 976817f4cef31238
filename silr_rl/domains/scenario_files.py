"""The records of a file of scenarios or routes: JSON, JSON Lines, YAML or CSV, told apart by the file's suffix."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError, brief, located
from silr_rl.store.reading import fold_keys, read_document, read_objects
from silr_rl.store.tables import read_table

NOTES = ("class", "comment", "comments", "note", "notes", "remarks")  # for people; mining writes `class`
Placed = tuple[str, dict[str, Any]]


def read_records(path: Path, plural: str = "scenarios") -> Iterator[Placed]:
    """An object with a list under the key `plural` stands for those, and its other keys are their defaults."""
    for place, record in _top_level(path):
        with located(place):
            shared = fold_keys(record)
        if plural not in shared:
            yield place, shared
            continue
        for inner_place, inner in _items(path, shared.pop(plural)):
            with located(inner_place):
                merged = {**shared, **fold_keys(inner)}
            yield inner_place, merged


def _top_level(path: Path) -> Iterator[Placed]:
    match path.suffix.lower():
        case ".csv" | ".tsv":
            return read_table(path, text_columns=("id", "domain", "split", *NOTES))
        case ".yaml" | ".yml":
            document = read_document(path)
            return iter([(str(path), document)]) if isinstance(document, dict) else _items(path, document or [])
        case ".xlsx" | ".xls" | ".ods":
            raise InputError(f"{path}: save the sheet as CSV first")
    return read_objects(path)


def _items(path: Path, items: Any) -> Iterator[Placed]:
    if not isinstance(items, list):
        raise InputError(f"{path}: expected a list, found {brief(items)}")
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise InputError(f"{path}, item {number}: expected keys and values, found {brief(item)}")
        yield f"{path}, item {number}", item
