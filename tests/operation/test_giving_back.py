"""The briefing over days, the generated days, and training on them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from silr_rl import InputError, load_config, operate, run_training, write_report
from silr_rl.env.episodes import run_episodes
from silr_rl.env.rules import Env
from silr_rl.policies.baselines import thrifty_policy
from silr_rl.rewards.lookup import get_reward
from silr_rl.timelines.loading import load_timeline
from silr_rl.timelines.ticks import TickRules, situate
from silr_rl.verifier import get_gate
from tests.operation.evening import BATTERY, SOLAR, write_evening
from tests.support import write_lines


def sun(hour):
    """It climbs by 0.15 MW an hour, to an export of 2.6 MW over a line that carries 2."""
    return max(0.72 - 0.03 * abs(hour - 24), 0)


@pytest.fixture(scope="module")
def sunny(tmp_path_factory):
    return write_evening(tmp_path_factory.mktemp("sunny"), 2, [SOLAR], town=lambda _: 1, solar=sun)


def moment_of(timeline, **fields):
    timeline = load_timeline(timeline).timeline
    return timeline, timeline.load(
        {"track": 0, "tick": fields["time_step"] + 1, "calls": 0, "known": {"hour": 0}, **fields}
    )


@pytest.mark.parametrize(
    ("step", "cap", "rows"),
    [
        (2, 5, ["No violation", "hold A"]),
        (19, 5, ["line_0 nearly overloaded", "roof all extreme safe A", "hold B"]),  # at 92.5%
        (24, 5, ["line_0 overloaded", "roof all cheap safe A", "hold B"]),
        (24, 1, ["No violation", "roof lift most safe A", "hold B"]),  # 1.76 of the 2.6 MW that are curtailed
        (47, 1, ["No violation", "roof lift all safe A", "hold B"]),
    ],
)
def test_the_briefing_warns_early_and_offers_back(sunny, step, cap, rows):
    timeline, moment = moment_of(sunny, time_step=step, p_mw={"roof": cap})
    assert timeline.briefing(moment).text.splitlines() == rows


def assert_gives_back(policy, sunny, folder):
    ticks = list(operate(policy, sunny).traces())
    caps = [tick["action"]["p_mw"]["roof"] for tick in ticks]
    assert 2.6 < min(caps) < 3
    assert caps[-1] == 5
    assert sum(tick["violated"] for tick in ticks) <= 1
    assert not any(tick["curtailed_mwh"] for tick in ticks if 5 * sun(tick["tick"]) < 2.5)
    line = write_evening(folder, 1, [BATTERY], town=lambda _: 1)
    empty = write_lines(folder / "empty.jsonl", [{"id": "a", "domain": line, "time_step": 0, "soc_mwh": {"store": 0}}])
    *_, last = operate(policy, empty, ticks=12).traces()
    assert last["charge"]["store"] == pytest.approx(0.5, abs=0.2)


def test_a_reader_of_the_briefing_lifts_its_curtailment_and_recharges(sunny, tmp_path):
    assert_gives_back("thrifty", sunny, tmp_path)


@pytest.mark.slow
@pytest.mark.pretrained
def test_so_does_the_assistant(sunny, tmp_path):
    assert_gives_back("assistant", sunny, tmp_path)


def test_opf_caps_a_renewable_only_while_it_has_to(sunny):
    ticks = list(operate("opf", sunny).traces())
    assert {tick["action"]["p_mw"]["roof"] for tick in ticks if 5 * sun(tick["tick"] - 1) < 2.9} == {5}
    assert ticks[24]["action"]["p_mw"]["roof"] == pytest.approx(3, abs=0.02)  # the line's 2 MW and the town's 1


def test_an_informed_reader_keeps_off_a_locked_device(sunny):
    from silr_rl.policies.informed import Informed

    orders = [{"lock": "roof", "text": "Leave the roof alone."}]
    told, untold = (
        operate(reader, sunny, orders=orders).summary for reader in (Informed(thrifty_policy(0)), "thrifty")
    )
    assert (told["orders_broken"], told["invalid_calls"], untold["orders_broken"]) == (0, 0, 1)


@settings(max_examples=10)
@given(st.integers(0, 20_000), st.integers(0, 95))
def test_a_generated_moment_can_be_stored_and_all_its_moves_are_legal(number, tick):
    split = load_timeline(f"feeder:{number}")
    timeline, [stretch] = split.timeline, split.stretches()
    moment = timeline.seen(stretch.start._replace(tick=tick))
    assert timeline.load(timeline.dump(moment)) == moment
    for call in timeline.briefing(moment).calls.values():
        timeline.apply(moment, call)
    night = timeline.under(moment, 2).state.available_mw
    kinds = [lever.device.kind for lever in timeline.inner.levers if lever.quantity == "p_mw"]
    assert not any(
        mw for mw, kind in zip(night, (k for k in kinds if k in ("solar", "wind")), strict=True) if kind == "solar"
    )


def test_generated_days_lie_on_networks_of_their_split_and_count_operations():
    operation = operate("random", "feeder-days:dev", episodes=24, ticks=3)
    assert all(int(name.partition(":")[2]) % 10_000 // 1_000 == 1 for name in operation.summary["episodes"])
    steps = 0
    for name in (name for name in operation.summary["episodes"] if int(name.partition(":")[2]) > 10_000):
        domain = load_timeline(name).timeline.inner
        controls = [domain.levers[n] for n in domain.controls]
        places = [[lever.nominal for lever in controls]]
        places += [
            [t["action"]["set_points"][lever.name] for lever in controls]
            for t in operation.traces()
            if t["episode"] == name
        ]
        steps += abs(np.diff(places, axis=0)).sum()
    assert sum(operation.summary["operations"].values()) == steps > 0


@pytest.mark.parametrize(
    (
        "step",
        "cap",
    ),
    [(24, 1), (47, 1), (24, 5)],
)
def test_playouts_pay_for_relief_and_for_giving_back(sunny, step, cap):
    from silr_rl.train.day_playouts import DayCredit, rehearsal

    timeline, moment = moment_of(sunny, time_step=step, p_mw={"roof": cap})
    env, texts = Env(TickRules(get_gate("none"), 3)), ["move A full", "move B safe", "noise"]
    playing = {"finisher": thrifty_policy(0), "cost_weight": 3.5}
    credit = DayCredit(get_reward("count"), env=env, ticks=2, rehearsal=rehearsal(**playing), **playing)
    episodes = run_episodes(env, lambda *_: texts, situate([timeline], ["here"], [moment]) * 3, rounds=1)
    scores = dict(zip(texts, (played.rewards[0] for played in credit.compared(credit.rewarded(episodes))), strict=True))
    assert scores["move A full"] > scores["move B safe"] > scores["noise"]  # B is `hold`


@pytest.mark.slow
def test_a_model_trains_on_generated_days_and_rehearses_frozen_scenarios(quick, tmp_path):
    keys = {key: value for key, value in quick.items() if key != "refusal_slope"}
    keys |= {"task": "operation", "suite": "feeder:2:dev", "prompt": "briefing", "credit": "playout", "horizon": 2}
    keys |= {"rehearse": "paper24", "grpo.max_steps": 2, "warm_start.steps": 1, "eval.limit": 1, "exploration": 0.3}
    summary = run_training(load_config(overrides=keys), tmp_path)
    assert summary["ungated"]["trained"]["ticks"] == 96
    assert "Ticks without a violation" in write_report(tmp_path).read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"credit": "playout", "discount": 0.5}, "discount has no effect with `credit: playout`"),
        ({"credit": "playout", "reward": "count"}, "reward has no effect"),
        ({"rehearse": "anm"}, "rehearse has no effect with `credit: value`"),
        ({"suite": "feeder-days"}, "takes one network"),
    ],
)
def test_a_key_of_the_other_credit_is_refused(keys, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run_training(load_config(overrides={"task": "operation", **keys}), tmp_path)
