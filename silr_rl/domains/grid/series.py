"""A time series of loads and generation: from a CSV file, or from the profiles that a SimBench network carries."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from silr_rl.domains.fields import Array, read_number
from silr_rl.domains.grid.devices import SIGNS, Device, Injector
from silr_rl.errors import InputError, brief, located, unknown
from silr_rl.store.records import flatten
from silr_rl.store.tables import read_table

_CLOCKS = ("time", "timestamp", "datetime", "date")
# As a multiple of the nominal power. Past it, a column is surely in other units.
MAX_FACTOR = 20


@dataclass(frozen=True)
class Series:
    """Each injector's power is its `unit` times one column of `values` for MW, and another for MVAr.

    Attributes:
        offset: the steps of its first day that lie before the first row.
    """

    values: Array
    columns: NDArray[np.intp]
    unit: NDArray[np.complex128]
    step_minutes: float
    offset: int = 0

    @property
    def steps_per_day(self) -> int:
        return max(1, round(24 * 60 / self.step_minutes))

    def day_of(self, time_step: int) -> int:
        return (time_step + self.offset) // self.steps_per_day

    def power(self, time_step: int) -> NDArray[np.complex128]:
        p, q = self.values[time_step, self.columns]
        return np.asarray(self.unit.real * p + 1j * self.unit.imag * q)


def read_series(path: Path, minutes: float | None, injectors: Sequence[Injector], devices: Sequence[Device]) -> Series:
    """A column that is named after an element gives its MW. `load`, `generation`, `solar` and `wind` give factors."""
    rows = [
        (place, {k.lower(): v for k, v in flatten(row).items()})
        for place, row in read_table(path, _CLOCKS, keep_empty=True)
    ]
    if len(rows) < 2:
        raise InputError(f"{path}: needs a header and at least two rows")
    clock = next((name for name in _CLOCKS if name in rows[0][1]), None)
    names, kinds = [name for name in rows[0][1] if name != clock], {device.place: device.kind for device in devices}
    wanted = [
        (own.name.lower(), own.id, kinds.get(place), {"load": "load", "storage": None}.get(own.table, "generation"))
        for place, own in enumerate(injectors)
    ]
    chosen = [next((name for name in own if name in names), None) for own in wanted]
    for name in (name for name in names if name not in chosen):
        known = {name for own in wanted for name in own if name} - {name}
        raise InputError(f"{path}: no element follows this column: {unknown('column', name, known)}")
    values = np.ones((len(rows), len(names) + 1))
    for row, (place, cells) in zip(values, rows, strict=True):
        for column, name in enumerate(names):
            try:
                row[column] = read_number(cells[name])
            except InputError as error:
                raise InputError(f"{place}: {name}: {error}") from error
    columns, unit = [names.index(name) if name else -1 for name in chosen], np.array([own.power for own in injectors])
    for n, (injector, given) in enumerate(zip(injectors, chosen, strict=True)):
        if in_mw := given in wanted[n][:2]:  # at the element's own power factor
            unit[n] = SIGNS[injector.table] * (injector.power / injector.power.real if injector.power.real else 1)
        if (peak := abs(unit[n] * values[:, columns[n]]).max()) > MAX_FACTOR * abs(injector.power) > 0:
            kind = "MW" if in_mw else "factors, with 1 for the nominal power"
            raise InputError(f"{path}: {given} takes {injector.name} to {peak:g} MW; the column must hold {kind}")
    with located(path):
        return Series(
            values, np.array([columns] * 2), unit, *_timing([row[clock] for _, row in rows] if clock else [], minutes)
        )


def own_profiles(net: Any, injectors: Sequence[Injector]) -> Series | None:
    tables = [table for table in (net.get("profiles") or {}).values() if isinstance(table, pd.DataFrame) and len(table)]
    if not tables:
        return None
    joined = pd.concat([table.drop(columns="time").reset_index(drop=True) for table in tables], axis=1)
    places = {name: place for place, name in enumerate(joined.columns)}

    def column(injector: Injector, ending: str) -> int:
        if not isinstance(profile := net[injector.table].get("profile", {}).get(injector.row), str):
            return -1
        if (name := profile + ending * (injector.table == "load")) not in places:
            raise InputError(f"{injector.name}: the network has no profile {brief(name)}")
        return places[name]

    columns = np.array([[column(injector, ending) for injector in injectors] for ending in ("_pload", "_qload")])
    values = np.column_stack([joined.to_numpy(float), np.ones(len(joined))])
    return Series(values, columns, np.array([injector.power for injector in injectors]), 15.0)


def _timing(stamps: Sequence[str | None], minutes: float | None) -> tuple[float, int]:
    if not stamps:
        if minutes is None:
            raise InputError("needs a column `time`, or step_minutes beside `series`")
        return minutes, 0
    if minutes is not None:
        raise InputError("has a column of times, so step_minutes has no effect")
    times = pd.to_datetime(pd.Series(stamps), format="ISO8601", errors="coerce", utc=True)
    if times.isna().any():
        raise InputError(f"the time {brief(stamps[times.isna().argmax()])} is not written as 2024-05-31 13:45")
    gaps = times.diff().dt.total_seconds().to_numpy()[1:] / 60
    if gaps[0] <= 0 or (gaps != gaps[0]).any():
        at = stamps[1 + int((gaps != gaps[0]).argmax())]
        raise InputError(
            f"times must rise in even steps, and do not at {brief(at)}; where clocks change, give the offsets"
        )
    first = pd.Timestamp(stamps[0])
    return float(gaps[0]), round((first.hour * 60 + first.minute) / gaps[0])
