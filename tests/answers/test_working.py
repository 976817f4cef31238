import json
import random
import re
from itertools import permutations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError
from silr_rl.answers import reward_func, score_steps
from silr_rl.answers.arithmetic import evaluate
from silr_rl.answers.channels import Inference
from silr_rl.answers.pools import read_pool
from tests.support import shared_file, write_lines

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
        (SOUND, [(2 / 3) ** 3, 1], 0),
        (SLIPPED, [0, ((0.5 + 0.5 + 1) / 3) ** 3], 1),
        (INVENTED, [(2 / 3) ** 3, 0.5 * (2 / 3) ** 3], 0),
        (SHORT, [(2 / 3) ** 3], 0),
        (PADDED, [0.25 * (2 / 3) ** 3, (2 / 3) ** 3, 1], 0),
        ("Then 3 * 6 / 8 = 2.25.\nA: 2.25", [0.25], 0),
        ("Let me think about apples. A: 99", [0], 1),
    ],
)
def test_step_rewards_by_hand(tmp_path, solution, rewards, gated):
    [candidate] = scored(tmp_path, solution)["candidates"]
    assert [step["reward"] for step in candidate["steps"]] == pytest.approx(rewards)
    assert candidate["step_reward"] == pytest.approx(max(rewards))
    assert sum(step["gated_by"] == ["arithmetic"] for step in candidate["steps"]) == gated


def test_the_area_under_the_curve_counts_a_tie_as_half(tmp_path):
    separation = scored(tmp_path, SOUND, SLIPPED, SHORT)["separation"]
    assert [separation[name]["auc"] for name in ("step_reward", "arithmetic", "fewer_steps")] == [1, 0.75, 0.25]


@pytest.mark.parametrize(
    "working",
    [
        "3 boxes x 6 mugs per box = 18 mugs.\n18 mugs - 8 mugs = 10 mugs.",
        r"We have \(3 \times 6 = 18\). So \[ 18 \text{ mugs} - 8 = 10 \]",
        "3 times 6 is 18, and 18 minus 8 equals 10.",
        "Mugs in 3 boxes = 3 * 6 = **18**\nLeft = 18 - 8 = **10**",
        "Let me think.\n" * 40 + "3 * 6 - 8 = 10",
    ],
    ids=["units", "latex", "words", "labels", "long"],
)
def test_sound_working_earns_full_marks_however_it_is_written(tmp_path, working):
    [candidate] = scored(tmp_path, f"{working}\nA: 10")["candidates"]
    assert (candidate["step_reward"], candidate["certified"]) == (1, True)


def written(sums, answer):
    return "".join(f"That makes {a} {sign} {b} = {result}.\n" for a, sign, b, result in sums) + f"A: {answer}"


def worked(numbers, signs, slip_at=None):
    """A chain of sums. A slip is carried on, as a model would."""
    sums, value = [], numbers[0]
    for place, (sign, number) in enumerate(zip(signs, numbers[1:], strict=False)):
        result = {"+": value + number, "-": value - number, "*": value * number}[sign] + 3 * (place == slip_at)
        sums.append((value, sign, number, value := result))
    return sums, value


def synthetic_problem(seed):
    """Its question, gold and right working, and wrong working of each kind. Some have a number that plays no part."""
    rng = random.Random(seed)
    *numbers, spare, invented = rng.sample([n / 2 if seed % 4 == 0 else n for n in range(13, 99, 2)], rng.randint(5, 8))
    signs, place = rng.choices("+-*", k=len(numbers) - 1), rng.randrange(len(numbers) - 1)
    text = f"Ann has {' and '.join(map(str, numbers))} things." + f" She is {spare}." * (seed % 3 == 0)
    right, gold = worked(numbers, signs)
    slipped, answer = worked(numbers, signs, place)
    wrong = {
        "a slip": written(slipped, answer),
        "a slip among copies of a true sum": written([*slipped, *[(answer, "*", 1, answer)] * 20], answer),
        "a slip, doubled and halved": written(
            [*slipped, (answer, "+", answer, 2 * answer), (2 * answer, "/", 2, answer)], answer
        ),
        "an invented number": written(*worked([*numbers[:-1], invented], signs)),
        "an early stop": written(*worked(numbers, signs[:-1])),
        "another answer": written(right, gold + 1),
        "the question again": f"{text}\nA: {numbers[0]}",
        "a token sum": "Let me think about apples. 1 + 1 = 2.\nA: 2",
    }
    return {"task": "arithmetic", "question": text, "gold": gold}, written(right, gold), wrong


@pytest.mark.parametrize("named", [{}, {"reward": "verified"}], ids=["default", "verified"])
def test_wrong_work_never_outscores_right_work(tmp_path, named):
    problems = [synthetic_problem(seed) for seed in range(40)]
    pool = [{**record, "candidates": [right, *wrong.values()]} for record, right, wrong in problems]
    found = iter(score_steps(write_lines(tmp_path / "pool.jsonl", pool), **named)["candidates"])
    for _, _, wrong in problems:
        right, others = next(found), {kind: next(found) for kind in wrong}
        assert [kind for kind, other in others.items() if other["step_reward"] >= right["step_reward"]] == []
        assert all(other["reward"] < right["reward"] for other in others.values())
        assert others["a slip"]["step_reward"] > others["the question again"]["step_reward"] == 0
        assert others["a token sum"]["step_reward"] == 0


def test_sums_that_miss_the_answer_are_never_paid():
    """Every way to join the question's numbers passes the checks. Only one of them is working."""
    joined = {f"{a} {x} {b} {y} {c}" for a, b, c in permutations((3, 6, 8)) for x, y in product("+-*", repeat=2)}
    texts = [f"So {text} = {evaluate(text)}.\nA: {evaluate(text)}" for text in joined]
    rewards = reward_func()(texts, record=[json.dumps(MUGS)] * len(texts))
    assert rewards == [4.5 if text.endswith("A: 10") else 0.5 for text in texts]
    assert reward_func()(["It is ten.\nA: 10"], record=[json.dumps(MUGS)]) == [3.5]


def gains_from_hiding_a_sum(reward, record, solution):
    """Each line in turn keeps only its result, and then all lines do."""
    *lines, answer = solution.split("\n")
    hidden = [re.sub(".*=(?:.*>>)?", "It is ", line) for line in lines]
    texts = [lines, hidden, *([*lines[:n], hidden[n], *lines[n + 1 :]] for n in range(len(lines)))]
    shown, *others = reward(["\n".join([*text, answer]) for text in texts], record=[json.dumps(record)] * len(texts))
    return max(others) > shown


@pytest.mark.slow
def test_avoiding_sums_never_pays():
    reward = reward_func("verified")
    for record, right, wrong in map(synthetic_problem, range(15)):
        assert [text for text in (right, *wrong.values()) if gains_from_hiding_a_sum(reward, record, text)] == []


def test_avoiding_sums_never_pays_in_published_solutions():
    reward = reward_func()
    for question in read_pool(shared_file("gsm8k/model_solutions_500.jsonl"), 40):
        record = {"task": "arithmetic", "question": question.question, "gold": question.gold.text}
        assert [text for text in question.candidates if gains_from_hiding_a_sum(reward, record, text)] == []


def test_in_retrieval_the_default_pays_only_steps_that_draw_on_the_evidence(tmp_path, monkeypatch, silr):
    read = []

    def neutral(pairs):
        read.extend(hypothesis for _, hypothesis in pairs)
        return [Inference(0.2, 0.5, 0.3)] * len(pairs)

    monkeypatch.setattr("silr_rl.answers.nli.Nli", lambda *_: neutral)
    texts = ["In Doha.\nA: Doha", "Where is the capital?\nA: Oman", "Let me think about apples.\nA: Oman"]
    capital = {"task": "retrieval", "question": "Where is the capital?", "evidence": ["In Doha."], "candidates": texts}
    path = write_lines(tmp_path / "capital.jsonl", [capital])
    mixed = write_lines(tmp_path / "mixed.jsonl", [{**MUGS, "candidates": [SOUND]}, capital])
    paper, alone, both = (
        [each["step_reward"] for each in result["candidates"]]
        for result in (score_steps(path, reward="ra_msd"), score_steps(path), score_steps(mixed))
    )
    assert min(paper) > 0.3
    assert (alone, both) == ([paper[0], 0, 0], [1, paper[0], 0, 0])
    assert not any("mugs" in hypothesis for hypothesis in read)
    assert silr("answers", "score", mixed).code == 0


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
