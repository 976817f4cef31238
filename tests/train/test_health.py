import pytest

from silr_rl import get_reward
from silr_rl.agent.episodes import try_texts
from silr_rl.train.health import CollapseWatch, group_metrics
from silr_rl.train.pool import Group
from tests.support import WINDY, start_of

domain, start = start_of(WINDY)


def group(*texts):
    trials = try_texts(domain, [start] * len(texts), texts)
    return Group({}, start, texts, trials, [get_reward("geometric")(trial.step) for trial in trials])


def test_group_metrics():
    groups = [group("wind(9)", "wind(9)"), group("wind(9)", "solar(9)"), group("a", "b"), group("wind(40)", "wind(40)")]
    assert group_metrics(groups) == {"groups/tied": 0.75, "groups/distinct_completions": 1.5, "groups/stuck": 0.5}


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
    watch = CollapseWatch()
    raised = [(step, message) for step in range(1, 30) for message in watch.check([group(*texts)])]
    assert [(step, words in message) for step, message in raised] == ([(10, True)] if words else [])
