from statistics import fmean

import pytest

from silr_rl import get_reward, load_config, run_training
from silr_rl.env.rules import Env
from silr_rl.rewards.callback import verdict_metrics
from silr_rl.train.monitoring import group_metrics, watch_for_collapse
from tests.support import WINDY, read_lines, start_of

domain, start = start_of(WINDY)


def metrics_of(*groups):
    made = [Env().step([start] * len(texts), texts) for texts in groups]
    return group_metrics(made, [[get_reward("geometric")(one.step) for one in group] for group in made]), made


def test_group_metrics():
    metrics, _ = metrics_of(("wind(9)", "wind(9)"), ("wind(9)", "solar(9)"), ("a", "b"), ("wind(40)", "wind(40)"))
    assert metrics == {"groups/tied": 0.75, "groups/distinct_completions": 1.5, "groups/stuck": 0.5}


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (("wind(9)", "solar(9)", "battery(40)"), None),
        (("hello", "there"), "not valid calls"),
        (("battery(0)", "wind(40)"), "collapsing into doing nothing"),
        (("battery(40)", "battery(41)"), "no sample makes progress"),
        (("wind(9)", "wind(9)"), "converged or is collapsing"),
    ],
)
def test_a_collapse_is_reported_once_after_ten_batches(texts, words):
    (metrics, [made]), watch, raised = metrics_of(texts), {}, []
    for step in range(1, 30):
        watch, warnings = watch_for_collapse(watch, metrics | verdict_metrics([one.step for one in made]))
        raised += [(step, message) for message in warnings]
    assert [(step, words in message) for step, message in raised] == ([(10, True)] if words else [])


def test_stalls_count_only_once_the_run_is_past_its_start():
    (metrics, [made]), watch, raised = metrics_of(("battery(0)", "wind(40)")), {}, []
    for step in range(1, 40):
        watch, warnings = watch_for_collapse(watch, metrics | verdict_metrics([one.step for one in made]), step < 20)
        raised += [step for message in warnings if "doing nothing" in message]
    assert [20 < step < 30 for step in raised] == [True]


@pytest.mark.slow
def test_a_constant_reward_does_not_let_the_entropy_bonus_turn_calls_into_noise(quick, tmp_path, caplog):
    changes = {"reward": lambda step: 1.0, "stall_guard": False, "recovery_bonus": 0, "warm_start.steps": 80}
    grpo = {"max_steps": 30, "learning_rate": 1e-3, "save_steps": 30}
    summary = run_training(load_config(overrides={**quick, **changes, "grpo": grpo, "eval.limit": 1}), tmp_path)
    invalid = [line["verdicts/error"] for line in read_lines(tmp_path / "metrics.jsonl")]
    assert fmean(invalid[-10:]) < fmean(invalid[:5]) + 0.15 < 0.8
    assert ["more exploration will not help" in warning for warning in summary["warnings"]] == [True]
    assert "pays for an invalid call" in caplog.text
