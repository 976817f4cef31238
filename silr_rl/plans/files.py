"""A file of routes. One that is broken is reported, and the others stand."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from silr_rl.domains.scenario_files import read_records
from silr_rl.errors import InputError, brief, located, require_positive
from silr_rl.plans.reference import Reference, read_reference
from silr_rl.plans.routes import Route, read_route


@dataclass(frozen=True)
class Entry:
    """A record that has not been checked yet. `place` names its file, line and id."""

    id: str
    place: str
    fields: Mapping[str, Any]
    table: Reference | None
    earlier: str | None

    def route(self) -> Route:
        if self.earlier:
            raise InputError(f"the id is already used at {self.earlier}")
        return read_route(self.fields, self.id)

    def any_reference(self) -> Reference | None:
        return self.table if self.fields.get("reference") is None else self.reference()

    def reference(self) -> Reference:
        """The user's table if one was named, and otherwise the file's own."""
        if self.table is None and not isinstance(self.fields.get("reference"), list):
            raise InputError("this needs a reference table; name one with --table")
        return self.table or _file_table(json.dumps(self.fields["reference"], default=str))


def read_entries(path: str | Path, table: str | Path | None = None) -> Iterator[Entry]:
    reference = None if table is None else read_reference(read_records(Path(table).expanduser(), "reference"))
    if reference and not reference.rows:
        raise InputError(f"{table}: holds no row")
    places: dict[str, str] = {}
    for number, (place, fields) in enumerate(read_records(Path(path).expanduser(), "routes"), 1):
        name = str(number if fields.get("id") is None else fields["id"]).strip()
        yield Entry(name, f"{place}: route {brief(name)}", fields, reference, places.get(name))
        places.setdefault(name, place)
    if not places:
        raise InputError(f"{path}: holds no route")


def read_cohort(
    path: str | Path, table: str | Path | None = None, limit: int | None = None
) -> list[tuple[Entry, Route]]:
    """For an experiment, where a rate over whichever routes happened to load would mislead."""
    require_positive(limit=limit)
    cohort = []
    for entry in list(read_entries(path, table))[:limit]:
        with located(entry.place):
            cohort.append((entry, entry.route()))
    return cohort


@lru_cache(maxsize=16)  # a file's routes mostly share one
def _file_table(rows: str) -> Reference:
    return read_reference((f"reference row {number}", row) for number, row in enumerate(json.loads(rows), 1))
