"""From a name or a file to a pandapower network.

pandapower's own readers import and call whatever a file names, so files are taken apart here as plain tables.
"""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandapower as pp
import pandas as pd
from pandapower import networks
from pandapower.control.util.characteristic import Characteristic, LogSplineCharacteristic, SplineCharacteristic
from pandapower.io_utils import from_dict_of_dfs

from silr_rl.domains.grid.matpower import read_case
from silr_rl.errors import InputError, gist, located, unknown
from silr_rl.store.reading import MAX_FILE_BYTES, read_text

_SIMBENCH = re.compile(r"(?:simbench:)?(\d-\w+-.*)", re.IGNORECASE)
_PICKLES = (".p", ".pkl", ".pickle")
# The columns of a workbook from which pandapower would build objects.
_OBJECT_COLUMNS = ["object", "recycle", "q_max_characteristic", "q_min_characteristic", "geo"]
_UNREAD = ("name", "polynomial_cost", "piecewise_linear_cost")  # pandapower cannot take all that these may hold
_CURVES = {kind.__name__: kind for kind in (Characteristic, SplineCharacteristic, LogSplineCharacteristic)}
_CURVE_FIELDS = ("x_vals", "y_vals", "_x_vals", "_y_vals", "interpolator_kind", "kwargs", "kind", "fill_value")


def load_net(source: str) -> Any:
    path = Path(source).expanduser()
    readers = {".json": _read_json, ".xlsx": _read_workbook, ".m": read_case}
    if (suffix := path.suffix.lower()) in _PICKLES:
        raise InputError(f"{path}: a pickle can run any code when it is read; save the network with pandapower.to_json")
    if suffix not in readers:
        if suffix or path.exists():
            raise InputError(f"{path}: a network is a .json or .xlsx file of pandapower's, or a .m file of MATPOWER's")
        return _named(source)
    try:
        return readers[suffix](path)
    except InputError:
        raise
    except Exception as error:  # pandas and pandapower raise whatever a wrong table happens to cause
        raise InputError(f"{path}: not a network that can be read: {gist(error)}") from error


def _named(name: str) -> Any:
    if code := _SIMBENCH.fullmatch(name):
        if not find_spec("simbench"):
            raise InputError("SimBench's grids need its package: pip install simbench")
        import simbench

        codes = {known.lower(): known for known in simbench.collect_all_simbench_codes()}
        if code[1].lower() not in codes:
            raise unknown("SimBench code", code[1], codes.values())
        net = simbench.get_simbench_net(codes[code[1].lower()])
        # SimBench gives its taps no type, so pandapower would ignore them. At neutral, having one changes no flow.
        net.trafo.loc[net.trafo.tap_pos == net.trafo.tap_neutral, "tap_changer_type"] = "Ratio"
        return net
    makers = _makers()
    if (key := name.lower().replace("-", "_")) not in makers:
        raise unknown("network", name, makers)
    return makers[key]()


def _makers() -> dict[str, Callable[[], Any]]:
    """pandapower's networks that need no argument, each also without its `create_`."""
    makers: dict[str, Callable[[], Any]] = {}
    for name, maker in inspect.getmembers(networks, inspect.isfunction):
        needed = [p for p in inspect.signature(maker).parameters.values() if p.default is p.empty]
        if maker.__module__.startswith(networks.__name__) and all(p.kind is p.VAR_KEYWORD for p in needed):
            makers[name.lower()] = makers[name.lower().removeprefix("create_").replace("_network_", "_")] = maker
    return makers


def _read_json(path: Path) -> Any:
    document = json.loads(read_text(path))
    parts = document.get("_object", document) if isinstance(document, dict) else None
    parts = json.loads(parts) if isinstance(parts, str) else parts  # as pandapower 1.6 and 2.0 wrote it
    if not isinstance(parts, dict) or not isinstance(parts.get("bus"), dict):
        raise InputError(f"{path}: not a network from pandapower.to_json; for one of gym-anm's write anm:FILE")
    kept = {key: plain(part) for key, part in parts.items() if not key.startswith(("_", "res_")) and key not in _UNREAD}
    return _up_to_date(pp.from_json_dict({"format_version": None, **kept}), path)


def plain(part: Any) -> Any:
    """A table becomes a data frame, and a number or a list what it is. Any other object stays the text that it is."""
    if not isinstance(part, Mapping):
        return part
    if part.get("_class") == "DataFrame":
        split = json.loads(part["_object"])
        table = (
            pd.DataFrame(split["data"], split["index"] or pd.Index([], int), [*map(str, split["columns"])])
            if "data" in split
            else pd.DataFrame(split).rename(index=int)
        )
        return table.astype({name: kind for name, kind in (part.get("dtype") or {}).items() if name in table})
    if isinstance(value := part.get("_object"), list):
        return (tuple if part.get("_class") == "tuple" else list)(map(plain, value))
    if part.get("_module") == "numpy":
        return str(value).lower() == "true" if "bool" in part["_class"] else float(part["_object"])
    return {key: plain(inner) for key, inner in part.items()}


def _curve(cell: Any) -> Any:
    """One of pandapower's own characteristics, such as a transformer's impedance by its tap, from its numbers."""
    saved = json.loads(cell) if isinstance(cell, str) else cell
    if not isinstance(saved, Mapping) or (kind := _CURVES.get(saved.get("_class", ""))) is None:
        return None
    fields = plain(json.loads(saved["_object"]))
    return kind.from_dict({key: fields[key] for key in _CURVE_FIELDS if key in fields} | {"_interpolator": None})


def _read_workbook(path: Path) -> Any:
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: no such file, or larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    sheets = pd.read_excel(path, sheet_name=None, index_col=0, engine="openpyxl")
    sheets = {
        name.strip().lower(): sheet[sheet.index.notna() | sheet.notna().any(axis=1)] for name, sheet in sheets.items()
    }
    if "bus" not in sheets:
        raise InputError(f"{path}: not a network from pandapower.to_excel, since it has no sheet `bus`")
    net = from_dict_of_dfs(
        {name: sheet.drop(columns=_OBJECT_COLUMNS, errors="ignore") for name, sheet in sheets.items()}
    )
    net.bus["geo"] = sheets["bus"].get("geo")
    if "characteristic" in sheets:
        net.characteristic = sheets["characteristic"]
    if "object" in sheets.get("controller", ()):
        net.controller = sheets["controller"].assign(object=sheets["controller"].object.map(json.loads), recycle=None)
    return _up_to_date(net, path)


def _up_to_date(net: Any, path: Path) -> Any:
    empty = pp.create_empty_network()
    controllers, net.controller = net.controller, empty.controller
    net.format_version = net.format_version or net.version
    if "characteristic" in net:
        net.characteristic["object"] = net.characteristic.object.map(_curve)
    with located(path):
        pp.convert_format(net, drop_invalid_geodata=True)
    for name, table in empty.items():
        if isinstance(table, pd.DataFrame) and "name" in table and "name" not in net.setdefault(name, table):
            net[name]["name"] = None
    net.controller = controllers  # as text, from which regulators.py reads them
    return net
