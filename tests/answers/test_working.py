import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError
from silr_rl.answers import reward_func, score_steps
from tests.support import write_lines

MUGS = {
    "task": "arithmetic",
    "question": "A shelf holds three boxes of 6 mugs. 8 break. How many are left?",
    "gold": "10",
}
SOUND = "There are 3 * 6 = 18 mugs.\nThen 18 - 8 = 10 are left.\nA: 10"
SLIPPED = "There are 3 * 6 = 19 mugs.\nThen 19 - 8 = 11 are left.\nA: 11"
INVENTED = "There are 3 * 6 = 18 mugs.\nThen 18 - 9 = 9 are left.\nA: 9"
SHORT = "There are 3 x 6 = <<3*6=18>>18 mugs.\nA: 18"
PADDED = "We have 6 + 8 = 14.\n" + SOUND


def scored(tmp_path, *candidates):
    return score_steps(write_lines(tmp_path / "pool.jsonl", [{**MUGS, "candidates": candidates}]), reward="verified")


@pytest.mark.parametrize(
    ("solution", "rewards", "gated"),
    [
        (SOUND, [1, 1], []),
        (SLIPPED, [0, 1], ["arithmetic"]),
        (INVENTED, [0.6 + 0.4 * (2 / 3) ** 3, 0], ["traced"]),
        (SHORT, [0.6 + 0.4 * (2 / 3) ** 3], []),
        (PADDED, [0.85 + 0.05 * 0.49, 0.95 + 0.05 * 0.49, 0.95 + 0.05 * 0.49], []),
        ("It is ten.\nA: 10", [0.6], []),
    ],
)
def test_step_rewards_by_hand(tmp_path, solution, rewards, gated):
    steps = scored(tmp_path, solution)["candidates"][0]["steps"]
    assert [step["reward"] for step in steps] == pytest.approx(rewards)
    assert [name for step in steps for name in step["gated_by"]] == gated


def test_the_area_under_the_curve_counts_a_tie_as_half(tmp_path):
    separation = scored(tmp_path, SOUND, SLIPPED, SHORT)["separation"]
    assert [separation[name]["auc"] for name in ("step_reward", "arithmetic", "fewer_steps")] == [1, 0.75, 0.25]


@given(st.lists(st.sampled_from([*"0123456789+-*/=.,%()\n x", "<<", ">>", "A: ", "9" * 40, "**"]), max_size=60))
def test_any_text_earns_a_bounded_reward(pieces):
    [reward] = reward_func("verified")(["".join(pieces)], record=[json.dumps(MUGS)])
    assert 0 <= reward <= 4.5


def test_what_the_verifier_cannot_use_is_refused(tmp_path, silr):
    pool = write_lines(tmp_path / "p.jsonl", [{**MUGS, "candidates": [SOUND, SHORT]}])
    assert "read by the verifier" in silr("answers", "score", pool, "--reward", "verified").out
    assert "no effect" in silr("answers", "score", pool, "--reward", "verified", "--corpus", pool).err
    with pytest.raises(InputError, match="checks arithmetic"):
        reward_func("verified")(["A: x"], record=[json.dumps({**MUGS, "task": "retrieval", "evidence": ["x"]})])
