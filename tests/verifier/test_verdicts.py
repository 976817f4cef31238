import math

import pytest

from silr_rl.verifier import Call, Level, Verdict, measure, verify
from tests.support import ELEMENTS, state_of, step_between


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ({"big/a": 8}, {}, "PASS"),
        ({"big/a": 8, "big/b": 1}, {"big/a": 8}, "SAFE_PROGRESS"),
        ({"big/a": 8}, {"big/a": 8}, "SAFE_PROGRESS"),
        ({"big/a": 8}, {"big/a": 8.39}, "SAFE_PROGRESS"),
        ({"big/a": 8}, {"big/a": 8.41}, "FAIL"),
        ({"small/x": 0.002}, {"small/x": 0.0029}, "SAFE_PROGRESS"),
        ({"small/x": 0.002}, {"small/x": 0.0031}, "FAIL"),
        ({"big/a": 8}, {"small/x": 1e-6}, "FAIL"),
    ],
)
def test_verdict(before, after, verdict):
    assert step_between(before, after).verdict == verdict


def test_a_failure_names_its_element():
    assert step_between({"big/a": 8}, {"big/b": 1}).reason == "it would violate big/b"
    assert step_between({"big/a": 8}, {"big/a": 9}).reason == "it would worsen big/a"


def test_readings_become_severities_margins_and_levels():
    states = measure(
        ["line/1", "line/2", "volt/1"],
        [[80, 40, 1.05], [100, 110, 0.88], [101, 0, 1.0], [0, 0, 1.2]],
        low=[-math.inf, -math.inf, 0.9],
        high=[100, 100, 1.1],
        critical=[20, 20, 0.05],
        warning=[2, 2, 0],
    )
    assert states[0].recovered
    assert states[0].margins == pytest.approx({"line": 0.2, "volt": 0.5})
    assert states[1].severity == pytest.approx({"line/2": 10, "volt/1": 0.02})
    assert states[1].normalized == pytest.approx(10 / 100 + 0.02 / 0.9)
    assert states[1].penalty == pytest.approx(10.02)
    assert [state.level for state in states] == [Level.NONE, Level.VIOLATION, Level.WARNING, Level.CRITICAL]


def shadows_with_lost_readings():
    for lost in (math.nan, math.inf, -math.inf):
        yield measure(ELEMENTS, [[lost, 5, 5, 5, 5]], high=10, critical=20)[0]
    yield measure(ELEMENTS, [[math.nan] * 5], high=10, critical=20)[0]
    yield measure(ELEMENTS[1:], [[5, 5, 5, 5]], high=10, critical=20)[0]
    yield measure(ELEMENTS, [[5] * 5], high=[math.nan, 10, 10, 10, 10], critical=20)[0]


@pytest.mark.parametrize("shadow", list(shadows_with_lost_readings()))
@pytest.mark.parametrize("violated", ["big/a", "big/b"])
def test_a_lost_reading_is_a_critical_failure_and_clears_nothing(shadow, violated):
    before = state_of({violated: 3})
    step = verify(Call("act", {}), before, before, shadow)
    assert (step.verdict, step.after.level, step.value) == (Verdict.FAIL, Level.CRITICAL, None)
    assert not step.after.recovered
    if violated == "big/a":
        assert step.after.severity == {"big/a": 3}
