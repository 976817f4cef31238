"""From a dataset's name or schema to a CityLearn environment in which only the batteries act."""

import csv
import inspect
import math
import re
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from silr_rl.domains.citylearn.package import contained, require_citylearn
from silr_rl.domains.citylearn.synthetic import write_district
from silr_rl.domains.fields import read_number
from silr_rl.errors import InputError, brief, first_line, gist, listing, located
from silr_rl.runtime.progress import log
from silr_rl.runtime.trust import require_consent
from silr_rl.store.reading import read_document
from silr_rl.store.records import stored_record
from silr_rl.store.tables import read_table

# By a building's key, the class in `citylearn.data` whose arguments are the table's columns.
_TABLES = {
    "energy_simulation": "EnergySimulation",
    "weather": "Weather",
    "pricing": "Pricing",
    "carbon_intensity": "CarbonIntensity",
}
_CATALOGUED = ("electrical_storage", "pv")
_NO_VALUE = ("none", "nan", "na", "n/a", "#n/a", "null")
_NEEDED = (
    *("month", "hour", "day_type", "non_shiftable_load"),
    *("dhw_demand", "cooling_demand", "heating_demand", "solar_generation"),
)


def open_environment(source: str | None) -> tuple[Any, list[Path]]:
    """`source` is a schema.json or its folder, one of CityLearn's names, or None for the synthetic district.

    The dataset's files come with the environment.
    """
    require_citylearn()
    if source is None:
        log.info("CityLearn: using the package's synthetic district")
        with TemporaryDirectory() as folder:
            return _open_schema(write_district(Path(folder)), offline=True)[0], []
    if (path := Path(source).expanduser()).exists():
        return _open_schema(path / "schema.json" if path.is_dir() else path, offline=True)
    if not re.fullmatch(r"[\w-]+", source):
        raise InputError(f"{source}: no such file or folder")
    return _open_schema(_fetch(source), offline=None)


def _fetch(name: str) -> Path:
    """CityLearn looks in its cache and under CITYLEARN_LOCAL_DATASETS_PATH, and otherwise downloads."""
    log.info("Asking CityLearn for the dataset %s", name)
    with contained():
        from citylearn.data import DataSet

        try:
            return Path(DataSet().get_dataset(name))
        except Exception as error:  # it raises plain exceptions
            cause = first_line(error)[:200]
            raise InputError(
                f"{brief(name)} is no folder, and CityLearn has no such dataset at hand: {cause}"
            ) from error


def _open_schema(path: Path, offline: bool | None) -> tuple[Any, list[Path]]:
    schema = read_document(path)
    with located(path), stored_record("a CityLearn schema"):
        schema["root_directory"] = str(path.parent / Path(schema.get("root_directory") or "").expanduser())
        schema["random_seed"] = schema.get("random_seed") or 0  # the batteries' efficiency curves are drawn from it
        included = {name: home for name, home in schema["buildings"].items() if home.get("include", True)}
        _check_supported(schema, included)
        # CityLearn picks these from catalogues, which it keeps apart from its datasets and downloads once.
        catalogued = {key for home in included.values() for key in _CATALOGUED if (home.get(key) or {}).get("autosize")}
        if "pv" in catalogued and not find_spec("PySAM"):
            raise InputError("an autosized pv needs PySAM: pip install nrel-pysam")
        # What the dataset asks of an agent plays no part here.
        schema["actions"]["electrical_storage"] = {"active": True}
        schema["observations"]["net_electricity_consumption"] = {"active": True, "shared_in_central_agent": False}
        schema["reward_function"] = {"type": "citylearn.reward_function.RewardFunction", "attributes": None}
        rows = schema["simulation_end_time_step"] + (schema.get("terminal_observation_padding") is not True)
        tables = {
            Path(schema["root_directory"], h[key]): key for h in included.values() for key in _TABLES if h.get(key)
        }
    if code := sorted(set(_code_named(schema))):
        require_consent(path, f"the code in {listing(code)}", str(path.resolve()), str(path))
    with contained(), TemporaryDirectory() as folder:
        from citylearn.citylearn import CityLearnEnv

        # CityLearn reads only the plainest CSV, so it gets a clean copy of each table.
        for number, (table, key) in enumerate(tables.items()):
            if table.suffix.lower() == ".csv":
                _copy_table(table, copy := Path(folder, f"{number}.csv"), key, rows)
                for home in included.values():
                    if home.get(key) and Path(schema["root_directory"], home[key]) == table:
                        home[key] = str(copy)
        try:
            environment = CityLearnEnv(
                schema,
                offline=None if catalogued else offline,
                central_agent=True,
                interface="flat",
                active_observations=["net_electricity_consumption"],
                active_actions=[["electrical_storage" if _has_battery(home) else ""] for home in included.values()],
                simulate_power_outage=False,
                rolling_episode_split=False,
                random_episode_split=False,
            )
        except Exception as error:  # it raises whatever a wrong schema happens to cause
            advice = "; offline, autosizing needs CityLearn's data/misc in CITYLEARN_LOCAL_MISC_PATH" * bool(catalogued)
            raise InputError(f"{path}: CityLearn cannot load it: {gist(error)}{advice}") from error
    return environment, [path, *tables]


def _has_battery(home: Mapping[str, Any]) -> bool:
    return bool(home.get("electrical_storage")) and "electrical_storage" not in (home.get("inactive_actions") or ())


def _check_supported(schema: Mapping[str, Any], included: Mapping[str, Any]) -> None:
    """The shadow is a battery alone, so anything else that would change its power is refused."""
    if schema.get("topology_mode", "static") != "static":
        raise InputError("topology_mode: only a static district is supported")
    if (schema.get("robustness") or {}).get("enabled"):
        raise InputError("robustness: its events would change the batteries' actions; set `enabled` to false")
    for name, home in included.items():
        if home.get("electrical_service"):
            raise InputError(f"{name}: electrical_service would clip the battery's power; remove the key")
    if not any(map(_has_battery, included.values())):
        raise InputError("no building has an active electrical_storage, so there is nothing to control")


def _code_named(part: Any) -> Iterator[str]:
    """The classes that CityLearn would import from outside itself, and the occupants' models that it would unpickle."""
    for key, value in part.items() if isinstance(part, dict) else ():
        foreign = key == "type" and "." in str(value) and not str(value).startswith("citylearn.")
        if foreign or (str(key).startswith("setpoint_") and "_model_file" in str(key)):
            yield str(value)
        yield from _code_named(value)


def _copy_table(path: Path, copy: Path, kind: str, needed_rows: int) -> None:
    """CityLearn would take an empty cell or a negative load without a word, and name no file for other faults."""
    from citylearn import data

    columns = inspect.signature(getattr(data, _TABLES[kind])).parameters
    needed = _NEEDED if kind == "energy_simulation" else ()
    rows, others = [], set[str]()
    for place, row in read_table(path, keep_empty=True):
        others |= row.keys() - columns.keys()
        rows.append(clean := {name: row.get(name) for name in columns if name in row or name in needed})
        for column, value in clean.items():
            try:  # `located` on each of a year's cells would take a second
                if column in needed or str(value).lower() not in _NO_VALUE:
                    number = read_number(value, 0 if column in needed else -math.inf)
                    clean[column] = number if isinstance(value, str) else value
                elif kind == "weather":  # elsewhere a reading may be missing
                    raise InputError("needs a value")
            except InputError as error:
                raise InputError(f"{place}: the column {column}: {error}") from error
    if len(rows) < max(needed_rows, 1):
        raise InputError(
            f"{path}: has {len(rows):,} rows, and the schema's simulation_end_time_step needs {needed_rows:,}"
        )
    required = [name for name, c in columns.items() if c.default is c.empty and c.kind is not c.VAR_KEYWORD]
    if lacking := [name for name in required if name not in rows[0]]:
        raise InputError(f"{path}: CityLearn needs the column {listing(lacking)}")
    if others:
        log.warning("%s: CityLearn does not read the column %s.", path, listing(sorted(others)))
    with copy.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
