"""A synthetic feeder of three buses, with two loads and a generator called `roof`."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import pandapower as pp
import pytest

from silr_rl.domains.registry import get_domain
from tests.networks import describe


@cache
def _lines():
    net = pp.create_empty_network()
    pp.create_buses(net, 3, 20)
    pp.create_ext_grid(net, 0)
    pp.create_lines_from_parameters(net, [0, 1], [1, 2], 3, 0.3, 0.13, 200, 0.25)
    return net


def feeder(names=("town", "mill"), mw=(1, 3), **roof):
    """The first load is at the far end, so that the flows tell it from the others."""
    net = deepcopy(_lines())
    for n, (name, p) in enumerate(zip(names, mw, strict=True)):
        pp.create_load(net, 1 if n else 2, p, p / 4, name=name)
    pp.create_sgen(net, 2, **{"p_mw": 1, "name": "roof"} | roof)
    return net


def grid(folder, net, series=None, **keys):
    folder = Path(mkdtemp(dir=folder))
    if series:
        (folder / "series.csv").write_text(series)
        keys["series"] = "series.csv"
    # A file's round trip would take most of each test's time.
    with patch("silr_rl.domains.grid.network.load_net", return_value=net):
        return get_domain(describe(folder, network="feeder", **{"devices": []} | keys))


def assert_flows(domain, fields, net):
    pp.runpp(net, numba=False)
    found = domain.inspect(domain.load(fields)).tables["loading_percent"]
    expected = {f"line_{row}": value for row, value in net.res_line.loading_percent.items() if f"line_{row}" in found}
    assert expected
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.01)
