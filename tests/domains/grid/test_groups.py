"""One lever for many elements, against the same changes made by hand."""

import json

import numpy as np
import pandapower as pp
import pytest
from pandapower import networks

from silr_rl import InputError, operate
from tests.controlled import after, assert_solves, cigre, solved
from tests.small_feeder import feeder, grid

TOWN = {"kind": "shed", "name": "Load R*", "share": 0.4, "group": "town"}
ROOFS = {"kind": "solar", "name": "PV *", "q_mvar": 0.01, "group": "All roofs"}
STORES = {"kind": "battery", "name": "Battery *", "mwh": 2, "group": "stores"}
TAPS = {"kind": "tap", "name": "*", "group": "taps"}


def test_every_member_goes_the_same_share_of_its_way(tmp_path):
    domain, net = grid(tmp_path, cigre(), devices=[TOWN, ROOFS, STORES, TAPS]), cigre()
    assert [lever.name for lever in domain.levers] == ["town", "stores", "all_roofs", "all_roofs_q", "taps", "cap_6"]
    assert_solves(domain, [after(domain)], [net])
    homes, roofs = net.load.name.str.startswith("Load R"), net.sgen.name.str.startswith("PV")
    shed, offered = 0.25 * 0.9 * net.load.p_mw[homes].sum(), net.sgen.p_mw[roofs].sum()
    calls = f"town({shed})", f"all_roofs({offered / 3}, 0.04)", "stores(0.2)", "taps(-2)"
    state = after(domain, *calls, load_scale=0.9, soc_mwh={"Battery 2": 0})
    assert domain.load(json.loads(json.dumps(domain.dump(state)))) == state
    net.load.scaling, net.trafo.tap_pos = np.where(homes, 0.75 * 0.9, 0.9), -2
    net.sgen.loc[roofs, "p_mw"] /= 3
    net.sgen.loc[roofs, "q_mvar"] = 0.005
    # They charge at 0.6 and 0.2 MW, and can go 1.2 and 0.2 MW from there, since the second is empty.
    net.storage.p_mw = np.array([0.6, 0.2]) - np.array([1.2, 0.2]) / 1.4
    assert_solves(domain, [state], [net])
    losses = sum(solved(net)[f"res_{table}"].pl_mw.sum() for table in ("line", "trafo"))
    assert domain.read([state])[0].cost == pytest.approx(losses + 10 * shed + offered * 2 / 3 + 4 * 0.01, abs=1e-6)


@pytest.mark.slow
def test_one_call_sheds_a_fifth_of_oberrhein_and_clears_its_transformer(tmp_path):
    net = networks.mv_oberrhein()
    net.load.scaling = 0.8
    domain = grid(tmp_path, net, devices=[TOWN | {"name": "*"}])
    start, end = domain.read([after(domain), after(domain, f"town({0.2 * 0.8 * net.load.p_mw.sum()})")])
    assert start.severity["loading/trafo_142"] == pytest.approx(17, abs=1)
    assert "loading/trafo_142" not in end.severity


def test_over_time_each_battery_of_a_group_keeps_its_own_charge_and_a_step_is_paid_once(tmp_path):
    net = feeder()
    pp.create_storages(net, [1, 2], 0, [1, 10], name=["small", "large"], soc_percent=50)
    series = "time,load\n" + "".join(f"2024-06-01 {hour:02}:00,1\n" for hour in range(4))
    stores = {"kind": "battery", "name": "*", "p_mw": 1, "efficiency": 1, "group": "stores"}
    bank = {"kind": "capacitor", "bus": 2, "q_mvar": 1, "name": "bank"}
    domain = grid(tmp_path, net, series, devices=[stores, bank], prices={"losses": 0, "capacitor": 3})

    def act(observation):
        return "stores(1); bank(1)" if not observation.fields["calls"] else "hold()"

    ticks = list(operate(act, domain.name, joint=True).traces())
    assert [tick["cost"] for tick in ticks] == pytest.approx([3, 0, 0])
    # In the first hour they can give 0.5 and 1 MW, so they share the one MW as 1 to 2.
    assert ticks[1]["charge"] == pytest.approx({"small": 0.5 - 1 / 3, "large": (5 - 2 / 3) / 10})


@pytest.mark.parametrize(
    ("devices", "message"),
    [
        ([TOWN, ROOFS | {"group": "Town"}], "must be of one kind"),
        ([TOWN | {"group": "Cap 6"}], "the name 'Cap 6' is taken"),
        ([TOWN, TAPS | {"group": "town"}], "the name 'town' is taken"),
        ([TOWN | {"group": True}], "expected a name for its lever"),
        ([TOWN | {"step_mw": 1e-6}], "the group 'town': step_mw: must cut the range"),
    ],
)
def test_a_group_that_makes_no_sense_is_refused(devices, message, tmp_path):
    with pytest.raises(InputError, match=message):
        grid(tmp_path, cigre(), devices=devices)
