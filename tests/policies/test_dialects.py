"""Servers that speak OpenAI's protocol, each in its own way."""

import json

import pytest

from silr_rl import InputError, evaluate
from silr_rl.models.journal import Journal, NamedModel
from silr_rl.models.requests import Field, Request, chat
from tests.serving import says


def error(message):
    return json.dumps({"error": {"message": message}})


def refusing(*keys, text="wind(10)"):
    def behave(handler, request):
        if bad := next((key for key in keys if key in request), None):
            return handler.reply(400, error(f"Unsupported parameter: '{bad}' is not supported with this model."))
        handler.reply(200, says(text))

    return behave


@pytest.mark.slow
@pytest.mark.parametrize(
    "message",
    [
        "error parsing tool call: raw='<tool_call>wind(10)</tool_call>', err=invalid character",
        "Failed to parse input at pos 12: <tool_call>",
        "Failed to parse tool call arguments as JSON: unexpected end",
        "The model produced output that does not match the expected peg-native format",
    ],
)
def test_a_call_that_the_server_cannot_parse_is_the_models_error(server, message):
    server.behave = lambda handler, _: handler.reply(500, error(message))
    summary = evaluate(server.url, "anm", limit=2, max_steps=1, beside_opf=False).summary
    assert (summary["episodes"], summary["recovered"], summary["transport_failures"]) == (2, 0, 0)
    assert summary["invalid_calls"] == len(server.requests) == 2 * 3


@pytest.mark.slow
def test_a_reasoning_model_gets_the_keys_that_it_takes(server):
    server.behave = refusing("max_tokens", "chat_template_kwargs")
    summary = evaluate(
        server.url, "anm", limit=40, max_steps=1, thinking=False, max_tokens=77, beside_opf=False
    ).summary
    assert summary["transport_failures"] == 0
    assert sum("max_tokens" in request for request in server.requests) == 32  # the first block
    wanted = {"max_completion_tokens": 77, "reasoning_effort": "none", "parallel_tool_calls": False}
    assert server.requests[-1].items() >= wanted.items()


def test_a_policy_is_never_asked_at_another_temperature(server):
    server.behave = refusing("temperature")
    with pytest.raises(InputError, match="--temperature 1"):
        evaluate(server.url, "anm", limit=1)


def test_a_judge_is_told_not_to_think_and_an_empty_reply_is_not_kept(server):
    thought = {"choices": [{"message": {"content": "", "reasoning": "Hmm"}, "finish_reason": "length"}]}
    server.behave = lambda handler, _: handler.reply(200, json.dumps(thought))
    journal, model, requests = Journal(), NamedModel(server.url), [Request(chat("Choose.", "?"), 4, (Field("choice"),))]
    assert journal.ask(model, requests, "") == [None]
    assert server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}
    assert server.requests[0]["reasoning_effort"] == "none"
    server.behave = refusing(text="1")
    assert journal.ask(model, requests, "")[0].text == "1"
