import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import (
    Call,
    Verdict,
    build_dataset,
    evaluate,
    load_config,
    measure_fidelity,
    read_steps,
    reward_func,
    run_training,
)
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import Env, Rules
from silr_rl.verifier import join_calls
from tests.support import WINDY, Script, read_lines, start_of, write_lines
from tests.tiny import make_model, make_templated_tokenizer

domain, start = start_of(WINDY)
single, joint = Env(), Env(Rules(joint=True))
WIND, SOLAR = ({"name": "set_power", "arguments": {"device": device, "p_mw": 10}} for device in (4, 2))
TEXTS = [
    "wind(10); solar(10)",
    "wind(10)\nsolar(10)\n",
    "[wind(10), set_power(device=2, p_mw=10)]",
    "<think>battery(3)</think>Do this:\n```python\nwind(10)\nsolar(10)\n```",
    json.dumps([WIND, SOLAR]),
    f"{json.dumps(WIND)}; {json.dumps(SOLAR)}",
    json.dumps({"tool_calls": [{"function": WIND}, {"function": SOLAR}]}),
    f"<tool_call>{json.dumps(WIND)}</tool_call>\n<tool_call>{json.dumps(SOLAR)}</tool_call>",
]


@pytest.mark.parametrize("text", TEXTS)
def test_several_calls_are_one_step_only_when_asked(text):
    [made], [refused] = joint.step([start], [text]), single.step([start], [text])
    assert made.shadow == domain.apply(domain.apply(start.state, Call(**WIND)), Call(**SOLAR))
    assert (made.step.verdict, made.next.steps, refused.step.verdict) == (Verdict.PASS, 1, Verdict.ERROR)


def test_only_the_state_after_all_parts_is_judged():
    [alone, undone] = joint.step([start] * 2, ["battery(50)", "battery(50); wind(10); solar(10); battery(0)"])
    assert (alone.step.verdict, undone.step.verdict) == (Verdict.FAIL, Verdict.PASS)


@pytest.mark.parametrize(
    "text",
    [
        "wind(10); solar(99)",
        "wind(10) and solar(10)",
        "[]",
        ";",
        json.dumps({"name": "joint", "arguments": {"calls": [WIND, SOLAR]}}),
        "wind(10);" * 2_000,
        "[{" + '"a":[' * 1_900,
        "<tool_call></tool_call>" * 40_000,
    ],
    ids=range(8),
)
def test_one_bad_part_voids_them_all(text):
    [made] = joint.step([start], [text])
    assert (made.step.verdict, made.next.state) == (Verdict.ERROR, start.state)


values = st.integers(-99, 99) | st.floats(-99, 99).map(lambda x: round(x, 3)) | st.sampled_from(["a b", "word", "x;y)"])
calls = st.builds(lambda d, p: Call("set_power", {"device": d, "p_mw": p}), st.sampled_from([2, 4, 6, 7]), values)


@given(st.lists(calls, min_size=1, max_size=5))
def test_a_joint_call_reads_back(parts):
    assert joint.parse(format_call(join_calls(parts), domain.shorthands), start).parts == tuple(parts)


@given(st.lists(st.sampled_from([*TEXTS, *'[]{};,()"', "wind(3)", "```", "<tool_call>"]), max_size=4).map("".join))
def test_any_text_gets_a_verdict_and_a_single_call_reads_the_same(text):
    [made] = joint.step([start], [text])
    [alone] = single.step([start], [text])
    assert alone.step.call in (None, made.step.call)


def test_traces_prompts_and_rewards_carry_joint_calls(tmp_path):
    suite = write_lines(tmp_path / "s.jsonl", [WINDY])
    traces = list(evaluate(Script("wind(30); battery(-1)", TEXTS[0]), suite, joint=True).traces())
    assert [len(step.call.parts) for step in read_steps(write_lines(tmp_path / "t.jsonl", traces))] == [2, 2]
    [made] = joint.step([start], ["wind(30); solar(20)"])
    asked, *results = joint.prompt(made.next, "tools")[2:]
    assert [call["id"] for call in asked["tool_calls"]] == [result["tool_call_id"] for result in results]
    assert len({result["tool_call_id"] for result in results}) == 2
    paid = [reward_func()(TEXTS[:1], state=build_dataset(suite, joint=flag)["state"][:1]) for flag in (False, True)]
    assert paid[0][0] == -3.05 < 1 < paid[1][0]


@pytest.mark.parametrize("policy", ["planner", "blind"])
def test_the_baselines_dispatch_at_once(policy):
    summary = evaluate(policy, "paper24", joint=True).summary
    assert (summary["recovered"], summary["mean_steps"]) == (24, 1)


@pytest.mark.slow
def test_a_run_learns_to_write_joint_calls_and_is_evaluated_with_them(quick, tmp_path):
    tokenizer = make_templated_tokenizer("qwen2_5")
    tokenizer.add_tokens(["solar(", "wind(", "battery(", "); "])
    network = make_model(vocab_size=len(tokenizer))
    network.get_output_embeddings().weight.data *= 3
    for part in (network, tokenizer):
        part.save_pretrained(tmp_path / "model")
    changes = {"model": tmp_path / "model", "joint": True, "grpo.max_steps": 2, "grpo.max_completion_length": 14}
    run_training(load_config(overrides={**quick, **changes, "eval.limit": 1}), run := tmp_path / "run")
    assert any(step.verdict is not Verdict.ERROR and len(step.call.parts) > 1 for step in read_steps(run))
    assert "several calls" in read_lines(run / "groups.jsonl")[0]["prompt"][0]["content"]
    assert evaluate(run, "paper24", limit=1, max_steps=1).summary["joint"]
    assert measure_fidelity(run, ["geometric"], controls=False)["run"] == str(run)
