"""A series drives the elements as it says. Expected flows are pandapower's, with the powers set by hand."""

import json
import random
from copy import deepcopy
from datetime import datetime, timedelta

import pandapower as pp
import pandas as pd
import pytest
import simbench
from pandapower import networks

from silr_rl import InputError, operate
from silr_rl.domains.registry import get_domain
from tests.networks import describe
from tests.small_feeder import assert_flows, feeder, grid

HOURS = ("2025-05-12 10:00", "2025-05-12 11:00", "2025-05-12 12:00")
ROOF = {"kind": "solar", "name": "roof"}


def table(header, *columns, times=HOURS):
    return "\n".join([f"time,{header}", *(",".join(map(str, row)) for row in zip(times, *columns, strict=True))])


def seen(domain, policy=lambda fields: "hold()", split="", **options):
    """The state that a controller is shown at each tick."""
    shown = {}
    operate(
        lambda own: policy(shown.setdefault(own.fields["tick"], own.fields)), domain.name + split, calls=1, **options
    )
    return shown


@pytest.mark.slow
@pytest.mark.parametrize(
    ("saved", "device", "column", "cells", "mw"),
    [
        ({"controllable": True}, None, "roof", (1, 12, 6), 12),
        ({}, ROOF | {"p_mw": 5}, "roof", (1, 12, 6), 12),
        ({}, ROOF | {"kind": "wind"}, "wind", (1, 1.2, 0), 1.2),
        ({}, ROOF | {"kind": "generator"}, "roof", (1, 12, 6), 12),
        ({"controllable": True, "min_p_mw": 0.5, "max_p_mw": 2}, None, "generation", (1, 0.1, 1), 0.1),
        ({"p_mw": 0}, ROOF | {"p_mw": 5}, "solar", (0.1, 0.8, 0.4), 4),
        ({"p_mw": 1}, ROOF | {"p_mw": 5}, "generation", (0.1, 0.8, 0.4), 4),
        ({"p_mw": 0, "max_p_mw": 5}, ROOF | {"kind": "wind"}, "wind", (0.1, 0.8, 0.4), 4),
        ({"p_mw": 5, "scaling": 0}, ROOF, "solar", (0.1, 0.8, 0.4), 4),
        ({"p_mw": 5, "scaling": 0.5}, ROOF, "solar", (0.1, 0.8, 0.4), 2),
        ({"p_mw": 0}, ROOF, "roof", (1, 12, 6), 12),
        ({"p_mw": 0}, ROOF | {"kind": "generator"}, "roof", (1, 12, 6), 12),
        ({}, ROOF, "roof [kW]", (100, 3000, 600), 3),
        ({"p_mw": 5}, ROOF, "solar", ("10%", "80%", "0%"), 4),
    ],
)
def test_a_device_gives_what_its_column_says(saved, device, column, cells, mw, tmp_path):
    domain = grid(tmp_path, feeder(**saved), table(column, cells), devices=[device] if device else [])
    assert_flows(domain, {"time_step": 1}, feeder(p_mw=mw))
    assert_flows(
        domain, {"time_step": 1, "p_mw": {"roof": mw / 2 if mw > 1 else 1}}, feeder(p_mw=mw / 2 if mw > 1 else 1)
    )


@pytest.mark.parametrize("kind", ["wind", "generator"])
def test_a_generator_that_holds_its_voltage_follows_its_column(kind, tmp_path):
    def with_gen(mw):
        pp.create_gen(net := feeder(), 1, mw, vm_pu=1.01, name="hill")
        return net

    domain = grid(tmp_path, with_gen(1), table("hill", (1, 9, 2)), devices=[{"kind": kind, "name": "hill"}])
    assert_flows(domain, {"time_step": 1}, with_gen(9))


def test_a_marked_storage_follows_its_column(tmp_path):
    def with_storage(mw):
        pp.create_storage(net := feeder(), 2, mw, max_e_mwh=100, name="cell")
        return net

    domain = grid(tmp_path, with_storage(0.5), table("cell", (0, 3, -1)), devices=[{"kind": "battery", "name": "cell"}])
    assert_flows(domain, {"time_step": 1}, with_storage(3))


def test_a_load_that_was_saved_at_zero_can_be_shed(tmp_path):
    domain = grid(tmp_path, feeder(mw=(0, 3)), table("town", (1, 8, 2)), devices=[{"kind": "shed", "name": "town"}])
    expected = feeder(mw=(0, 3))
    expected.load.loc[0, "p_mw"] = 3
    assert_flows(domain, {"time_step": 1, "p_mw": {"town": 5}}, expected)


def test_an_overload_from_a_column_is_a_violation_in_operation(tmp_path):
    domain = grid(tmp_path, feeder(controllable=True), table("roof", (1, 15, 6)))
    assert operate("hold", domain.name).summary["violation_ticks"] == 1


def test_a_generator_follows_its_column_until_a_call_sets_it(tmp_path):
    text = table("roof", (1, 2, 3, 3, 5, 6), times=pd.date_range("2025-05-12", periods=6, freq="h"))
    domain = grid(tmp_path, feeder(), text, devices=[ROOF | {"kind": "generator"}])
    left = seen(domain, foresight=True)
    assert [own["p_mw"]["roof"] for own in left.values()] == [2, 3, 3, 5, 6]
    held = seen(domain, lambda own: "roof(3)" if own["tick"] == 2 else "hold()", foresight=True)
    assert [own["p_mw"]["roof"] for own in held.values()] == [2, 3, 3, 3, 3]
    for fields in (left[4], held[4]):
        state = {key: value for key, value in fields.items() if key not in ("track", "tick", "calls", "known")}
        assert domain.dump(domain.load(state)) == state


def test_only_a_rating_limits_what_generation_scale_gives(tmp_path):
    domain = grid(tmp_path, feeder(), devices=[ROOF], scenarios={"generation_scale": [3, 4]})
    assert_flows(domain, {"generation_scale": 3}, feeder(p_mw=3))
    start = domain.load(drawn := domain.sample(random.Random(0), "train"))
    assert drawn["available_mw"]["roof"] > 2
    assert domain.curtailed_mwh([start, domain.apply(start, domain.hold(start))]) == [0, 0]
    assert_flows(grid(tmp_path, feeder(), devices=[ROOF | {"p_mw": 2}]), {"generation_scale": 3}, feeder(p_mw=2))


def test_unmarked_panels_follow_the_sun(tmp_path):
    net = feeder(type="PV")
    pp.create_sgen(net, 1, 2, name="field")
    domain = grid(tmp_path, net, table("solar", (1, 0, 1)), devices=[{"kind": "solar", "name": "field"}])
    assert_flows(domain, {"time_step": 1}, feeder(p_mw=0))


@pytest.mark.slow
def test_generators_with_a_scaling_of_zero_are_devices_at_a_standstill(tmp_path):
    domain = get_domain(describe(tmp_path, network="mv_oberrhein", devices=[{"kind": "solar", "name": "*"}]))
    net = networks.mv_oberrhein()
    assert len(domain.calls(domain.load({}))) == len(net.sgen)
    assert_flows(domain, {}, net)
    net.sgen["scaling"] = 1.0
    assert_flows(domain, {"available_mw": dict(zip(net.sgen.name, net.sgen.p_mw.round(9), strict=True))}, net)


@pytest.mark.parametrize(
    ("saved", "devices", "text", "message"),
    [
        ({}, [ROOF], table("load", (1, 1, 1)), "weather offers roof; add a column `solar`"),
        ({}, [ROOF | {"kind": "wind"}], table("town", (1, 1, 1)), "weather offers roof; add a column `wind`"),
        ({"type": "WP", "controllable": True}, [], table("load", (1, 1, 1)), "weather offers roof"),
        ({"p_mw": 0}, [ROOF], None, "roof is marked as solar, but has nothing to set"),
        ({"scaling": 0}, [], table("generation", (1, 1, 1)), "have no effect.*`scaling` of 0"),
        ({}, [ROOF], table("roof", (0, -1, -0.5)), "generation must be positive"),
        ({}, [], table("town,load_0", (1, 1, 1), (2, 2, 2)), "town has two columns"),
        ({}, [], table("load", (1, 1, 1), times=("1/1/24 0:00", "1/1/24 1:00", "n/a")), "'n/a' is not written as"),
        ({}, [], table("load", (1, 1, 1), times=(*HOURS[:2], "")), "row 4: needs a time"),
        ({}, [], table("load", (1, 1, 1), times=HOURS[::-1]), "must rise"),
        ({}, [], table("load", (1, 1), times=("01/06/2024", "02/06/2024")), "day and month could be either way"),
        ({}, [], table("load", (1, 1, 1), times=[f"2025-05-12 0{h}:00" for h in (0, 1, 3)]), "01:00' to .*03:00"),
        ({}, [], table("town", (1, 1, 1)).replace("town", "town\n,kWh"), "unknown column 'town .kwh.'"),
        ({}, [], "load\n1\n2\n1\n2\n6", "row 6: is the sum of the rows above"),
    ],
)
def test_what_would_be_misread_is_refused(saved, devices, text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        grid(tmp_path, feeder(**saved), text, devices=devices)


STAMPS = [datetime(2024, 6, 1, 22) + timedelta(hours=n) for n in range(4)]
FACTORS = (0.5, 0.75, 1.25, 1.5)


def sheet(pattern, header="time,load", *more):
    return "\n".join(
        [header, *(pattern.format(t=t, x=x, n=n) for n, (t, x) in enumerate(zip(STAMPS, FACTORS, strict=True))), *more]
    )


CLEAN = sheet("{t},{x}")
SPREADSHEETS = {
    "day first": sheet("{t:%d/%m/%Y %H:%M},{x}"),
    "month first": sheet("{t.month}/{t.day}/{t:%y %I:%M:%S %p},{x}"),
    "German": sheet("{t.day}.{t.month}.{t.year} {t.hour}:00;{x}", "Zeit;load", "Summe;4")
    .replace(".5", ",5")
    .replace(".75", ",75")
    .replace(".25", ",25"),
    "month's name": sheet("{t:%d-%b-%Y %H:%M},{x}"),
    "24:00": CLEAN.replace("2024-06-02 00:00:00", "2024-06-01 24:00"),
    "date and time": sheet("{t:%Y/%m/%d},{t:%H:%M},{x}", "Date,Time,load"),
    "times alone": sheet("{t:%H:%M},{x}"),
    "rounding": CLEAN.replace("23:00:00", "22:59:59.999"),
    "remarks": sheet("{t},{x},[checked {n},", "time,load,remarks,Wetter"),
    "totals": sheet("{t},{x}", "time,load", "Total,4000", "Average,1", "Exported by the control room"),
    "bare totals": sheet("{t},{x}", "time,load", ",4"),
    "units": sheet("{t},{x:.0%}", "time,load\n,-"),
    "days as numbers": table("load", FACTORS, times=("45444.91667", "45444.95833", "45445", "45445.04167")),
    "index of times": sheet("{t},{x}", ",load"),
    "index saved twice": sheet("{n},{n},{t},{x}", ",Unnamed: 0,time,load"),
}


@pytest.mark.parametrize("text", SPREADSHEETS.values(), ids=SPREADSHEETS)
def test_a_spreadsheet_reads_as_a_clean_file(text, tmp_path):
    domain = grid(tmp_path, feeder(), text)
    assert {row: own["known"]["hour"] for row, own in seen(domain).items()} == {1: 23, 2: 0, 3: 1}
    assert [domain.scenario_day(domain.load({"time_step": row})) for row in range(4)] == [0, 0, 1, 1]
    assert_flows(domain, {"time_step": 2}, feeder(mw=(1.25, 3.75)))


def test_an_index_of_times_sets_the_clock_and_must_agree_with_step_minutes(tmp_path):
    text = ",load\n2025-05-12 10:00,1\n2025-05-12 10:15,0.9"
    assert seen(grid(tmp_path, feeder(), text, step_minutes=15))[1]["known"]["hour"] == 10.25
    with pytest.raises(InputError, match="15 minutes apart, but step_minutes is 60"):
        grid(tmp_path, feeder(), text, step_minutes=60)


def test_a_single_day_that_reads_two_ways_is_said_to(tmp_path, caplog):
    domain = grid(tmp_path, feeder(), table("load", (1, 1), times=("01/06/2024 00:00", "01/06/2024 00:30")))
    assert "may be 2024-06-01 or 2024-01-06" in caplog.text
    assert seen(domain)[1]["known"]["hour"] == 0.5


@pytest.mark.parametrize("pattern", ["%Y-%m-%dT%H:%M%z", "%d.%m.%Y %H:%M"])
@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Europe/Berlin", "2025-03-29 20:00"),
        ("Europe/Berlin", "2025-10-25 20:00"),
        ("America/Denver", "2025-11-01 20:00"),
    ],
)
def test_hours_and_days_are_the_local_clocks_when_it_changes(zone, start, pattern, tmp_path):
    times = pd.date_range(start, periods=32, freq="h", tz=zone)
    domain = grid(tmp_path, feeder(), table("load", [1] * 32, times=times.strftime(pattern)))
    for split, day in (("test", 1), ("dev", 2)):
        expected = {row: t.hour for row, t in enumerate(times) if (t.date() - times[0].date()).days == day}
        assert {row: own["known"]["hour"] for row, own in seen(domain, split=f":{split}").items()} == expected


@pytest.mark.parametrize("policy", ["rule", "opf", "random", "planner"])
def test_a_network_without_devices_gives_a_result_or_says_so(policy, silr, tmp_path):
    domain = grid(tmp_path, feeder(), table("load", (1, 7, 1)))
    ran = silr("operate", "--policy", policy, "--timeline", domain.name, "--json")
    if ran.code:
        assert (ran.code, "flags nothing as controllable" in ran.err) == (2, True)
    else:
        assert json.loads(ran.out)["violation_ticks"] == 1


@pytest.mark.slow
def test_simbenchs_generators_and_storage_have_their_own_profiles(monkeypatch, tmp_path):
    net, row = simbench.get_simbench_net("1-MV-rural--2-sw"), 26_921
    monkeypatch.setattr(simbench, "get_simbench_net", lambda _: deepcopy(net))
    domain = get_domain(describe(tmp_path, network="1-MV-rural--2-sw", devices=[]))
    for (name, column), values in simbench.get_absolute_values(net, True).items():
        if len(net[name]):
            net[name][column] = values.loc[row]
    assert net.sgen.p_mw.sum() == pytest.approx(15.53, abs=0.005)
    assert_flows(domain, {"time_step": row}, net)
    stamp = datetime.strptime(net.profiles["load"].time[row], "%d.%m.%Y %H:%M")
    assert domain.network.series.clock.hours[row] == stamp.hour + stamp.minute / 60


def test_panels_that_are_added_to_a_network_with_profiles_need_one(tmp_path):
    net = feeder()
    net.profiles, net.load["profile"] = {"load": pd.DataFrame({"time": HOURS, "h_pload": 1.0, "h_qload": 1.0})}, "h"
    with pytest.raises(InputError, match="weather offers solar1; name its `profile`"):
        grid(tmp_path, net, devices=[{"kind": "solar", "bus": 1, "p_mw": 1}])


def test_a_band_in_percent_is_told_its_unit(tmp_path):
    with pytest.raises(InputError, match=r"voltage_band: .* not 105; write it in p\.u\."):
        grid(tmp_path, feeder()).load({"voltage_band": [95, 105]})
