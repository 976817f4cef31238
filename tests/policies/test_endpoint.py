"""Endpoints on loopback: `transformers serve` with a real model, and a server that misbehaves."""

import asyncio
import json
import signal
import socket
import subprocess
import threading
import time
from collections import Counter
from functools import partial

import pytest

from silr_rl import compare_runs, evaluate
from silr_rl.models import endpoint
from silr_rl.models.sources import Serving
from tests.launching import free_port, is_listening, start
from tests.serving import KEY, Handler, says
from tests.support import PRETRAINED, WINDY, write_lines


def good_reply(request):
    """Curtails the wind and then the solar plant, by native calls."""
    made = sum(message["role"] == "tool" for message in request["messages"])
    function = {"name": "set_power", "arguments": json.dumps({"device": 2 if made else 4, "p_mw": 0})}
    message = {"content": None, "tool_calls": [{"id": "x", "type": "function", "function": function}]}
    return json.dumps({"choices": [{"message": message, "finish_reason": "tool_calls"}]})


@pytest.fixture
def server(server):
    server.behave = lambda handler, request: handler.reply(200, good_reply(request))
    return server


@pytest.fixture
def suite(tmp_path):
    winds = [{**WINDY, "id": f"s{n}", "potential_mw": {"2": 30, "4": 40 + n}} for n in range(4)]
    return write_lines(tmp_path / "suite.jsonl", winds)


def test_native_calls_history_and_concurrency(server, suite):
    together = threading.Barrier(4, timeout=20)  # opens only while four requests are in flight

    def behave(handler, request):
        assert handler.headers["Authorization"] == f"Bearer {KEY}"
        together.wait()
        handler.reply(200, good_reply(request))

    server.behave = behave
    summary = evaluate(server.url.removesuffix("/v1"), suite, concurrency=4, retries=0, thinking=False).summary
    assert (summary["recovered"], summary["transport_failures"], summary["model"]) == (4, 0, "mine")
    last = server.requests[-1]
    assert last["tools"][0]["function"]["name"] == "set_power"
    assert last["chat_template_kwargs"] == {"enable_thinking": False}
    [call] = last["messages"][2]["tool_calls"]
    assert (json.loads(call["function"]["arguments"])["device"], last["messages"][3]["tool_call_id"]) == (4, call["id"])


FAULTS = {
    "500": (lambda h: h.reply(500, f"broken, and your key is {KEY}"), "HTTP 500", 2),
    "429": (lambda h: h.reply(429, "{}", **{"Retry-After": "soon"}), "HTTP 429", 2),
    "too long at once": (lambda h: h.reply(400, '{"error": {"message": "context length"}}'), "context length", 1),
    "hangs up": (lambda h: h.connection.shutdown(socket.SHUT_RDWR), "connection failed", 2),
    "cut off": (lambda h: h.reply(200, '{"choi', promised=99), "connection failed", 2),
    "trickles": (Handler.trickle, "within 1 s", 2),
    "HTML": (lambda h: h.reply(200, "<html>\x1b[2J"), "malformed", 2),
    "no choice": (lambda h: h.reply(200, '{"choices": []}'), "malformed", 2),
    "deep": (lambda h: h.reply(200, "[" * 100_000), "malformed", 2),
    "vast": (lambda h: h.reply(200, " " * (17 * 2**20)), "larger than", 2),
}


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "reason", "attempts"), FAULTS.values(), ids=FAULTS)
def test_an_outage_leaves_the_result_incomplete_until_it_is_resumed(server, suite, silr, fault, reason, attempts):
    healthy, out = server.behave, suite.parent / "out"
    server.behave = lambda h, r: fault(h) if "max 41" in r["messages"][-1]["content"] else healthy(h, r)
    command = ("eval", "--policy", server.url, "--suite", suite, "--retries", 1, "--timeout", 1, "--out", out, "--json")
    command += ("--traces", suite.parent / "traces.jsonl", "--no-beside-opf")
    result = silr(*command)
    summary = json.loads(result.out)
    assert (summary["episodes"], summary["recovery"], summary["invalid_calls"]) == (4, 0.75, 0)
    assert (result.code, summary["complete"], summary["outcomes"]["s1"]) == (1, False, "unanswered")
    assert (summary["transport_failures"], summary["recovery_bounds"]) == (1, [0.75, 1])
    assert reason in summary["unanswered"]["s1"]
    assert len(server.requests) == 3 * 2 + attempts
    assert KEY not in result.out + result.err + "".join(path.read_text() for path in out.rglob("*.json*"))

    server.behave, server.requests = healthy, []
    resumed = silr(*command, "--resume")
    assert (resumed.code, json.loads(resumed.out)["recovered"], len(server.requests)) == (0, 4, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 4096 tokens.",
        "the request exceeds the available context size, try increasing it",
        "prompt is too long: 210000 tokens > 200000 maximum",
    ],
)
def test_an_episode_that_outgrows_the_context_is_a_failed_one(server, silr, tmp_path, message):
    """Of 32 scenarios, one is recovered in two calls. More fail at once than would be taken for a dead server."""
    winds = [{**WINDY, "id": f"s{n}", "potential_mw": {"2": 30, "4": 40 if n else 41}} for n in range(32)]

    def behave(handler, request):
        if len(request["messages"]) == 2 or "max 41" in json.dumps(request):
            return handler.reply(200, good_reply(request))
        handler.reply(400, json.dumps({"error": {"message": message}}))

    server.behave, suite = behave, write_lines(tmp_path / "winds.jsonl", winds)
    done = silr("eval", "--policy", server.url, "--suite", suite, "--no-beside-opf", "--out", tmp_path / "e", "--json")
    summary = json.loads(done.out)
    assert (done.code, summary["episodes"], summary["recovery"], summary["out_of_context"]) == (0, 32, 1 / 32, 31)
    evaluate("rule", suite, out=tmp_path / "rule", beside_opf=False)
    assert compare_runs([tmp_path / "e", tmp_path / "rule"], tmp_path / "both")["scenarios"] == 32


def test_a_resumed_episode_goes_on_where_it_was_cut_off(server, suite, tmp_path):
    healthy, options = server.behave, {"out": tmp_path / "out", "retries": 0, "beside_opf": False}
    server.behave = lambda h, r: h.reply(200, says("nonsense")) if len(server.requests) <= 4 else h.reply(503, "")
    assert evaluate(server.url, suite, **options).summary["complete"] is False
    server.behave = healthy
    assert evaluate(server.url, suite, resume=True, **options).summary["invalid_calls"] == 4


def test_a_served_export_is_prompted_as_its_run_prompted_it(server, suite, tmp_path):
    exported = {
        "format": 1,
        "prompt": "compact",
        "thinking": None,
        "joint": True,
        "grpo": {"max_completion_length": 23},
    }
    (tmp_path / "silr_policy.json").write_text(json.dumps(exported))
    summary = evaluate(server.url, suite, limit=1, max_steps=1, model=str(tmp_path), beside_opf=False).summary
    assert (server.requests[0]["max_tokens"], "tools" in server.requests[0], summary["joint"]) == (23, False, True)


def test_back_off_grows_and_obeys_the_server(server, suite, monkeypatch):
    pauses, sleep, tries = [], endpoint.asyncio.sleep, Counter()

    async def noted(seconds):
        pauses.append(seconds)
        await sleep(0)

    def behave(handler, request):
        tries["all"] += 1
        headers = {"Retry-After": 7} if tries["all"] == 3 else {}
        handler.reply(503, "", **headers) if tries["all"] < 4 else handler.reply(200, good_reply(request))

    monkeypatch.setattr(endpoint.asyncio, "sleep", noted)
    server.behave = behave
    assert evaluate(server.url, suite, limit=1, model="mine").summary["recovered"] == 1
    assert [pause for pause in pauses if pause] == pytest.approx([0.01, 0.02, 7], rel=0.26)


def test_a_server_is_asked_from_inside_a_running_event_loop(server):
    async def notebook_cell():
        return endpoint.Endpoint(server.url, Serving()).only_model()

    assert asyncio.run(notebook_cell()) == "mine"


def test_ctrl_c_drops_the_request_in_flight_and_sends_no_other(server, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    request.addfinalizer(partial(signal.signal, signal.SIGINT, before))
    hung_up = threading.Event()

    def interrupt_and_never_answer(handler, _):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        handler.connection.settimeout(10)
        if handler.connection.recv(1) == b"":
            hung_up.set()

    server.behave = interrupt_and_never_answer
    with pytest.raises(KeyboardInterrupt):
        endpoint.Endpoint(server.url, Serving(concurrency=1)).complete([{"model": "mine", "messages": []}] * 3)
    assert hung_up.wait(10)
    assert len(server.requests) == 1


@pytest.mark.parametrize("message", [{"content": None}, {"content": "\ud800 PASS"}, {"tool_calls": [{}, 3]}])
def test_a_useless_answer_is_the_policys_own_failure(server, suite, message):
    server.behave = lambda handler, _: handler.reply(200, json.dumps({"choices": [{"message": message}]}))
    summary = evaluate(server.url, suite, limit=1, max_steps=1).summary
    assert (summary["invalid_calls"], summary["transport_failures"], summary["recovery"]) == (3, 0, 0)


@pytest.mark.slow
def test_hopeless_cases_end_with_their_cause(server, suite, silr):
    def attempt(url, *more):
        result = silr("eval", "--policy", url, "--suite", suite, "--retries", 1, "--no-beside-opf", *more)
        assert (result.out, KEY in result.err) == ("", False)
        return result.code, result.err

    for url, more, code, words in [
        (f"http://127.0.0.1:{free_port()}/v1", ("--model", "m"), 1, "no episode was answered"),
        (server.url.replace("//", f"//me:{KEY}@"), (), 2, "no credentials"),
        ("http://127.0.0.1:port", (), 2, "malformed"),
    ]:
        assert [(found, words in errors) for found, errors in [attempt(url, *more)]] == [(code, True)]
    server.behave = lambda handler, _: handler.reply(401, f"{KEY} is wrong")
    for model in ("a", "b"):  # an evaluation without an answer does not keep its folder
        assert "check OPENAI_API_KEY" in attempt(server.url, "--model", model, "--out", suite.parent / "out")[1]
    assert "http://" in attempt(server.url.removeprefix("http://"))[1]
    server.behave = lambda handler, _: handler.reply(500, "")
    assert "30 requests in a row" in attempt(server.url, "--suite", "anm")[1]
    server.models = ["a", "b"]
    assert "choose from a, b" in attempt(server.url)[1]


@pytest.mark.pretrained
@pytest.mark.slow
def test_transformers_serve_answers_as_the_local_model_does(tmp_path):
    port = free_port()
    options = ("--host", "127.0.0.1", "--port", port, "--dtype", "float32", "--device", "cpu")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": (tmp_path / "log").open("w")}
    with (
        quiet["stderr"],
        start("-m", "transformers.cli.transformers", "serve", PRETRAINED, *options, cwd=tmp_path, **quiet) as serve,
    ):
        try:
            while serve.poll() is None and not is_listening(port):
                time.sleep(0.2)
            settings = {"limit": 2, "max_steps": 1, "max_proposals": 1, "max_tokens": 8}
            remote = {"model": PRETRAINED, **settings}
            served = evaluate(f"http://127.0.0.1:{port}/v1", "paper24", prompt="compact", **remote)
            native = evaluate(f"http://127.0.0.1:{port}/v1", "paper24", **{**remote, "limit": 1})
        finally:
            serve.kill()
    local = evaluate(PRETRAINED, "paper24", **settings)
    served_texts, local_texts = ([t["proposals"][0]["completion"].strip() for t in e.traces()] for e in (served, local))
    assert served_texts == local_texts
    assert all(served_texts)
    assert (native.summary["proposals"], native.summary["transport_failures"]) == (1, 0)
