import pytest

from silr_rl import get_reward
from silr_rl.env.rules import Env
from silr_rl.rewards.callback import verdict_metrics
from silr_rl.train.health import group_metrics, watch_for_collapse
from tests.support import WINDY, start_of

domain, start = start_of(WINDY)


def metrics_of(*groups):
    made = [Env(domain).step([start] * len(texts), texts) for texts in groups]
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
