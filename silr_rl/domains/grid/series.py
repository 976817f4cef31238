"""A time series of loads and generation: from a CSV file, or from the profiles that a SimBench network carries."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from silr_rl.domains.fields import Array
from silr_rl.domains.grid.clock import Clock, from_midnight, read_clock
from silr_rl.domains.grid.columns import Sheet, read_sheet
from silr_rl.domains.grid.description import Description, DeviceEntry
from silr_rl.domains.grid.devices import SIGNS, Extremes, Injector, choose_devices, find_levers
from silr_rl.domains.grid.groups import Grouping, group_levers
from silr_rl.domains.grid.names import Names
from silr_rl.domains.power.levers import RENEWABLE
from silr_rl.errors import InputError, brief, listing, located, unknown
from silr_rl.runtime.progress import log

# As a multiple of the nominal power. Past it, a column is surely in other units.
MAX_FACTOR = 20
_CONSTANT = -1  # the last column of `Series.values`, which holds ones
_UNIT = re.compile(r"(.*?)\s*[(\[](mw|kw|w|%|factor|p\.?u\.?)[)\]]")
_FORECAST = re.compile(r"(?:^|[ _.-]+)\(?forecast\)?(?:[ _.-]+|$)")
_MEGAWATTS = {"mw": 1.0, "kw": 1e-3, "w": 1e-6}
_PROFILES = {
    "load": ("load",),
    "storage": ("storage",),
    **dict.fromkeys(("sgen", "gen"), ("powerplants", "renewables")),
}


@dataclass(frozen=True)
class Series:
    """Each injector's power is its `unit` times one column of `values` for MW, and another for MVAr.

    `foretold` has the user's forecasts of the values, with NaN in a column that has none.
    """

    values: Array
    columns: NDArray[np.intp]
    unit: NDArray[np.complex128]
    clock: Clock
    foretold: Array | None = None

    def drives(self, place: int) -> bool:
        return bool(self.columns[0, place] != _CONSTANT)

    def power(self, row: Array) -> NDArray[np.complex128]:
        """Under a row of `values`, or a forecast of one."""
        p, q = row[self.columns]
        return np.asarray(self.unit.real * p + 1j * self.unit.imag * q)

    def injects(self) -> Array:
        """For each column, 1 if it stands for power that goes into the network, and -1 if for power that leaves it."""
        units, count = np.append(self.unit.real, self.unit.imag), self.values.shape[1]
        return np.asarray(np.sign(np.bincount(self.columns.ravel() % count, units, count)))

    def megawatts(self, place: int) -> Array:
        return np.asarray(self.unit[place].real * self.values[:, self.columns[0, place]])


class _Column(NamedTuple):
    """`places` may follow it. A cell times `scale` is a power in MW, or else a factor."""

    name: str
    places: Sequence[int]
    in_mw: bool
    scale: float


def levers_and_series(
    net: Any, description: Description, injectors: Sequence[Injector], marks: Sequence[DeviceEntry]
) -> tuple[Grouping, Series | None]:
    """They are made together, since a device's range has to hold all that the series gives it."""
    chosen = choose_devices(net, injectors, marks)
    entries, in_mw = {injectors[place].id: entry for place, entry in chosen.items()}, set[int]()
    if description.series:
        series, in_mw = _read_series(Path(description.series), description.step_minutes, injectors, chosen)
    elif not (profiles := _saved_profiles(net, injectors)):
        return group_levers(find_levers(net, injectors, chosen, {}), entries), None
    elif description.step_minutes:
        raise InputError("step_minutes has no effect on a network with profiles of its own")
    else:
        _check_weather(series := profiles, injectors, chosen, "name its `profile` in the network's file")
    # A share to shed is one of the nominal power, which a factor leaves as it is.
    driven = [n for n, entry in chosen.items() if series.drives(n) and (entry.kind != "shed" or n in in_mw)]
    extremes = {n: Extremes(float((power := series.megawatts(n)).min()), float(power.max())) for n in driven}
    return group_levers(find_levers(net, injectors, chosen, extremes), entries), series


def _saved_profiles(net: Any, injectors: Sequence[Injector]) -> Series | None:
    """As `simbench.get_absolute_values` has them. Generators and storage have profiles of the same names."""
    saved = net.get("profiles") or {}
    tables = {key: table for key, table in saved.items() if isinstance(table, pd.DataFrame) and len(table)}
    if not tables:
        return None
    used: dict[tuple[str, str], int] = {}

    def column(injector: Injector, load_ending: str, ending: str | None) -> int:
        profile = net[injector.table].get("profile", {}).get(injector.row)
        if not isinstance(profile, str) or (ending := load_ending if injector.table == "load" else ending) is None:
            return _CONSTANT
        for key in _PROFILES[injector.table]:
            if profile + ending in tables.get(key, ()):
                return used.setdefault((key, profile + ending), len(used))
        raise InputError(f"{injector.name}: the network has no profile {brief(profile + ending)}")

    columns = [[column(injector, *endings) for injector in injectors] for endings in (("_pload", ""), ("_qload", None))]
    with located("the network's profiles"):
        first = next(iter(tables.values()))
        if "time" not in first or any(len(table) != len(first) for table in tables.values()):
            raise InputError("each table needs the same rows, with a column `time`")
        clock = read_clock([*first.time.astype(str)])
    values = np.column_stack([*(tables[key][name].to_numpy(float) for key, name in used), np.ones(len(first))])
    return Series(values, np.array(columns, int), np.array([injector.power for injector in injectors]), clock)


def _read_series(
    path: Path, minutes: float | None, injectors: Sequence[Injector], chosen: Mapping[int, DeviceEntry]
) -> tuple[Series, set[int]]:
    """With the places of the elements that it gives in MW."""
    sheet = read_sheet(path)
    forecasts = _forecast_columns(sheet)
    with located(path):
        measured = {name: cells for name, cells in sheet.columns.items() if name not in forecasts.values()}
        followed = _followed(replace(sheet, columns=measured), injectors, _weather(injectors, chosen))
    names = [*dict.fromkeys(column.name for column in followed.values())]
    marks = sheet.marks([*names, *forecasts.values()])
    factors = {column.name for column in followed.values() if not column.in_mw and column.scale == 1}
    cells = [sheet.numbers(name, marks, percent=name in factors) for name in names]
    values = np.column_stack([*cells, np.ones(len(sheet.places))])
    foretold = np.full_like(values, np.nan)
    for name in forecasts.keys() & names:
        foretold[:, names.index(name)] = sheet.numbers(forecasts[name], marks, percent=name in factors)
    columns, unit = np.full(len(injectors), _CONSTANT), np.array([injector.power for injector in injectors], complex)
    with located(path):
        for place, column in followed.items():
            injector, entry = injectors[place], chosen.get(place)
            columns[place] = names.index(column.name)
            unit[place] = column.scale * (_megawatt(injector) if column.in_mw else _nominal(injector, entry))
            _check_units(column, injector, entry, unit[place].real * values[:, columns[place]])
            if column.name in forecasts:
                told = unit[place].real * foretold[:, columns[place]]
                _check_units(column._replace(name=forecasts[column.name]), injector, entry, told)
        for name in (name for number, name in enumerate(names) if not unit[columns == number].any()):
            raise InputError(
                f"the factors under {brief(name)} have no effect, since all that follows them has a p_mw or a"
                " `scaling` of 0; mark it as solar or wind under `devices`, with its size as p_mw"
            )
        series = Series(values, np.array([columns] * 2), unit, _clock(sheet, minutes), foretold if forecasts else None)
        _check_weather(series, injectors, chosen, "add a column `{}` of factors, or one of MW under each name")
    return series, {place for place, column in followed.items() if column.in_mw}


def _forecast_columns(sheet: Sheet) -> dict[str, str]:
    """By a column's name, the one that adds the word `forecast` to it."""
    plain = {_FORECAST.sub(" ", name).strip(): name for name in sheet.columns if _FORECAST.search(name)}
    return {name: told for name, told in plain.items() if name in sheet.columns and not sheet.is_aside(name)}


def _weather(injectors: Sequence[Injector], chosen: Mapping[int, DeviceEntry]) -> list[str]:
    """`solar` or `wind` for each one that is marked so, or else is of that type."""
    marked = {place: entry.kind for place, entry in chosen.items() if entry.kind in ("solar", "wind")}
    return [marked.get(place, injector.weather) for place, injector in enumerate(injectors)]


def _followed(sheet: Sheet, injectors: Sequence[Injector], weather: Sequence[str]) -> dict[int, _Column]:
    """By an element's place, the column that is most its own."""
    everyone = {place: injector.words for place, injector in enumerate(injectors)}
    groups = {
        "generation": [n for n, each in enumerate(injectors) if each.table in ("sgen", "gen") and not each.slack],
        "load": [n for n, injector in enumerate(injectors) if injector.table == "load"],
        **{kind: [n for n, offered in enumerate(weather) if offered == kind] for kind in ("solar", "wind")},
    }
    names = Names(everyone, (found[1] if (found := _UNIT.fullmatch(name)) else name for name in sheet.columns))
    ranked: list[tuple[int, _Column]] = []
    for name in sheet.columns:
        word, unit = found.groups() if (found := _UNIT.fullmatch(name)) and not names.find(name) else (name, "")
        places, group = names.find(word), groups.get(word, []) if unit not in _MEGAWATTS else []
        scale = _MEGAWATTS.get(unit, 0.01 if unit == "%" else 1.0)
        if group and len(places) == 1 and not unit:
            raise InputError(
                f"the column {brief(name)} is ambiguous, since an element has that name;"
                f" call it '{name} (MW)' for that element's power, or '{name} (factor)' for a factor on all"
            )
        if group:
            ranked.append((word != "generation", _Column(name, group, False, scale)))
        elif len(meant := places + names.rivals(word)) > 1:
            whom = listing([f"{injectors[n].id} ({brief(injectors[n].saved_name)})" for n in meant], 5)
            raise InputError(
                f"the column {brief(name)} is ambiguous: it may stand for {whom}; use a name that only one has"
            )
        elif places and injectors[places[0]].slack:
            raise InputError(f"the column {brief(name)} has no effect, since the slack gives whatever power is lacking")
        elif places:
            ranked.append((2, _Column(name, places, not unit or unit in _MEGAWATTS, scale)))
        elif word in groups and unit in _MEGAWATTS:
            raise InputError(f"the column {brief(name)} must hold factors, with 1 for the nominal power")
        elif not sheet.is_aside(name):
            known = {injector.name for injector in injectors} | {key for key, members in groups.items() if members}
            raise InputError(f"no element follows this column: {unknown('column', name, known)}")
    best: dict[int, tuple[int, _Column]] = {}
    for rank, column in sorted(ranked):
        for place in column.places:
            if place in best and best[place][0] == rank:
                raise InputError(
                    f"{injectors[place].name} has two columns, {brief(best[place][1].name)} and {brief(column.name)}"
                )
            best[place] = rank, column
    for name in sorted({column.name for _, column in ranked} - {column.name for _, column in best.values()}):
        raise InputError(f"no element follows this column, since each has a closer one: {brief(name)}")
    if not best:
        raise InputError("has no column of powers or factors")
    return {place: column for place, (_, column) in best.items()}


def _clock(sheet: Sheet, minutes: float | None) -> Clock:
    if not sheet.stamps:
        if minutes is None:
            raise InputError("needs a column `time`, or step_minutes beside `series`")
        return from_midnight(len(sheet.places), minutes)
    clock = read_clock(sheet.stamps)
    if minutes and not math.isclose(minutes, clock.step_minutes):
        raise InputError(f"its times are {clock.step_minutes:g} minutes apart, but step_minutes is {minutes:g}")
    return clock


def _megawatt(injector: Injector) -> complex:
    """One MW as the element's table counts it, at its own power factor."""
    power = injector.power or injector.unscaled
    return SIGNS[injector.table] * (power / power.real if power.real else 1 + 0j)


def _nominal(injector: Injector, entry: DeviceEntry | None) -> complex:
    """The power at a factor of 1. A renewable that was saved at night still has a size."""
    if entry and entry.kind in RENEWABLE and (entry.p_mw or not injector.power.real):
        return (entry.p_mw or injector.rating or injector.unscaled.real) * _megawatt(injector)
    return injector.power


def _check_units(column: _Column, injector: Injector, entry: DeviceEntry | None, power: Array) -> None:
    size = max(abs(_nominal(injector, entry)), injector.rating, (entry and entry.p_mw) or 0.0)
    if (peak := abs(power).max()) > MAX_FACTOR * size > 0:
        kind = "MW" if column.in_mw else "factors, with 1 for the nominal power"
        unit = "kW" if column.in_mw else "%"
        raise InputError(
            f"{column.name} takes {injector.name} from a nominal {size:.3g} MW to {peak:g} MW;"
            f" the column must hold {kind}, or end in its unit, such as ({unit})"
        )
    # At a standstill a plant draws a little, which counts as nothing.
    if entry and entry.kind in RENEWABLE and -power.min() > 0.05 * max(size, power.max()):
        raise InputError(f"{column.name} takes {injector.name} to {power.min():g} MW; generation must be positive")


def _check_weather(series: Series, injectors: Sequence[Injector], chosen: Mapping[int, DeviceEntry], fix: str) -> None:
    constant, weather = [n for n in range(len(injectors)) if not series.drives(n)], _weather(injectors, chosen)
    for kind in ("solar", "wind"):
        if lacking := [injectors[n].name for n in constant if weather[n] == kind and n in chosen]:
            raise InputError(f"no column says what the weather offers {listing(lacking, 5)}; {fix.format(kind)}")
    renewable = [n for n in constant if weather[n] or (n in chosen and chosen[n].kind in RENEWABLE)]
    if steady := [injectors[n].name for n in renewable if injectors[n].power]:
        log.warning("The series has no column for %s, whose power is the same day and night.", listing(steady, 5))
