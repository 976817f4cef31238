import json

import numpy as np
import pytest

from silr_rl import Call, InputError, Verdict, evaluate, load_policy, load_suite, observe
from tests.launching import run
from tests.support import ROOT, WINDY, write_lines

EXAMPLE = ROOT / "eval" / "controller.py"


@pytest.fixture
def windy(tmp_path):
    return write_lines(tmp_path / "windy.jsonl", [WINDY])


def completions(evaluation):
    return [[proposal["completion"] for proposal in trace["proposals"]] for trace in evaluation.traces()]


@pytest.mark.slow
def test_the_example_gives_the_figure_in_the_manual(silr, tmp_path):
    assert "The controller recovers 0.97\n" in run(EXAMPLE, cwd=tmp_path)
    summary = json.loads(silr("eval", "--policy", f"{EXAMPLE}:all_at_once", "--joint", "--json").out)
    assert (summary["recovered"], summary["mean_steps_to_recover"], summary["joint"]) == (194, 1, True)


def test_an_observation_follows_the_episode_and_editing_it_changes_nothing(windy):
    seen, answers = [], iter(["battery(50)", "wind(10)", "solar(10)"])

    def act(observation):
        refused = [step.verdict for step in observation.refusals]
        seen.append((observation.step, observation.fields["p_mw"]["4"], refused, set(observation.violations.severity)))
        assert ("Refused battery(50)" in observation.prompt[-1]["content"]) == bool(refused)
        observation.violations.severity.clear()
        observation.fields["p_mw"]["4"] = -1
        for step in observation.refusals:
            step.before.severity.clear()
        return next(answers)

    assert evaluate(act, windy, gate="structured").summary["recovered"] == 1
    assert [row[:3] for row in seen] == [(0, 40, []), (0, 40, [Verdict.FAIL]), (1, 10, [])]
    assert seen[0][3] == seen[1][3] == seen[2][3] | {"loading/2-4", "loading/1-2"}


@pytest.mark.parametrize(
    "answer",
    [
        "wind(10)",
        Call("set_power", {"device": 4, "p_mw": 10}),
        {"name": "set_power", "arguments": {"device": np.int64(4), "p_mw": np.float32(10)}},
    ],
)
def test_every_form_of_an_answer_is_the_same_call(windy, answer):
    assert completions(evaluate(lambda _: answer, windy, max_steps=1)) == [["wind(10)"]]


@pytest.mark.parametrize("p_mw", [float("nan"), 1e9, "ten", None, [1]])
def test_a_wrong_call_is_a_verdict(windy, p_mw):
    summary = evaluate(lambda _: Call("set_power", {"device": 4, "p_mw": p_mw}), windy, max_steps=1).summary
    assert summary["invalid_calls"] == 3


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        ("return None", 7, "returned None"),
        ("return 4.5", 7, "returned 4.5"),
        ("return {'name': 'set_power'}", 7, "must return text"),
        ("return {'name': 'set_power', 'arguments': {'device': object()}}", 7, "numbers and words"),
        ("return ['wind(1)', 'solar(1)']", 7, "needs --joint"),
        ("return helper()", 3, "raised ZeroDivisionError"),
        ("return json.loads('{')", 7, "raised JSONDecodeError"),
        ("raise SystemExit", 7, "raised SystemExit"),
    ],
)
def test_wrong_code_stops_with_its_line_and_the_scenario(silr, windy, tmp_path, body, line, words):
    lines = ["import json", "def helper():", "    1 / 0", "def act(observation):", "    if not observation.step:"]
    (tmp_path / "my.py").write_text("\n".join([*lines, "        return 'wind(10)'", f"    {body}", ""]))
    result = silr("eval", "--policy", f"{tmp_path}/my.py:act", "--suite", windy)
    assert result.code == 2
    assert all(part in result.err for part in (f"my.py, line {line}:", words, "'windy' at step 1"))


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        (str(EXAMPLE), {}, "name the function"),
        (f"{EXAMPLE}:akt", {}, "did you mean 'act'"),
        (f"{EXAMPLE}:act", {"temperature": 1}, "no effect on a function"),
        (lambda domain, situations: "", {}, "must take one argument"),
        (dict, {}, "give a plain function"),
        (3, {}, "a policy is a name"),
        ("planner", {"scenario": "windi"}, "did you mean 'windy'"),
        ("planner", {"scenario": "windy", "limit": 1}, "not both"),
    ],
)
def test_a_policy_that_cannot_run_is_refused(windy, policy, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(policy, windy, **options)


def test_a_list_of_texts_is_a_joint_call(windy):
    assert evaluate(lambda _: ["wind(10)", "solar(10)"], windy, joint=True).summary["mean_steps_to_recover"] == 1


def test_what_a_controller_prints_stays_out_of_the_json(silr, windy, tmp_path):
    (tmp_path / "my.py").write_text("def act(observation):\n    print('hello')\n    return 'wind(1)'\n")
    result = silr("eval", "--policy", f"{tmp_path}/my.py:act", "--suite", windy, "--json")
    assert (json.loads(result.out)["episodes"], "hello" in result.err) == (1, True)


def test_episodes_run_one_after_another_so_a_controller_may_remember():
    seen = []
    evaluate(lambda observation: seen.append(observation.scenario) or "battery(0)", "paper24", limit=3)
    assert seen == [scenario.id for scenario in load_suite("paper24").scenarios[:3] for _ in range(8)]


@pytest.mark.parametrize("name", ["blind", "random", "planner", "greedy:count", f"{EXAMPLE}:act", "run", "base"])
def test_a_loaded_policy_acts_as_it_is_evaluated(name, finished_run, tiny_model):
    name = {"run": finished_run, "base": tiny_model}.get(name, name)
    policy = load_policy(name)
    assert isinstance(policy.act(observe("paper24")), Call)
    named, acting, loaded = (evaluate(each, "paper24", limit=3) for each in (name, policy.act, policy))
    verdicts = [
        [[(p["call"], p["reason"]) for p in t["proposals"]] for t in e.traces()] for e in (named, acting, loaded)
    ]
    assert verdicts[0] == verdicts[1] == verdicts[2]


def test_an_observation_of_ones_own_readings():
    call = load_policy("planner").act(observe({key: value for key, value in WINDY.items() if key != "id"}))
    assert call.arguments["device"] in (2, 4)
    with pytest.raises(InputError, match="fitted to a suite"):
        load_policy("blind").act(observe(WINDY))


@pytest.mark.slow
def test_chosen_scenarios_play_as_they_do_in_their_suite(silr):
    ids = [scenario.id for scenario in load_suite("anm:dev").scenarios[:5]]
    whole = evaluate("random", "anm:dev", limit=5)
    assert completions(evaluate("random", "anm", scenario=[ids[4], ids[1]])) == completions(whole)[4::-3]
    one = json.loads(silr("eval", "--policy", "blind", "--scenario", ids[2], "--json").out)
    assert ([*one["outcomes"]], one["suite"], one["fitted_on"]) == ([ids[2]], "anm:dev", "anm:train")


def test_a_watched_policy_plays_its_evaluated_episode(silr, windy):
    game = json.loads(silr("play", "--suite", windy, "--policy", f"{EXAMPLE}:act", "--json").out)
    assert [[move["completion"] for move in game["moves"]]] == completions(evaluate(f"{EXAMPLE}:act", windy))
    assert game["outcome"] == "recovered"
