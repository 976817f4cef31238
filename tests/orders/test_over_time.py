"""Orders on timelines, and in advice."""

import json

import pandapower as pp
import pytest

from silr_rl import InputError, advise, evaluate, operate
from tests.networks import describe, with_series
from tests.operation.tank import write_tank
from tests.support import Script, read_lines, write_lines


def test_an_order_holds_from_its_start_until_its_end(tmp_path):
    order, shown = {"text": "Rest the pump.", "lock": "pump", "start": 2, "end": 4}, []

    def rising(now):
        shown.append(order["text"] in now.prompt[1]["content"])
        return f"pump({now.fields['tick']})"

    options = {"ticks": 6, "calls": 1, "orders": [order]}
    operation = operate(rising, write_tank(tmp_path), **options)
    assert shown == ["order/1" in tick["severity"] for tick in operation.traces()] == [0, 0, 1, 1, 0, 0]
    assert operation.summary["orders_broken"] == 1
    shielded = operate(rising, write_tank(tmp_path), gate="structured", **options)
    assert ([tick["cost"] for tick in shielded.traces()][:4], shielded.summary["orders_broken"]) == ([0, 1, 1, 1], 0)


@pytest.mark.parametrize("policy", ["rule", "opf"])
def test_a_description_times_its_orders_by_the_series(policy, tmp_path):
    order = {"cap": {"Roof 17": 0.2}, "start": "2024-06-02 09:00", "end": "2024-06-02 11:00"}
    grid = with_series(tmp_path, days=2, orders=[order, {"lock": "store"}])
    day = write_lines(tmp_path / "day.jsonl", [{"id": "morning", "domain": grid, "time_step": 32}])
    operation = operate(policy, day, ticks=4, foresight=True)
    powers = [tick["action"]["p_mw"] for tick in operation.traces()]
    assert [each["Roof 17"] <= 0.2 for each in powers] == [False, True, True, False]
    assert ({each["store"] for each in powers}, operation.summary["orders_broken"]) == ({0}, 0)
    assert operate("hold", day, ticks=4).summary["orders_broken"] == 1
    for time, in_force in (("2024-06-02 10:00", True), ("2024-06-02 11:00", False)):
        assert advise(grid, time=time, policy=policy)["orders"][0]["in_force"] is in_force
    with pytest.raises(InputError, match="without a time"):
        advise(grid, policy=policy)


@pytest.mark.parametrize(("timeline", "device", "place"), [("anm6easy", "battery", 4), ("citylearn", "b1", 0)])
def test_the_simulators_days_take_a_file_of_orders(timeline, device, place, silr, tmp_path):
    (tmp_path / "orders.yaml").write_text(f"- lock: {device}\n- text: All is quiet.\n  comment: from the log\n")
    command = ("operate", "--policy", "rule", "--timeline", timeline, "--ticks", 8, "--traces")
    silr(*command, tmp_path / "free.jsonl")
    result = silr(*command, tmp_path / "locked.jsonl", "--orders", tmp_path / "orders.yaml")
    assert "An order was broken in 0 of 1 episode" in result.out
    assert "Notes are not enforced" in " ".join(result.out.split())
    free, locked = (read_lines(tmp_path / f"{name}.jsonl") for name in ("free", "locked"))
    assert [any(tick["action"][place] for tick in ticks) for ticks in (free, locked)] == [True, False]


def test_advice_keeps_the_orders_on_the_command_line(silr, tmp_path):
    command = ("advise", "cigre", "--policy", "rule", "--lock", "trafo 0-1", "--note", "<b>S1</b> was painted")
    assert "Trafo 0-1: tap" in silr(*command[:4]).out
    result = silr(*command, "--html", tmp_path / "plan.html")
    words = " ".join(result.out.split())
    assert "1 Do not touch Trafo 0-1. enforced 2 <b>S1</b> was painted a note, which is not enforced" in words
    assert (result.code, "Trafo 0-1: tap" in words) == (0, False)
    assert "<b>S1" not in (tmp_path / "plan.html").read_text()
    assert "write a name, = and a value" in silr("advise", "cigre", "--cap", "3").err


def test_advice_meets_a_lowered_limit_as_pandapower_confirms(silr, tmp_path):
    grid = describe(tmp_path, voltage_band=[0.9, 1.1])
    assert advise(grid, policy="rule")["violations"] == []
    command = (
        "advise",
        grid,
        "--policy",
        "rule",
        "--limit",
        "bus 32=0.97,1.1",
        "--save",
        tmp_path / "net.json",
        "--json",
    )
    advice = json.loads(silr(*command).out)
    assert ([each["name"] for each in advice["violations"]], advice["orders"][0]["met"]) == (["order 1"], True)
    pp.runpp(net := pp.from_json(str(tmp_path / "net.json")), numba=False)
    assert advice["before"]["voltage_pu"]["32"] < 0.97 <= net.res_bus.vm_pu[32]


def test_a_descriptions_orders_stand_unless_a_scenario_has_its_own(tmp_path):
    scenario = {"domain": describe(tmp_path, orders=[{"lock": "store"}]), "load_scale": 1.2}
    suite = write_lines(tmp_path / "s.jsonl", [{"id": "standing", **scenario}, {"id": "own", **scenario, "orders": []}])
    evaluation = evaluate(Script("store(0.1)"), suite, max_steps=1, beside_opf=False)
    assert [trace["failure"] == "broke_order" for trace in evaluation.traces()] == [True, False]
