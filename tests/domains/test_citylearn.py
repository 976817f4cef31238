import csv
import json
import logging
import random
import re
import shutil
import socket
import subprocess
import sys
from collections import defaultdict
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from silr_rl import InputError, check_domain, evaluate, load_suite
from silr_rl.domains.citylearn.domain import CityDomain
from silr_rl.domains.citylearn.package import VERSION, contained
from silr_rl.domains.citylearn.synthetic import write_district
from silr_rl.domains.registry import get_domain
from silr_rl.domains.suites import begin, read_scenario
from silr_rl.env.rules import Env
from silr_rl.search.mining import mine
from silr_rl.verifier import Call, InvalidCall, Level, by_family
from tests.support import ROOT, edit_json, shared_file

CALM = {"idle_load_kw": 0, "import_limit_kw": 10, "export_limit_kw": 5, "soc_kwh": dict.fromkeys("12345", 3)}


def edit_table(path, edit):
    rows = [edit(number, row) for number, row in enumerate(csv.DictReader(path.read_text().splitlines()))]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def varied_district(folder):
    """Quarter-hour steps, a building without a battery, a limited depth of discharge, self-discharge and cooling."""
    schema = write_district(folder, buildings=3, days=16, seed=3)
    for number in (1, 2, 3):
        quarters = lambda n, row: {**row, "hour": n // 4 % 24 + 1, "minutes": n % 4 * 15}  # noqa: E731
        edit_table(folder / f"Building_{number}.csv", quarters)
    edit_table(folder / "Building_1.csv", lambda n, row: {**row, "cooling_demand": n % 3 / 4})
    edit_json(schema, "seconds_per_time_step", 900)
    pump = {"type": "citylearn.energy_model.HeatPump", "attributes": {"nominal_power": 9}}
    edit_json(schema, "buildings.Building_1.cooling_device", pump)
    edit_json(schema, "buildings.Building_2.electrical_storage", None)
    edit_json(schema, "buildings.Building_2.inactive_actions", ["electrical_storage"])
    edit_json(schema, "buildings.Building_3.electrical_storage.attributes.depth_of_discharge", 0.8)
    edit_json(schema, "buildings.Building_3.electrical_storage.attributes.loss_coefficient", 0.01)
    return schema


def autosized_district(folder, monkeypatch):
    """With synthetic catalogues and weather. CityLearn's download of the catalogues is answered from here."""
    schema, model = write_district(folder, buildings=1, days=365), "citylearn.energy_model."
    pv = {"type": model + "PV", "autosize": True, "autosize_attributes": {"epw_filepath": "weather.epw"}}
    edit_json(schema, "buildings.Building_1.pv", pv)
    edit_json(schema, "buildings.Building_1.electrical_storage", {"type": model + "Battery", "autosize": True})
    hours = [datetime(2021, 1, 1) + timedelta(hours=hour) for hour in range(8760)]
    (folder / "weather.epw").write_text(
        "LOCATION,Town,,,,0,45,0,0,0\n"
        + "COMMENTS\n" * 7
        + "".join(
            f"2021,{t.month},{t.day},{t.hour + 1},0,?,15,5,50,101325,0,0,0,{sun},{sun},{sun // 5}{',0' * 19}\n"
            for t in hours
            for sun in [500 * (9 <= t.hour < 15)]
        )
    )
    battery = {"capacity": 2.5, "nominal_power": 1.25, "depth_of_discharge": 0.9, "efficiency": 0.95}
    panel = {"nameplate_capacity_module_1": 400, "inverter_loading_ratio": 1.2, "tilt_1": 20, "azimuth_1": 180}
    panel |= {"bifacial_module_1": 0, "module_area": 2, "PV_system_size_DC": 4}
    files = {
        "battery_choices.yaml": json.dumps(
            {"a": {"attributes": battery | {"loss_coefficient": 0, "capacity_loss_coefficient": 0}}}
        ),
        "lbl-tracking_the_sun-res-pv.csv": ",".join(panel) + "\n" + ",".join(map(str, panel.values())),
    }
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    with contained():
        from citylearn.data import DataSet
    session = SimpleNamespace(get=lambda name: SimpleNamespace(content=files[name].encode()))
    monkeypatch.setattr(DataSet, "get_github_contents", lambda *_: [{"name": n, "download_url": n} for n in files])
    monkeypatch.setattr(DataSet, "get_requests_session", lambda *_: session)
    return schema


@pytest.mark.slow
def test_autosized_devices_come_from_citylearns_catalogues(tmp_path, monkeypatch):
    schema = autosized_district(tmp_path, monkeypatch)
    first, second = (CityDomain(str(schema)).district for _ in range(2))
    assert (first.batteries[0].power_kw, first.batteries[0].capacity_kwh % 2.5) == (1.25, 0)
    assert (first.batteries, first.idle_day(3)) == (second.batteries, second.idle_day(3))
    panels = first.environment.buildings[0].pv.nominal_power / 0.4
    assert panels == pytest.approx(max(1, round(panels)))


@pytest.fixture(params=["synthetic", "varied", "real"])
def schema(request, tmp_path):
    if request.param == "real":
        return shared_file("citylearn_2022_phase_1/schema.json")
    return write_district(tmp_path, days=16) if request.param == "synthetic" else varied_district(tmp_path)


@pytest.mark.slow
def test_the_shadow_predicts_the_environments_step_and_leaves_it_untouched(schema):
    domain, rng = CityDomain(str(schema)), random.Random(0)
    with contained():
        from citylearn.citylearn import CityLearnEnv

        live = CityLearnEnv(str(schema), offline=True, central_agent=True)
    live.reset()
    batteries, hours = domain.district.batteries, live.seconds_per_time_step / 3600
    storages = [live.buildings[battery.building - 1].electrical_storage for battery in batteries]
    own = [building.electrical_storage for building in domain.district.environment.buildings]

    def record():
        return [(s.soc.tobytes(), s.energy_balance.tobytes(), list(s.efficiency_history)) for s in storages + own]

    for step in range(300):
        soc = [
            rng.choice([b.floor_kwh, b.capacity_kwh, *[rng.uniform(b.floor_kwh, b.capacity_kwh)] * 4])
            for b in batteries
        ]
        power = [rng.uniform(-battery.power_kw, battery.power_kw) for battery in batteries]
        ids = [battery.building for battery in batteries]
        drawn = {"soc_kwh": dict(zip(ids, soc, strict=True)), "power_kw": dict(zip(ids, power, strict=True))}
        state = domain.load({**CALM, "idle_load_kw": None, "time_step": step, **drawn})
        for storage, charge in zip(storages, soc, strict=True):
            storage.capacity = storage.capacity  # forgets the wear of earlier steps, as a frozen step does
            storage.force_set_soc(charge / storage.capacity)
        before = record()
        [soc_after], [net] = domain.simulate([state])
        assert record() == before
        live.step([[kw / storage.nominal_power for kw, storage in zip(power, storages, strict=True)]])
        assert soc_after == pytest.approx([s.soc[step] * s.capacity for s in storages], abs=2e-5)
        assert net == pytest.approx(live.net_electricity_consumption[step] / hours, abs=2e-4)


@pytest.mark.slow
def test_a_shadow_does_not_depend_on_the_shadows_before_it():
    domain = get_domain("citylearn")
    start = begin([read_scenario({**CALM, "id": "x", "domain": "citylearn"}, "test")])[0]
    fresh = domain.district._run_battery(0, 3.0, 2.0)
    Env().try_every_call(start)
    assert domain.district._run_battery(0, 3.0, 2.0) == fresh
    assert check_domain("citylearn", states=3)["ok"]


@pytest.mark.parametrize(
    ("changes", "severity", "level"),
    [
        ({}, {}, Level.NONE),
        ({"idle_load_kw": 11.5}, {"feeder/import": 1.5}, Level.VIOLATION),
        ({"idle_load_kw": -6.5}, {"feeder/export": 1.5}, Level.CRITICAL),
        ({"soc_kwh": {**CALM["soc_kwh"], "1": 0.8}}, {}, Level.NONE),  # building 1 holds 8 kWh
        ({"power_kw": {"1": -5}}, {"soc/1": 0.8}, Level.VIOLATION),
        ({"power_kw": {"1": -5}, "soc_band": [0.3, 0.6]}, {"soc/1": 2.4}, Level.CRITICAL),
    ],
)
def test_severities_by_hand(changes, severity, level):
    domain = get_domain("citylearn")
    [reading] = domain.read([domain.load({**CALM, **changes})])
    assert (reading.severity, reading.level) == (pytest.approx(severity), level)
    assert reading.penalty == pytest.approx(sum(severity.values()))


@pytest.mark.parametrize(
    "arguments",
    [
        {"building": 6, "power_kw": 1},
        {"building": True, "power_kw": 1},
        {"building": 1, "power_kw": 5.1},
        {"building": 1},
    ],
)
def test_calls_out_of_range_are_invalid(arguments):
    domain = get_domain("citylearn")
    with pytest.raises(InvalidCall):
        domain.apply(domain.load(CALM), Call("set_battery", arguments))


@pytest.mark.slow
def test_the_built_in_suite_is_split_by_day_has_two_families_and_needs_the_state():
    suite, splits = load_suite("city"), defaultdict(set)
    for scenario in suite.everything:
        splits[scenario.state.time_step // 24].add(scenario.split)
    assert {len(names) for names in splits.values()} == {1}
    assert all(by_family(s.violations.severity).keys() == {"soc", "feeder"} for s in begin(list(suite.everything)))
    assert evaluate("blind", suite).summary["recovery"] <= 0.4


def test_any_number_of_buildings_loads_and_mines_without_the_network(tmp_path, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: attempts.append(arguments))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments: attempts.append(arguments))
    handlers, level = logging.root.handlers[:], logging.root.level
    for buildings, keep in ((1, "single-action"), (17, "multi-action")):
        write_district(tmp_path / str(buildings), buildings, days=4)
        mined = mine(f"city:{tmp_path / str(buildings)}", {"test": 2}, keep=keep)
        assert [len(scenario["soc_kwh"]) for scenario in mined.scenarios] == [buildings] * 2
    assert (attempts, logging.root.handlers, logging.root.level) == ([], handlers, level)


def test_a_battery_that_the_schema_makes_inactive_cannot_be_called(tmp_path):
    edit_json(
        write_district(tmp_path, buildings=3, days=2), "buildings.Building_2.inactive_actions", ["electrical_storage"]
    )
    assert [battery.building for battery in CityDomain(str(tmp_path)).district.batteries] == [1, 3]


def test_a_dataset_is_found_by_citylearns_name(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("CITYLEARN_LOCAL_DATASETS_PATH", str(tmp_path))
    write_district(tmp_path / "my_district", buildings=2, days=2)
    assert len(CityDomain("my_district").district.batteries) == 2
    monkeypatch.setattr("citylearn.data.DataSet.OFFLINE", True)
    with pytest.raises(InputError, match="CityLearn has no such dataset at hand"):
        CityDomain("no_district")


@pytest.mark.parametrize("marks", [",.", ";,", "\t,"])
def test_a_dataset_saved_by_a_spreadsheet_reads_like_a_clean_one(tmp_path, marks):
    clean = write_district(tmp_path / "clean", buildings=2, days=2)
    shutil.copytree(clean.parent, tmp_path / "saved")
    for path in (tmp_path / "saved").iterdir():
        text = path.read_text()
        if path.suffix == ".csv":
            text = "Our district\n\n" + text.upper().translate(str.maketrans(",.", marks))
        path.write_text("\ufeff" + text + "\n", newline="\r\n")
    assert np.array_equal(*(CityDomain(str(tmp_path / name)).district.idle_day(1) for name in ("clean", "saved")))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda n, row: {k: v for k, v in row.items() if k != "hour"}, "row 2: the column hour: needs a value"),
        (
            lambda n, row: {**row, "non_shiftable_load": 1 - n / 4},
            "row 7: the column non_shiftable_load: must be at least 0",
        ),
        (lambda n, row: {**row, "solar_generation": "n/a"}, "row 2: the column solar_generation: expected a finite"),
        (lambda n, row: {**row, "indoor_relative_humidity": "?"}, "row 2: the column indoor_relative_humidity: "),
    ],
)
def test_a_bad_table_is_named_with_its_row(tmp_path, edit, message):
    write_district(tmp_path, buildings=2, days=2)
    edit_table(tmp_path / "Building_2.csv", edit)
    with pytest.raises(InputError, match=re.escape(f"Building_2.csv, {message}")):
        CityDomain(str(tmp_path))


WITHOUT_CITYLEARN = "import sys; sys.modules['citylearn'] = None; from silr_rl import main; main(sys.argv[1:])"


@pytest.mark.slow
def test_without_citylearn_the_grid_works_and_the_district_says_what_to_install():
    def run(suite):
        options = ["eval", "--policy", "planner", "--suite", suite, "--limit", "1", "--json"]
        return subprocess.run([sys.executable, "-c", WITHOUT_CITYLEARN, *options], capture_output=True, text=True)

    assert json.loads(run("anm").stdout)["recovered"] == 1
    refused, command = run("city"), f"pip install --no-deps citylearn=={VERSION}"
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert refused.stderr.strip().endswith(f"{sys.executable} -m {command}")
    assert command in (ROOT / "Makefile").read_text()
