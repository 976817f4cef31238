import json
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from silr_rl import InputError, operate, write_report
from silr_rl.policies.shielded import Shielded
from tests.networks import SOLAR, sun, with_series
from tests.operation.tank import write_tank
from tests.serving import says
from tests.support import read_lines, write_lines


@pytest.fixture(scope="module")
def tank(tmp_path_factory):
    return write_tank(tmp_path_factory.mktemp("tank"))


def figures(operation, *keys):
    return tuple(operation.summary[key] for key in keys)


def test_a_users_domain_gains_time_with_one_method(tank):
    # The level reaches 8, 11, 14 and 17. With foresight a tick is judged before it moves: at 5, 8, 11 and 14.
    assert figures(operate("hold", tank, ticks=4), "ticks", "violation_ticks", "cost", "foresight") == (4, 3, 0, False)
    assert figures(operate("hold", tank, ticks=4, foresight=True), "violation_ticks", "foresight") == (2, True)
    once = operate(lambda seen: "pump(3)" if seen.fields["tick"] == 0 else "hold()", tank, ticks=4)
    assert figures(once, "violation_ticks", "cost") == (0, 12)


def test_a_refused_call_is_not_applied_and_the_fallback_acts(tank):
    options = {"ticks": 12, "foresight": True, "gate": "structured"}
    shielded = operate(lambda _: "pump(0)", tank, fallback=lambda seen: "hold()" if seen.step else "pump(5)", **options)
    ticks = list(shielded.traces())
    assert [tick["cost"] for tick in ticks[:5]] == [0, 0, 5, 0, 5]  # at the levels 5, 8, 11, 9 and 12
    assert [tick["intervention"] for tick in ticks[:5]] == [False, False, True, False, True]
    assert shielded.summary["violation_ticks"] == 0
    assert all(call["applied"] == (call["verdict"] != "FAIL") for tick in ticks for call in tick["calls"])
    assert shielded.summary["refused_calls"] > 0
    assert operate("hold", tank, **options).summary["fallback"] == "planner"


@settings(max_examples=15)
@given(st.text() | st.sampled_from(["hold(1)", "wind(1e999)", "battery(-50,-50)", '{"name": "hold"}']))
def test_whatever_a_policy_writes_gets_a_verdict(tank, text):
    [tick] = operate(lambda _: text, tank, ticks=1).traces()
    assert [call["verdict"] for call in tick["calls"]] == ["ERROR"] * 3


def test_a_controller_may_keep_copies_of_its_observations(tank):
    kept = []
    operate(lambda observation: kept.append(deepcopy(observation)) or "hold()", tank, ticks=3)
    assert [observation.fields["tick"] for observation in kept] == [0, 1, 2]


def test_a_joint_call_is_one_of_a_ticks_calls(tank):
    [tick] = operate(lambda _: "pump(1); pump(2)", tank, ticks=1, joint=True, calls=2).traces()
    assert [call["applied"] for call in tick["calls"]] == [True, True]


def test_without_foresight_the_policy_sees_the_last_tick_only(tmp_path):
    def seen_at_each_tick(**options):
        seen = []
        operate(lambda now: seen.append(now.fields["available_mw"]["Roof 17"]) or "hold()", grid, ticks=12, **options)
        return seen

    grid, truth = with_series(tmp_path), [3 * sun(hour) for hour in range(13)]
    assert seen_at_each_tick() == pytest.approx(truth[:12], abs=0.002)
    assert seen_at_each_tick(foresight=True) == pytest.approx(truth[1:], abs=0.002)


def test_on_a_network_batteries_charge_and_a_cap_curtails(tmp_path):
    operation = operate(lambda _: "store(-0.5); roof_17(1)", f"{with_series(tmp_path)}:test", joint=True, calls=1)
    assert [*operation.summary["episodes"]] == ["day-1", "day-6"]
    assert [tick["charge"]["store"] for tick in operation.traces()][:5] == pytest.approx([0.5, 0.725, 0.95, 1, 1])
    assert operation.summary["curtailed_mwh"] == pytest.approx(
        2 * sum(max(0, 3 * sun(hour) - 1) for hour in range(24)), abs=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["rule", "opf", "planner"])
def test_the_baselines_beat_doing_nothing_on_a_network(policy, tmp_path):
    day = write_lines(tmp_path / "day.jsonl", [{"id": "noon", "domain": with_series(tmp_path), "time_step": 35}])
    idle, active = (operate(name, day, ticks=3, foresight=True).summary["violation_ticks"] for name in ("hold", policy))
    assert (idle, active) == (3, 0)


def test_a_collapse_ends_the_episode_as_in_gym_anm(tmp_path):
    operation = operate(
        lambda _: "solar(0,-30); wind(0,-50); battery(-30,-50)", joint=True, ticks=5, out=tmp_path / "out"
    )
    assert figures(operation, "ticks", "collapsed", "violation_ticks", "lost_ticks") == (1, 1, 1, 4)
    assert operation.summary["discounted_return"] == pytest.approx(-100 / (1 - 0.995))
    assert "One day" in write_report(tmp_path / "out").read_text()


def test_an_interrupted_operation_resumes_to_the_same_ticks(silr, tmp_path, monkeypatch):
    command = ("operate", "--policy", "random", "--gate", "structured", "--ticks", 12, "--episodes", 2)
    rounds, decide = [], Shielded.decide

    def interrupted(*arguments):
        rounds.append(1)
        if len(rounds) == 8:
            raise KeyboardInterrupt
        return decide(*arguments)

    monkeypatch.setattr(Shielded, "decide", interrupted)
    assert silr(*command, "--out", tmp_path / "cut").code
    with (tmp_path / "cut/answers/ticks.jsonl").open("a") as file:
        file.write('{"format": 1, "epi')
    assert "add --resume" in silr(*command, "--out", tmp_path / "cut").err
    assert "foresight was False" in silr(*command, "--out", tmp_path / "cut", "--resume", "--foresight").err
    assert json.loads(silr(*command, "--out", tmp_path / "cut", "--resume", "--json").out)["ticks"] == 24
    assert len(rounds) == 13
    assert "gym-anm's discounted return" in silr(*command, "--traces", tmp_path / "whole.jsonl").out
    cut, whole = (
        [tick | {"seconds": 0} for tick in read_lines(tmp_path / name)] for name in ("cut/traces.jsonl", "whole.jsonl")
    )
    assert cut == whole


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"timeline": "anm6"}, "did you mean 'anm6easy'"),
        ({"timeline": "anm"}, "no `advance` method"),
        ({"timeline": "grid:case33bw"}, "no time series"),
        ({"fallback": "rule"}, "no effect without a gate"),
        ({"policy": "rbc"}, "CityLearn's timelines only"),
        ({"ticks": 0}, "at least 1"),
        ({"timeline": ["anm6easy", "citylearn"]}, "one name or file"),
        ({"temprature": 1}, "did you mean 'temperature'"),
        ({"resume": True}, "name the folder with --out"),
        ({"temperature": 1}, "no effect on hold"),
    ],
)
def test_bad_input_names_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        operate(**{"policy": "hold", **options})


def test_below_the_reserve_the_fallback_operates_alone():
    options = {"ticks": 40, "seed": 0, "gate": "structured"}  # this episode starts with an empty battery
    ticks = list(operate("hold", reserve=0.5, **options).traces())
    low = [True] + [tick["charge"]["battery"] < 0.5 for tick in ticks[1:]]
    assert {*low} == {True, False}
    assert [not tick["calls"] for tick in ticks] == low
    assert all(tick["intervention"] for tick in ticks if not tick["calls"])
    first = low.index(False)
    alone = operate("rule", ticks=first, calls=8, gate="structured").traces()
    assert [tick["action"] for tick in ticks[:first]] == [tick["action"] for tick in alone]
    with pytest.raises(InputError, match="reserve has no effect without a gate"):
        operate("hold", reserve=0.5)


def test_shed_load_is_counted_beside_the_cost(silr, tmp_path):
    grid = with_series(tmp_path, devices=[SOLAR, {"kind": "shed", "name": "load_22"}])
    shedding = operate(lambda _: "load_22(0.01)", grid, ticks=3, calls=1)
    assert shedding.summary["shed_mwh"] == pytest.approx(0.03)
    assert operate("hold", grid, ticks=3).summary["shed_mwh"] == 0
    assert operate("hold", ticks=1).summary["shed_mwh"] is None
    assert "MWh shed" in silr("operate", "--policy", "hold", "--ticks", 1).out


def test_a_prompt_that_is_too_long_ends_the_ticks_calls_and_not_the_episode(server, tank):
    def behave(handler, _):
        if len(server.requests) > answered:
            return handler.reply(400, '{"error": {"message": "This model\'s maximum context length is 9 tokens"}}')
        handler.reply(200, says("pump(1)"))

    server.behave, answered = behave, 1
    # The pump stays at 1, so the level less the pump is 6, 8, 10, 12 and 14.
    found = operate(server.url, tank, ticks=5, calls=1, prompt="compact")
    assert figures(found, "ticks", "out_of_context", "violation_ticks", "cost") == (5, 4, 2, 5)
    with pytest.raises(ConnectionError, match="even the first prompt"):
        operate(server.url, tank, ticks=5)


def test_an_outage_gives_no_figures_until_it_is_resumed(server, silr, tank, tmp_path):
    command = ("operate", "--policy", server.url, "--prompt", "compact", "--timeline", tank, "--ticks", 5, "--calls", 1)
    server.behave = lambda handler, _: handler.reply(200 if len(server.requests) < 3 else 503, says("pump(1)"))
    stopped = silr(*command, "--out", tmp_path / "out", "--json")
    assert (bool(stopped.code), stopped.out, (tmp_path / "out/summary.json").exists()) == (True, "", False)
    server.behave = lambda handler, _: handler.reply(200, says("pump(1)"))
    resumed = json.loads(silr(*command, "--out", tmp_path / "out", "--json", "--resume").out)
    assert (resumed["ticks"], resumed["violation_ticks"], resumed["cost"]) == (5, 2, 5)


@pytest.mark.parametrize(
    "options",
    [
        {"episodes": 100_000},
        {"episodes": 700},
        {"episodes": 1_000_000, "ticks": 1},
        {"timeline": "anm6easy:test", "ticks": 1_000_000},
        {"calls": 10**9},
    ],
)
def test_no_option_evades_the_limit_on_work(options):
    with pytest.raises(InputError, match="more than the limit"):
        operate("rule", **options)


@pytest.mark.parametrize(
    ("policy", "option"),
    [("hold", "calls"), ("hold", "joint"), ("hold", "seed"), (lambda _: "hold()", "seed"), ("random", "temperature")],
)
def test_an_option_that_would_be_ignored_is_refused(policy, option, tank):
    with pytest.raises(InputError, match=f"--{option} has no effect"):
        operate(policy, tank, ticks=1, **{option: 1})
    assert operate("random", tank, ticks=1, seed=1, calls=1, joint=True).summary["ticks"] == 1
