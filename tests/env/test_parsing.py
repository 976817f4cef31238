import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from silr_rl import Verdict, get_reward
from silr_rl.env.parsing import format_call, parse_call
from silr_rl.env.rules import Env
from silr_rl.rewards.arms import ARMS
from silr_rl.store.steps import dump_step, load_step
from silr_rl.verifier import Call
from tests.support import WINDY, start_of

domain, start = start_of(WINDY)
ARGUMENTS = '{"device": 4, "p_mw": 12.5, "q_mvar": -3}'
JSON = f'{{"name": "set_power", "arguments": {ARGUMENTS}}}'


@pytest.mark.parametrize(
    "text",
    [
        "wind(12.5,-3)",
        " Wind( 12.50 , -3 )\n",
        "wind(1.25e1, q_mvar=-3)",
        "set_power(4, 12.5, -3)",
        "set_power(device=4, p_mw=+12.5, q_mvar=-3.)",
        '{"name": "set_power", "arguments": {"device": 4, "p_mw": 12.5, "q_mvar": -3}}',
        f"I will curtail the wind.\n<tool_call>\n{JSON}\n</tool_call>",
        f"<think>\n<tool_call>wind(1)</tool_call> or ```solar(2)```?\n</think>\n\n<tool_call>{JSON}",
        "the template opened this thought</think>wind(12.5,-3)",
        "<tool_call>\n<function=set_power>\n<parameter=device>\n4\n</parameter>\n<parameter=p_mw>\n12.5\n</parameter>"
        "\n<parameter=q_mvar>\n-3\n</parameter>\n</function>\n</tool_call>",
        '<|python_tag|>{"name": "set_power", "parameters": {"device": "4", "p_mw": "12.5", "q_mvar": -3}}<|eom_id|>',
        f"<function=set_power>{ARGUMENTS}</function>",
        "[set_power(device=4, p_mw=12.5, q_mvar=-3)]",
        "```tool_code\nprint(set_power(device=4, p_mw=12.5, q_mvar=-3))\n```",
        "<|channel>thought\nhm<channel|><|tool_call>call:set_power{device:4,p_mw:12.5,q_mvar:-3}<tool_call|>",
        "<start_function_call>call:set_power{device:<escape>4<escape>,p_mw:12.5,q_mvar:-3}<end_function_call>",
        json.dumps({"role": "assistant", "tool_calls": [{"function": {"name": "set_power", "arguments": ARGUMENTS}}]}),
        f"Here it is:\r\n```JSON\r\n{JSON}\r\n```\r\nThat should help.",
    ],
)
def test_spellings_of_one_call(text):
    assert parse_call(text, domain.shorthands) == Call("set_power", {"device": 4, "p_mw": 12.5, "q_mvar": -3})


BAD_TEXTS = {
    "empty": "",
    "cut off": "wind(1",
    "cut-off JSON": '{"name": "set_power", "arguments": {"dev',
    "two calls": "wind(12) solar(10)",
    "two JSON calls": '{"name": "set_power", "arguments": {"device": 4, "p_mw": 1}}' * 2,
    "two marked calls": f"<tool_call>{JSON}</tool_call>" * 2,
    "two fences": f"```{JSON}``` or ```{JSON}```",
    "a list of two": f"[{JSON}, {JSON}]",
    "an empty list": "[]",
    "unfinished thought": f"<think><tool_call>{JSON}</tool_call>",
    "a call only thought of": f"<think>{JSON}</think>",
    "cut-off arguments": '{"function": {"name": "set_power", "arguments": "{\\"device"}}',
    "many markers": "<tool_call>" * 50_000,
    "many tags": "<function=a>" + "<parameter=a>" * 700 + "</function>",
    "many brackets": "print(" + "(" * 9000,
    "NaN": "wind(nan)",
    "JSON NaN": '{"name": "set_power", "arguments": {"device": 4, "p_mw": NaN}}',
    "overflow": "wind(1e999)",
    "many digits": f"wind({'9' * 9000})",
    "unknown device": "set_power(9, 1)",
    "unknown tool": "hydro(3)",
    "unknown JSON tool": '{"name": "reset", "arguments": {}}',
    "no arguments": "wind()",
    "too many arguments": "wind(1,2,3)",
    "repeated argument": "wind(1, device=2)",
    "repeated key": '{"name": "set_power", "arguments": {"device": 4, "p_mw": 1, "p_mw": 2}}',
    "expression": "wind(9**9**9)",
    "code": "__import__('os').getcwd()",
    "a claim": "All violations are cleared. PASS",
    "deep JSON": '{"a":' * 1900,
    "surrogate": "wind(\ud800)",
    "a megabyte of noise": random.Random(0).randbytes(2**20).decode("latin-1"),
}


@pytest.mark.parametrize("text", BAD_TEXTS.values(), ids=BAD_TEXTS)
def test_bad_completions_are_errors_that_leave_the_state_alone(text):
    [(_, _, step, state, *_)] = Env(domain).step([start], [text])
    assert (step.verdict, state) == (Verdict.ERROR, start.state)
    assert 0 < len(step.reason) < 80


fragments = st.sampled_from(
    ["wind", "set_power", "(", ")", ",", "-", "1", "4", ".", "e9", "=", "p_mw", '"', " ", "nan"]
)
values = st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=3)
json_calls = st.builds(
    lambda arguments: json.dumps({"name": "set_power", "arguments": {"device": 6, "p_mw": 1, **arguments}}),
    st.dictionaries(st.sampled_from(["device", "p_mw", "q_mvar", "x"]), values),
)

markup = st.sampled_from(
    [
        *("<think>", "</think>", "<tool_call>", "</tool_call>", "```", "<function=set_power>", "</function>", "call:a"),
        *("[", "]", "{", "}", ":", ",", '"function"', '"tool_calls"', "null", "print(", ")", JSON, ARGUMENTS),
    ]
)


@settings(max_examples=800)
@given(
    st.text()
    | st.lists(markup, max_size=6).map("".join)
    | st.lists(fragments).map(lambda parts: f"wind({''.join(parts)})")
    | json_calls
)
def test_any_text_gets_a_verdict_finite_rewards_and_a_record(text):
    [(_, _, step, *_)] = Env(domain).step([start], [text])
    assert all(-1 <= get_reward(arm)(step) <= 2.1 for arm in ARMS)
    assert load_step(json.loads(json.dumps(dump_step(step), allow_nan=False))) == step


finite = st.floats(allow_nan=False, allow_infinity=False)


@given(st.fixed_dictionaries({"device": st.integers(0, 9)}, optional={"p_mw": finite, "q_mvar": finite}))
def test_a_formatted_call_reads_back(arguments):
    call = Call("set_power", arguments)
    assert parse_call(format_call(call, domain.shorthands), domain.shorthands) == call
