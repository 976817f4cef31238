import json
from itertools import cycle

import pytest

from silr_rl import InputError, evaluate
from tests.support import WINDY, write_lines


@pytest.fixture
def windy(tmp_path):
    return write_lines(tmp_path / "s.jsonl", [WINDY])


def hostile(step):
    return 0.0 if step.safe else 1e9


@pytest.mark.parametrize(
    ("prefer", "chosen"),
    [("first", "wind(38)"), ("majority", "wind(35)"), ("geometric", "wind(12)"), (hostile, "wind(38)")],
)
def test_a_preference_ranks_only_within_the_best_verdict(windy, prefer, chosen):
    texts = [*["battery(50)"] * 3, *["?"] * 3, "wind(38)", "wind(35)", "wind(12)", "wind(35.0)"]

    drawn = cycle(texts)
    [trace] = evaluate(lambda _: next(drawn), windy, best_of=len(texts), prefer=prefer, max_steps=1).traces()
    assert trace["proposals"][0]["completion"] == chosen


@pytest.mark.slow
def test_more_draws_recover_more_and_resume_alike(silr, tmp_path):
    def run(*options):
        return json.loads(silr("eval", "--policy", "random", "--limit", 40, "--json", *options).out)

    one, many = run(), run("--best-of", 16, "--out", tmp_path / "e")
    assert many["recovered"] > one["recovered"]
    assert many["unsafe_steps"] < one["unsafe_steps"] / 10
    assert (many["best_of"], "best_of" in one) == (16, False)
    assert run("--best-of", 16, "--out", tmp_path / "e", "--resume") == many


def test_greedy_draws_would_all_be_alike(windy, tiny_model):
    with pytest.raises(InputError, match="temperature above 0"):
        evaluate(tiny_model, windy, best_of=4)
    assert evaluate(tiny_model, windy, best_of=4, temperature=1, max_steps=1).summary["proposals"] == 3
