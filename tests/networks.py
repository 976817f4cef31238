"""Networks and descriptions for the grid domain."""

import math

import yaml

SOLAR = {"name": "Roof 17", "kind": "solar", "bus": 17, "p_mw": 3, "q_mvar": 1}
BATTERY = {"name": "store", "kind": "battery", "bus": 32, "p_mw": 1, "mwh": 2, "efficiency": 0.9}


def describe(folder, name="grid.yaml", **keys):
    """The name of a domain: by default the 33-bus feeder with solar panels and a battery."""
    defaults = {"network": "case33bw", "voltage_band": [0.95, 1.05], "devices": [SOLAR, BATTERY]}
    (folder / name).write_text(yaml.safe_dump(defaults | keys))
    return f"grid:{folder / name}"


def with_series(folder, days=10, **keys):
    rows = [
        f"2024-06-{1 + hour // 24:02} {hour % 24:02}:00,{0.5 + 0.02 * (hour % 24):.2f},{sun(hour):.3f}"
        for hour in range(24 * days)
    ]
    (folder / "hours.csv").write_text("\n".join(["time,load,solar", *rows]))
    return describe(folder, series="hours.csv", **keys)


def sun(hour):
    return max(0.0, math.sin(math.pi * (hour % 24 - 6) / 12))


def as_matpower(case, *statements):
    def table(name):
        return (
            f"mpc.{name} = [ % {name} data\n"
            + "".join("\t" + "\t".join(map(repr, row)) + ";\n" for row in case[name].tolist())
            + "];"
        )

    head = [
        "function mpc = mine",
        "% It's a comment; with [brackets]",
        "mpc.version = '2';",
        f"mpc.baseMVA = {case['baseMVA']};",
    ]
    return (
        "\n".join(
            [*head, *map(table, ("bus", "gen", "branch")), "mpc.bus_name = {\n\t'50% load; north';\n};", *statements]
        )
        + "\n"
    )
