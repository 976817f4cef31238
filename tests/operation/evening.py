"""One line that carries 2 MW, to a town that draws 1 MW, and 3 MW from 18:00 to 20:00. Its battery must cover that."""

import pandapower as pp
import yaml

BATTERY = {"kind": "battery", "name": "store", "bus": 1, "p_mw": 2, "mwh": 4, "efficiency": 1}
SOLAR = {"kind": "solar", "name": "roof", "bus": 1, "p_mw": 5}


def demand(hour):
    return 3 if hour % 24 in (18, 19) else 1


def write_evening(folder, days=3, devices=(BATTERY,), separator=",", **columns):
    """Each of `columns` gives a cell from the hour since the start."""
    net = pp.create_empty_network()
    pp.create_ext_grid(net, pp.create_bus(net, 10))
    pp.create_load(net, pp.create_bus(net, 10), 1, name="town")
    pp.create_line_from_parameters(net, 0, 1, 0.1, 0.01, 0.01, 0, max_i_ka=2 / 10 / 3**0.5)
    pp.to_json(net, folder / "line.json")
    columns = {"town": demand, **columns}
    rows = [["time", *columns]]
    rows += [
        [f"2030-01-{1 + n // 24:02} {n % 24:02}:00", *(cell(n) for cell in columns.values())] for n in range(24 * days)
    ]
    (folder / "days.csv").write_text("\n".join(separator.join(map(str, row)) for row in rows))
    (folder / "line.yaml").write_text(
        yaml.safe_dump({"network": "line.json", "series": "days.csv", "devices": [*devices]})
    )
    return f"grid:{folder / 'line.yaml'}"
