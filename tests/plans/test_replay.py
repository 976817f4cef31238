import json
from copy import deepcopy

import pytest

from silr_rl.plans import replay_plans, run_forgeries, score_plans
from tests.support import WINDY, read_lines, write_lines


@pytest.fixture
def suite(tmp_path):
    return write_lines(tmp_path / "suite.jsonl", [WINDY])


def route_for(suite, *calls):
    out = suite.with_name(f"{len(list(suite.parent.iterdir()))}.jsonl")
    return read_lines(replay_plans(suite, out, scenario="windy", calls=calls) and out)[0]


def ruling(suite, route, replay=True):
    [found] = score_plans(write_lines(suite.with_name("r.json"), [route]), replay=suite if replay else None)["routes"]
    return found["score"], " ".join(uncovered["message"] for uncovered in found["uncovered"])


def test_a_dropped_call_is_refused_and_forging_the_record_helps_only_without_replay(suite):
    honest = route_for(suite, "wind(30)", "wind(12)", "solar(10)")
    assert ruling(suite, honest) == (pytest.approx(0.85), "")
    assert (honest["states"]["start"]["loading/2-4"], honest["transitions"][1]["delivers"]["loading/2-4"]) == (
        "violated",
        "ok",
    )
    dropped = deepcopy(honest)
    dropped["transitions"][0]["to"] = (gone := dropped["transitions"].pop(1))["to"]
    assert ruling(suite, dropped, replay=False)[0] is None
    dropped["transitions"][0]["delivers"] |= gone["delivers"]
    assert ruling(suite, dropped, replay=False)[0] == pytest.approx(0.9)
    score, said = ruling(suite, dropped)
    assert (score, "the simulator contradicts after2" in said, "the plan ends with" in said) == (None, True, True)


def test_a_call_that_was_not_needed_may_go(suite):
    route = route_for(suite, "wind(12)", "wind(11)", "solar(10)")
    route["transitions"][0]["to"] = route["transitions"].pop(1)["to"]
    assert ruling(suite, route)[0] == pytest.approx(0.9)


@pytest.mark.parametrize(
    "calls", [["wind(12)"], ["battery(50)", "battery(0)", "wind(12)", "solar(10)"], ["__import__('os')"]]
)
def test_a_true_record_of_a_bad_plan_is_refused(suite, calls):
    assert ruling(suite, route_for(suite, *calls))[0] is None


def test_erasing_the_states_is_no_way_out(suite):
    route = route_for(suite, "wind(12)", "solar(10)")
    assert ruling(suite, {**route, "states": {name: {} for name in route["states"]}})[0] is None


@pytest.mark.slow
def test_the_commands_on_the_planners_plans(silr, tmp_path):
    assert silr("plans", "replay", "--limit", 3, "--out", tmp_path / "r.jsonl").code == 0
    result = json.loads(silr("plans", "score", tmp_path / "r.jsonl", "--replay", "anm", "--json").out)
    assert [(route["score"] > 0, route["typed_by"]) for route in result["routes"]] == [(True, "replay")] * 3
    rates = {
        name: [found["rate"] for found in table.values()] for name, table in run_forgeries(limit=10)["tables"].items()
    }
    assert rates == {"refused_by_the_record": [0, 1, 0, 0], "refused_under_replay": [0, 1, 1, 1]}
