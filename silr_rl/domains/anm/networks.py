"""A user's gym-anm network: from JSON or YAML, or from Python as a dictionary or an environment class."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from gym_anm.envs import ANM6Easy, ANMEnv
from gym_anm.envs.anm6_env.network import network as anm6_network
from gym_anm.simulator import Simulator
from gym_anm.simulator.components import Bus, ClassicalGen, Load, RenewableGen, StorageUnit, TransmissionLine, devices
from gym_anm.simulator.components.constants import headers_branch, headers_bus, headers_dev
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from silr_rl.domains.anm.grid import ANM6_NAMES, Grid, make_simulator, read_grid
from silr_rl.domains.fields import read_number
from silr_rl.errors import USER_FAULTS, InputError, brief, first_line, gist, located, unknown
from silr_rl.runtime.imports import code_files, import_named
from silr_rl.store.reading import fold_keys, read_document

# gym-anm builds a dense admittance matrix, which takes 400 MB at this size.
MAX_BUSES = 5_000

_HEADERS: Mapping[str, Sequence[str]] = {"bus": headers_bus, "device": headers_dev, "branch": headers_branch}
_IDS = ("BUS_ID", "BUS_TYPE", "DEV_ID", "DEV_TYPE", "F_BUS", "T_BUS")
_DEVICES = {-1: Load, 0: ClassicalGen, 1: ClassicalGen, 2: RenewableGen, 3: StorageUnit}

Row = list[float | None]
# Where a bus, device or branch stands in its source, given the table and the item's id.
Place = Callable[[str, Any], str]


def grid_files(source: str) -> list[Path]:
    return code_files(code[0]) if (code := _as_code(source)) else [Path(source).expanduser()]


def _as_code(source: str) -> tuple[str, str] | None:
    if source.endswith(".py"):
        return source, "network"  # as gym-anm's own files call it
    module, colon, name = source.rpartition(":")
    return (module, name) if colon and not Path(source).suffix.lower().startswith((".json", ".yaml", ".yml")) else None


def load_grid(source: str) -> Grid:
    if code := _as_code(source):
        found = import_named("a grid", *code, "network or ANMEnv subclass", _is_network)
    else:
        found = read_document(Path(source).expanduser())
    with located(source), _without_notices():
        simulator, place = _from_class(found) if isinstance(found, type) else _from_tables(found)
        _check_usable(simulator, place)
        return read_grid(simulator)


def grid_of(environment: Any, simulator: Any) -> Grid:
    """ANM6Easy's devices keep their names, and its prompt, while they stand on its tree of rated lines."""
    _check_usable(simulator, _by_id)
    as_anm6 = (
        isinstance(environment, ANM6Easy)
        and [[device.dev_id, device.bus_id, device.type] for device in simulator.devices.values()]
        == anm6_network["device"][:, :3].tolist()
        and [[*ends] for ends, branch in simulator.branches.items() if branch.rate < math.inf]
        == anm6_network["branch"][:, :2].tolist()
    )
    return read_grid(simulator, ANM6_NAMES if as_anm6 else None)


def _by_id(table: str, key: Any) -> str:
    return f"{table} {key}"


@contextmanager
def _without_notices() -> Iterator[None]:
    """gym-anm logs each default that it fills in."""
    devices.logger.disabled = True
    try:
        yield
    finally:
        devices.logger.disabled = False


def _is_network(value: Any) -> bool:
    if isinstance(value, type):
        return issubclass(value, ANMEnv) and value is not ANMEnv
    return isinstance(value, Mapping) and "bus" in value


def _from_class(environment: type) -> tuple[Any, Place]:
    try:
        return environment().simulator, _by_id
    except USER_FAULTS as error:
        raise InputError(f"the environment cannot be created without arguments: {gist(error)}") from error


def _from_tables(document: Any) -> tuple[Any, Place]:
    if not isinstance(document, Mapping):
        raise InputError(f"expected an object with baseMVA, bus, device and branch, found {brief(document)}")
    fields = fold_keys(dict(document))
    with located("baseMVA"):
        base = read_number(fields.get("basemva"), 1e-6)
    tables = {table: _read_rows(table, fields.get(table)) for table in _HEADERS}
    if len(tables["bus"]) > MAX_BUSES:
        raise InputError(f"has more than the limit of {MAX_BUSES:,} buses")
    bus_ids = [row[0] for row in tables["bus"]]
    numbers: dict[tuple[str, Any], int] = {}
    for table, rows in tables.items():
        for number, row in enumerate(rows, 1):
            with located(f"{table} row {number}"):
                key = _check_row(table, row, bus_ids, base)
                if (earlier := numbers.setdefault((table, key), number)) != number:
                    raise InputError(f"row {earlier} already has this {table}, and gym-anm allows only one")
    try:
        simulator = make_simulator({"baseMVA": base, **{t: np.array(rows, object) for t, rows in tables.items()}})
    except Exception as error:  # gym-anm's errors share no base class
        raise InputError(first_line(error)) from error
    return simulator, lambda table, key: f"{table} row {numbers[table, key]}"


def _read_rows(table: str, given: Any) -> list[Row]:
    """A row is a list in gym-anm's order of columns, or an object that may leave the optional ones out."""
    if not isinstance(given, list | tuple | np.ndarray) or not len(given):
        raise InputError(f"{table}: expected a list of rows, found {brief(given)}")
    headers, rows = _HEADERS[table], []
    for number, row in enumerate(given, 1):
        with located(f"{table} row {number}"):
            if isinstance(row, Mapping):
                named = {key.upper(): value for key, value in fold_keys(dict(row)).items()}
                if strange := named.keys() - set(headers):
                    raise unknown("column", min(strange), headers)
                row = [named.get(header) for header in headers]
            if not isinstance(row, list | tuple | np.ndarray) or len(row) != len(headers):
                raise InputError(f"needs the {len(headers)} columns {', '.join(headers)}")
            rows.append([_read_cell(header, value) for header, value in zip(headers, row, strict=True)])
    return rows


def _read_cell(header: str, value: Any) -> float | None:
    if header not in _IDS and (value is None or value == "None" or value in (math.inf, -math.inf)):
        return None
    with located(header):
        number = read_number(value)
        if header in _IDS and not number.is_integer():
            raise InputError(f"must be a whole number, not {number:g}")
    return int(number) if header in _IDS else number


def _check_row(table: str, row: Row, bus_ids: Sequence[Any], base: float) -> Any:
    """gym-anm's own checks, a row at a time so that an error has a place. Returns the row's id."""
    for header, value in zip(_HEADERS[table], row, strict=True):
        if table != "bus" and header.endswith(("BUS", "BUS_ID")) and value not in bus_ids:
            raise InputError(f"{header}: there is no bus {value}")
    if table == "device" and row[2] not in _DEVICES:
        raise InputError(f"DEV_TYPE is -1 (load), 0 (slack), 1 or 2 (generators) or 3 (battery), not {row[2]}")
    try:
        if table == "bus":
            return Bus(row).id
        if table == "device":
            return _DEVICES[int(row[2] or 0)](row, bus_ids, base).dev_id
        return _branch_id(TransmissionLine(row, base, bus_ids))
    except Exception as error:  # gym-anm's errors share no base class
        raise InputError(first_line(error)) from error


def _branch_id(branch: Any) -> str:
    return "-".join(map(str, sorted((branch.f_bus, branch.t_bus))))


def _check_usable(simulator: Simulator, place: Place) -> None:
    """What gym-anm accepts, and then solves wrongly or not at all."""
    buses, branches = simulator.buses, simulator.branches
    for bus in buses.values():
        if bus.id not in range(len(buses)) or bus.is_slack != (bus.id == 0):
            raise InputError(f"{place('bus', bus.id)}: gym-anm needs buses numbered 0, 1, 2, ..., with the slack as 0")
    ends = np.array(list(branches)).reshape(-1, 2).T
    _, island = connected_components(coo_array((np.ones(len(branches)), ends), (len(buses),) * 2), directed=False)
    for bus in np.flatnonzero(island != island[0]).tolist():
        raise InputError(f"{place('bus', bus)}: bus {bus} is islanded: no branch leads from it to the slack bus")
    for branch in branches.values():
        if branch.rate == 0:
            raise InputError(f"{place('branch', _branch_id(branch))}: RATE is 0; for an unrated branch write null")
    controlled = [device for device in simulator.devices.values() if device.type > 0]
    for device in controlled:
        if not np.isfinite([device.p_min, device.p_max, device.tau_1, device.tau_2, device.tau_3 or 0.0]).all():
            fix = "give PMAX and PMIN, and with P+ or P- also QMAX and QMIN"
            raise InputError(f"{place('device', device.dev_id)}: a controlled device needs a bounded range; {fix}")
        if device.eff == 0:
            raise InputError(f"{place('device', device.dev_id)}: EFF must be above 0")
    if not controlled:
        raise InputError("has no generator or battery, so there is nothing to control")
