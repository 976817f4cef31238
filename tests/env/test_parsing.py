import json
import random
from importlib.resources import files

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template

from silr_rl import Verdict, get_reward
from silr_rl.domains.protocol import Shorthand
from silr_rl.env.parsing import format_call, parse_call
from silr_rl.env.prompts import call_message, tool_schemas
from silr_rl.env.rules import Env
from silr_rl.models.packing import common_length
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
        '{"name": "set_power", "arguments": {"device": "4", "p_mw": " 12.5", "q_mvar": "\u22123"}}',
        "{'name': 'set_power', 'arguments': {'device': 4, 'p_mw': 12.5, 'q_mvar': -3}}",
        "set_power(device='4', p_mw=\"12.5\", q_mvar=\u20133,)",
        "wind(125e\u22121, \u22123)",
        "`wind(12.5,-3)`",
        "```text\nwind(12.5,-3)\n```",
        "~~~ \nwind(12.5,-3)\n~~~",
        f"```xml\n<tool_call>{JSON}</tool_call>\n```",
        f"Curtailing. <function=set_power>{ARGUMENTS}",
        json.dumps({"name": "set_power", "arguments": json.dumps(json.dumps(ARGUMENTS))}),
        f"<tool_call>{json.dumps(JSON)}</tool_call>",
        f"[THINK]wind(1)[/THINK][TOOL_CALLS] [{JSON}]</s>",
        f"[TOOL_CALLS]set_power[CALL_ID]a1b2c3d4e[ARGS]{ARGUMENTS}",
        f"[TOOL_CALLS]set_power{ARGUMENTS}",
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>set_power<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
        f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>set_power\n```json\n{ARGUMENTS}\n```<｜tool▁call▁end｜>",
        f"<|tool_call_begin|>functions.set_power:0<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|>",
        "<|channel|>analysis<|message|>to=functions.other<|end|><|start|>assistant"
        f"<|channel|>commentary to=functions.set_power <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
        f'<|START_ACTION|>[{{"tool_call_id": "0", "tool_name": "set_power", "parameters": {ARGUMENTS}}}]<|END_ACTION|>',
        f"functools[{JSON}]",
        f"<|tool_call|>[{JSON}]",
    ],
)
def test_spellings_of_one_call(text):
    assert parse_call(text, domain) == Call("set_power", {"device": 4, "p_mw": 12.5, "q_mvar": -3})


@pytest.mark.parametrize(
    "text",
    [
        "set_power(4, 12, q_mvar=None)",
        "wind(12, null)",
        "<function=set_power>{'device': 4, 'p_mw': 12, 'q_mvar': None}",
    ],
)
def test_a_null_leaves_an_optional_argument_out(text):
    assert parse_call(text, domain) == Call("set_power", {"device": 4, "p_mw": 12})


class Switchboard:
    shorthands = {"set": Shorthand("set", {}, ("label", "on", "tap", "note"))}  # noqa: RUF012
    properties = {  # noqa: RUF012
        "label": {"type": "string"},
        "on": {"type": "boolean"},
        "tap": {"enum": [1, 2]},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    }
    tools = ({"name": "set", "parameters": {"properties": properties}},)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("set(007, True, '2', None)", "007"),
        ("set('a, b', true, 2, null)", "a, b"),
        ('{"name": "set", "arguments": {"label": 7, "on": "true", "tap": "2", "note": null}}', "7"),
        ("call:set{label:1.50,on:true,tap:2,note:null}", "1.50"),
    ],
)
def test_the_schema_decides_what_is_text(text, label):
    assert repr(parse_call(text, Switchboard()).arguments) == repr({"label": label, "on": True, "tap": 2, "note": None})


@pytest.mark.slow
def test_every_chat_template_that_writes_a_call_is_read():
    tools, asked, read = tool_schemas(domain), [{"role": "user", "content": "?"}], set()
    call = Call("set_power", {"device": 4, "p_mw": 12.25})
    for template in files("trl").joinpath("chat_templates").glob("*.jinja"):
        options = {"tools": tools, "chat_template": template.read_text(), "bos_token": "", "eos_token": ""}
        try:
            [[prompt], _] = render_jinja_template([asked], **options)
            [[whole], _] = render_jinja_template([[*asked, call_message(call, native=True)]], **options)
        except (TemplateError, TypeError):  # it wants images, or arguments as text
            continue
        if "12.25" in (written := whole[common_length(prompt, whole) :]):
            answer = written.rpartition("<|end_header_id|>")[2].removesuffix("<|eot_id|>")  # Llama marks no call
            assert parse_call(answer, domain) == call, template.name
            read.add(template.name[:3])
    assert read >= {"dee", "gem", "glm", "gpt", "lfm", "lla", "mis", "nem", "olm", "qwe"}


BAD_TEXTS = {
    "a decimal comma": '{"name": "set_power", "arguments": {"device": 4, "p_mw": "1,400"}}',
    "a unit": '{"name": "set_power", "arguments": {"device": 4, "p_mw": "20 kW"}}',
    "a null that is required": "set_power(4, None)",
    "arguments given twice": f'{{"name": "set_power", "arguments": {ARGUMENTS}, "parameters": {{"device": 2}}}}',
    "two Mistral calls": f"[TOOL_CALLS]set_power[ARGS]{ARGUMENTS}" * 2,
    "two function tags": f"<function=set_power>{ARGUMENTS}" * 2,
    "two families": f"<tool_call>{JSON}</tool_call>[TOOL_CALLS]set_power[ARGS]{ARGUMENTS}",
    "many quotes": '{"' + '\\"' * 4000,
    "many channels": "a" + "<|channel|>json" * 600,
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
    [(_, _, step, state, *_)] = Env().step([start], [text])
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
        *(
            "[TOOL_CALLS]",
            "set_power",
            "[ARGS]",
            "<arg_key>",
            "</arg_key><arg_value>",
            "</arg_value>",
            '"',
            "'",
            "None",
        ),
    ]
)


@pytest.mark.slow
@settings(max_examples=800)
@given(
    st.text()
    | st.lists(markup, max_size=6).map("".join)
    | st.lists(fragments).map(lambda parts: f"wind({''.join(parts)})")
    | json_calls
)
def test_any_text_gets_a_verdict_finite_rewards_and_a_record(text):
    [(_, _, step, *_)] = Env().step([start], [text])
    assert all(-1 <= get_reward(arm)(step) <= 2.1 for arm in ARMS)
    assert load_step(json.loads(json.dumps(dump_step(step), allow_nan=False))) == step


finite = st.floats(allow_nan=False, allow_infinity=False)


@given(st.fixed_dictionaries({"device": st.integers(0, 9)}, optional={"p_mw": finite, "q_mvar": finite}))
def test_a_formatted_call_reads_back(arguments):
    call = Call("set_power", arguments)
    assert parse_call(format_call(call, domain.shorthands), domain) == call
