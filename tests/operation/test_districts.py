"""A district's timeline and the shield, held against a `CityLearnEnv` that really steps."""

import json

import numpy as np
import pytest
from citylearn import wrappers
from citylearn.agents.base import Agent, BaselineAgent
from citylearn.agents.rbc import BasicBatteryRBC
from citylearn.citylearn import CityLearnEnv

from silr_rl import Shield, operate
from silr_rl.domains.citylearn.synthetic import write_district
from tests.support import edit_json

TICKS = 24


def district(folder, edits=None, **battery):
    schema = write_district(folder, buildings=2, days=3)
    edit_json(schema, "observations.hour", {"active": True, "shared_in_central_agent": True})
    for key, value in (edits or {}).items():
        edit_json(schema, key, value)
    for key, value in battery.items():
        edit_json(schema, f"buildings.Building_1.electrical_storage.attributes.{key}", value)
    return schema


def real(schema, **options):
    document = json.loads(schema.read_text()) | {"root_directory": str(schema.parent)}
    return CityLearnEnv(document, offline=True, episode_time_steps=TICKS + 1, **options)


def assert_steps_alike(schema, priced=False):
    def cycling(seen):
        return f"all({(1, 1, 0, 0, -0.3, -0.3)[seen.fields['tick'] % 6]})"

    ticks, env = list(operate(cycling, f"citylearn:{schema}", ticks=TICKS, calls=1).traces()), real(schema)
    env.reset()
    for step, tick in enumerate(ticks):
        charges = [home.electrical_storage.soc[step] for home in env.buildings]
        assert [*tick["charge"].values()] == pytest.approx(charges, abs=1e-4)
        env.step([tick["action"]])
        imported = sum(max(0, home.net_electricity_consumption[step]) for home in env.buildings)
        assert tick["cost"] == pytest.approx(
            env.net_electricity_consumption_cost[step] if priced else imported, abs=2e-3
        )
    return ticks


@pytest.mark.parametrize(
    "battery",
    [
        {"loss_coefficient": 0.05},
        {"loss_coefficient": 0.3, "depth_of_discharge": 0.6},
        {"capacity_loss_coefficient": 0.05},
    ],
)
def test_batteries_leak_and_wear(battery, tmp_path):
    assert_steps_alike(district(tmp_path, **battery))


@pytest.mark.parametrize("first_has_one", [True, False])
def test_each_building_pays_its_own_tariff_from_any_first_step(first_has_one, tmp_path):
    header = ",".join(f"electricity_pricing{ahead}" for ahead in ("", "_predicted_1", "_predicted_2", "_predicted_3"))
    for number in (1, 2):
        rows = (f"{number**2 * (1 + step % 5) / 10},0,0,0" for step in range(72))
        (tmp_path / f"{number}.csv").write_text("\n".join([header, *rows]))
    edits = {f"buildings.Building_{n}.pricing": f"{n}.csv" for n in (1, 2)[not first_has_one :]}
    assert_steps_alike(district(tmp_path, edits | {"simulation_start_time_step": 0 if first_has_one else 7}), True)


def test_a_simulation_may_start_after_the_first_row(tmp_path):
    schema = district(tmp_path, {"simulation_start_time_step": 29})
    assert assert_steps_alike(schema)[0]["tick"] == 29
    env = real(schema)
    BasicBatteryRBC(env).learn(deterministic=True)
    *_, last = operate("rbc", f"citylearn:{schema}", ticks=TICKS).traces()
    assert last["charge"]["b1"] == pytest.approx(env.buildings[0].electrical_storage.soc[TICKS - 1], abs=1e-4)
    BasicBatteryRBC(Shield(real(schema))).learn()


def test_the_shield_reads_the_charge_that_the_step_starts_from(tmp_path):
    def fallback(seen):
        read.append(seen.fields["soc_kwh"]["1"])
        true.append(env.unwrapped.buildings[0].electrical_storage.energy_init)
        return "hold()"

    read, true = [], []
    env = Shield(real(district(tmp_path, loss_coefficient=0.2, initial_soc=0.9)), fallback=fallback, reserve=1)
    env.reset()
    for _ in range(4):
        env.step([[0, 0]])
    assert read == pytest.approx(true)
    assert read[-1] == pytest.approx(read[0] * 0.8**3)


@pytest.mark.parametrize("central", [True, False])
@pytest.mark.parametrize("agent", [Agent, BasicBatteryRBC, BaselineAgent])
def test_citylearns_agents_learn_behind_the_shield(agent, central, tmp_path):
    env = Shield(real(district(tmp_path), central_agent=central), foresight=True, import_limit_kw=7)
    agent(env).learn(episodes=1)
    assert env.time_step == TICKS
    assert max(env.net_electricity_consumption) <= 7
    assert not env.evaluate().empty


@pytest.mark.parametrize("inside", [True, False])
@pytest.mark.parametrize(
    ("wrapper", "full_power"),
    [
        (wrappers.NormalizedSpaceWrapper, [[1.0, 1.0]]),
        (wrappers.DiscreteSpaceWrapper, [[9, 9]]),
        (wrappers.StableBaselines3Wrapper, np.ones(2)),
    ],
)
def test_citylearns_wrappers_go_on_either_side_of_the_shield(wrapper, full_power, inside, tmp_path):
    def peak(env):
        env.reset()
        for _ in range(3):
            env.step(full_power)
        return max(env.unwrapped.net_electricity_consumption)

    schema, options = district(tmp_path), {"foresight": True, "import_limit_kw": 7}
    shielded = Shield(wrapper(real(schema)), **options) if inside else wrapper(Shield(real(schema), **options))
    assert peak(shielded) <= 7 < peak(wrapper(real(schema)))
