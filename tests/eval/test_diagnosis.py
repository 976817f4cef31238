import pytest

from silr_rl import evaluate
from tests.support import WINDY, Script, write_lines

# Only the wind's line is overloaded, by export. Below about 12 MW, the load behind it overloads it the other way.
GUSTY = {**WINDY, "load_mw": {"1": 0, "3": -20, "5": 0}, "potential_mw": {"2": 0, "4": 40}, "rating_mva": {"2-4": 9}}


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["wind(35)"], "stalled"),
        (["wind(33)", "wind(35)", "wind(33)"], "looped"),
        (["battery(40)"], "wrong_device"),
        (["wind(40)"], "wrong_direction"),
        (["wind(0)"], "overshot"),
        (["wind(99)", "wind(34)"], "invalid_call"),
        ([f"wind({35 - n / 2})" for n in range(1, 9)], "other"),
    ],
)
def test_each_failure_has_its_cause(tmp_path, silr, texts, cause):
    evaluation = evaluate(Script(*texts), write_lines(tmp_path / "s.jsonl", [{**GUSTY, "p_mw": {"4": 35}}]))
    found = {name: failed for name, failed in evaluation.summary["failures"].items() if failed["episodes"]}
    assert found == {cause: {"episodes": 1, "example": "windy"}}
    assert next(evaluation.traces())["failure"] == cause


@pytest.mark.parametrize("suite", ["anm-dual:dev", "city:dev"])
def test_the_causes_add_up_to_the_failures(suite):
    summary = evaluate("random", suite, limit=40).summary
    assert sum(failed["episodes"] for failed in summary["failures"].values()) == 40 - summary["recovered"] > 0
