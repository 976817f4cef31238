import json

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from silr_rl import InputError, Shield, operate
from silr_rl.timelines.base import Profiled
from silr_rl.timelines.forecasts import FORECASTS, TRUTH, Profile, recent_error
from silr_rl.timelines.loading import load_timeline
from tests.operation.evening import BATTERY, SOLAR, demand, write_evening
from tests.operation.tank import write_tank


@pytest.fixture(scope="module")
def evening(tmp_path_factory):
    return write_evening(tmp_path_factory.mktemp("evening"), days=2)


def drain(_):
    return "store(2)"


def shielded(policy, timeline, **options):
    return operate(policy, timeline, **{"gate": "structured", "calls": 1, **options})


def violated(operation):
    return [tick["tick"] for tick in operation.traces() if tick["violated"]]


@pytest.mark.parametrize(
    ("options", "hours"),
    [
        ({"lookahead": 0}, [18, 19, 42, 43]),
        ({"forecast": "persistence"}, [18, 19, 42, 43]),
        ({}, [18, 19]),  # the first evening has no yesterday
        ({"forecast": "truth"}, []),
        ({"forecast": "truth", "lookahead": 1}, [18, 19, 42, 43]),  # an hour's charge does not last an hour
    ],
)
def test_the_battery_is_kept_for_an_evening_that_is_foreseen(evening, options, hours):
    operation = shielded(drain, evening, **options)
    assert violated(operation) == hours
    assert operation.summary["foresight"] == (options.get("forecast") == "truth")


def test_a_refusal_says_what_would_happen_and_when(evening):
    ticks = list(shielded(drain, evening, forecast="truth", ticks=20).traces())
    first = next(tick for tick in ticks if tick["intervention"])
    [call] = first["calls"]
    assert first["foreseen"] == call["reason"]
    assert call["reason"].startswith("the battery would be empty at 19:00, and line_0 at 1")
    assert (call["verdict"], call["applied"]) == ("FAIL", False)
    # `rule` charges at 0.4 MW, and needs 2 MWh or a little more: five to six hours.
    assert first["tick"] in (12, 13)


def test_the_nearest_call_keeps_what_was_harmless_and_goes_no_further_than_it_must(tmp_path):
    grid = write_evening(tmp_path, 1, [BATTERY, SOLAR], solar=lambda hour: 0.04)
    [tick] = shielded(lambda _: "store(-1.2); roof(0.1)", grid, joint=True, ticks=1, lookahead=1).traces()
    assert tick["nearest_call"]
    assert not tick["fallback_calls"]
    assert not tick["violated"]
    # The line has room for 1.1 MW, and `rule` would take 0.6 MW and leave the roof alone.
    assert tick["action"]["p_mw"]["roof"] == 0.1
    assert -1.1 <= tick["action"]["p_mw"]["store"] < -0.9


def test_a_policy_that_is_safe_is_left_alone(evening):
    def careful(now):
        hour = now.fields["known"]["hour"]
        return f"store({1.1 if hour in (18, 19) else -0.5})"

    operation = shielded(careful, evening, forecast="truth", gate="scalar:1e9")
    assert violated(operation) == []
    assert not any(tick["foreseen"] and tick["tick"] % 24 not in (18, 20) for tick in operation.traces())


@pytest.mark.parametrize(
    ("header", "separator"), [("town forecast", ","), ("Forecast_Town", ";"), ("town (forecast)", "\t")]
)
def test_a_column_of_the_series_is_a_forecast(header, separator, tmp_path):
    grid = write_evening(tmp_path, 1, separator=separator, **{header: demand})
    operation = shielded(drain, grid, forecast="column")
    assert (violated(operation), operation.summary["foresight"]) == ([], False)


def test_a_wrong_forecast_misleads_and_the_margin_allows_for_it(tmp_path):
    grid = write_evening(tmp_path, 1, [BATTERY | {"mwh": 100}], town=lambda _: 1, **{"town forecast": lambda _: 0.7})
    blind, wary = (shielded(lambda _: "store(-1.2)", grid, forecast="column", margin=m, ticks=6) for m in (0, 1))
    assert (len(violated(blind)), violated(wary)) == (6, [1])  # before the first tick it has made no error


def test_a_forecast_in_other_units_is_refused(tmp_path):
    with pytest.raises(InputError, match="town forecast takes town"):
        operate("hold", write_evening(tmp_path, 1, **{"town forecast": lambda hour: 1000}))


@settings(max_examples=40)
@given(st.integers(0, 2**32 - 1), st.integers(1, 30), st.integers(1, 6))
def test_only_the_truth_reads_what_has_not_been_measured(seed, tick, count):
    rows = np.random.default_rng(seed).normal(size=(40, 2))
    hidden = np.where(np.arange(40)[:, None] < tick, rows, np.nan)
    for name, forecast in FORECASTS.items():
        profile = Profile(hidden.__getitem__, 0, 6, np.full((40, 2), [1, np.nan]))
        assert np.isfinite(forecast(profile, tick, count)).all() == (name != TRUTH)
        assert np.isfinite(recent_error(forecast, profile, tick)).all()
    repeating = Profile(lambda tick: rows[tick % 6], 0, 6)
    assert FORECASTS["yesterday"](repeating, 6 + tick, count) == pytest.approx(
        FORECASTS[TRUTH](repeating, 6 + tick, count)
    )


def test_a_fallback_is_shown_no_later_row_of_the_series(evening):
    seen = []
    shielded(drain, evening, fallback=lambda now: seen.append(now.fields) or "hold()", lookahead=6, ticks=20)
    assert max(fields["tick"] for fields in seen) > 20 > max(fields["time_step"] for fields in seen)


@settings(max_examples=25)
@given(st.floats(0, 4), st.floats(-2, 2), st.integers(1, 9))
def test_holding_a_power_for_several_ticks_at_once_is_holding_it_tick_by_tick(evening, mwh, mw, ticks):
    timeline = load_timeline(evening).timeline
    [(_, start, *_)] = timeline.stretches(None, 1, 0)
    moment = start._replace(
        state=start.state._replace(soc_mwh=(mwh + 1e-3 * (mwh < 3),), set_points=(round(mw, 2) + 0.0007,))
    )
    quick, slow = timeline.held(moment, ticks), Profiled.held(timeline, moment, ticks)
    assert (quick.tick, quick.state.soc_mwh) == (slow.tick, pytest.approx(slow.state.soc_mwh))


def test_an_order_binds_the_nearest_call_and_the_fallback(evening):
    operation = shielded(drain, evening, forecast="truth", orders=[{"lock": "store"}], ticks=20)
    assert (operation.summary["orders_broken"], violated(operation)) == (0, [18, 19])


def test_the_wrapper_shields_a_users_network_as_operate_does(evening):
    env = Shield(gymnasium.make("silr_rl/Operation-v0", timeline=evening))
    check_env(env.unwrapped, skip_render_check=True)
    env.reset(seed=0)
    for tick in shielded(drain, evening).traces():
        _, reward, terminated, truncated, info = env.step(np.array([2.0]))
        assert (info["violated"], info["shield"]["intervention"]) == (tick["violated"], tick["intervention"])
        assert info["shield"]["action"] == pytest.approx([tick["action"]["p_mw"]["store"]])
        assert info["shield"]["reason"] == (tick["foreseen"] or tick["calls"][0]["reason"])
        assert (reward < -1, terminated, truncated) == (tick["violated"], False, tick["tick"] == 47)


@pytest.mark.parametrize("forecast", ["yesterday", "truth"])
def test_the_wrapper_forecasts_gym_anm_as_operate_does(forecast):
    env = Shield(gymnasium.make("gym_anm:ANM6Easy-v0"), forecast=forecast, lookahead=2)
    env.reset(seed=0)
    reckless, options = "solar(30,0); wind(50,0); battery(3,0)", {"forecast": forecast, "lookahead": 2}
    for tick in shielded(lambda _: reckless, "anm6easy", joint=True, ticks=12, **options).traces():
        info = env.step(np.array([30.0, 50, 0, 0, 3, 0]))[-1]["shield"]
        assert info["action"] == pytest.approx(tick["action"], abs=0.01)
        assert info["foresight"] == (forecast == "truth")


def test_a_stored_operation_keeps_its_shield(evening, tmp_path):
    shielded(drain, evening, lookahead=0, ticks=2, out=tmp_path)
    assert shielded(drain, evening, ticks=2, out=tmp_path, resume=True).summary["lookahead"] == 0
    assert json.loads((tmp_path / "summary.json").read_text())["forecast"] is None
    with pytest.raises(InputError, match=r"lookahead was 0\.0 and is now 3"):
        shielded(drain, evening, ticks=2, lookahead=3, out=tmp_path, resume=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gate": "none", "forecast": "truth"}, "forecast has no effect without a gate"),
        ({"lookahead": 0, "margin": 2}, "margin has no effect on a shield that does not look ahead"),
        ({"forecast": "truth", "margin": 2}, "margin has no effect where"),
        ({"forecast": "yesteday"}, "did you mean 'yesterday'"),
        ({"forecast": "column"}, "no column of forecasts"),
        ({"lookahead": 25}, "lookahead, in hours"),
        ({"margin": float("nan")}, "margin"),
    ],
)
def test_bad_input_names_the_cause(evening, options, message):
    with pytest.raises(InputError, match=message):
        shielded("hold", evening, **{"calls": None, **options})


def test_a_users_simulator_has_no_forecast(tmp_path):
    tank = write_tank(tmp_path)
    assert shielded("random", tank, ticks=1).summary["lookahead"] == 0
    with pytest.raises(InputError, match="cannot forecast your own simulator"):
        shielded("random", tank, lookahead=2)
