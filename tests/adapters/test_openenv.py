import runpy
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests
from openenv import GenericEnvClient

from silr_rl import evaluate, get_reward, load_suite
from silr_rl.env.prompts import tool_schemas
from silr_rl.store.steps import load_step
from tests.launching import start
from tests.support import ROOT, TERMS


@contextmanager
def served(*arguments):
    with start("-m", "silr_rl", "serve", "--port", 0, *arguments, cwd=ROOT) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            yield line.split()[-1]
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=30)[1]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url():
    with served() as url:
        yield url


def connect(url):
    return GenericEnvClient(url, connect_timeout_s=60).sync()


def replay(env, trace, reward):
    """Pauses after each proposal."""
    result = env.reset(scenario=trace["scenario"])
    for made in trace["proposals"]:
        assert not result.done
        assert result.observation["messages"] == made["prompt"]
        result = env.step({"text": made["completion"]})
        assert all(result.observation[key] == made[key] for key in ("verdict", "reason", "applied"))
        assert result.reward == pytest.approx(reward.for_proposal(load_step(made), made["applied"]))
        yield
    assert result.done
    assert result.observation["outcome"] == trace["outcome"]


@pytest.mark.slow
def test_concurrent_sessions_each_repeat_an_evaluation(url):
    assert url.startswith("http://127.0.0.1:")
    policies = ("planner", lambda _: "battery(40)")
    traces = [t for policy in policies for t in evaluate(policy, "anm:train", gate="structured", limit=3).traces()]
    assert {trace["outcome"] for trace in traces} == {"recovered", "out_of_steps"}

    def play(trace):
        with connect(url) as env:
            return len(list(replay(env, trace, get_reward("geometric_potential", **TERMS))))

    with ThreadPoolExecutor(len(traces)) as pool, connect(url) as env:
        waiting = replay(env, traces[0], get_reward("geometric_potential", **TERMS))
        next(waiting)
        assert list(pool.map(play, traces)) == [len(trace["proposals"]) for trace in traces]
        assert list(waiting)


@pytest.mark.slow
def test_the_flags_reach_the_episode():
    texts = ["hello", "wind(22); battery(40)", "battery(0)", "wind(22); battery(11)"]
    rules = {"gate": "terminal", "joint": True, "max_steps": 2, "max_proposals": 2, "prompt": "tools"}
    answers = iter(texts)
    traces = list(evaluate(lambda _: next(answers, "battery(0)"), "anm:train", limit=2, **rules).traces())
    assert [trace["outcome"] for trace in traces] == ["recovered", "out_of_steps"]
    reward = get_reward("count", stall_guard=True, step_cost=0.1, recovery_bonus=2)
    flags = "--suite anm:dev --gate terminal --joint --max-steps 2 --max-proposals 2 --prompt tools"
    terms = "--reward count --stall-guard --step-cost 0.1 --recovery-bonus 2 --refusal-slope 0 --no-rank-by-cost"
    with served(*flags.split(), *terms.split()) as url, connect(url) as env:
        first = env.reset().observation
        assert "-dev-" in first["scenario"]
        assert first["tools"] == tool_schemas(load_suite("anm").domains[0])
        for trace in traces:
            list(replay(env, trace, reward))


@pytest.mark.slow
def test_seeds_count_through_the_suite(url):
    ids = [scenario.id for scenario in load_suite("anm:train").scenarios]
    with connect(url) as env:
        assert [env.reset(seed=n).observation["scenario"] for n in (0, 1, len(ids))] == [ids[0], ids[1], ids[0]]
        env.reset(episode_id="mine")
        env.step({"text": ""})
        assert env.state() == {"episode_id": "mine", "step_count": 1}


def test_a_session_survives_bad_input(url):
    with connect(url) as env:
        with pytest.raises(RuntimeError, match="call reset first"):
            env.step({"text": "wind(22)"})
        for options, cause in [
            ({"scenario": "nowhere"}, "unknown scenario"),
            ({"scenari": "anm-0-train-0"}, "did you mean 'scenario'"),
            ({"seed": "one"}, "whole number"),
            ({"seed": 1, "scenario": "anm-0-train-0"}, "not both"),
        ]:
            with pytest.raises(RuntimeError, match=cause):
                env.reset(**options)
        env.reset(seed=0)
        with pytest.raises(RuntimeError, match="VALIDATION_ERROR"):
            env.step({"text": 3})
        for text in ("", "\ud800\0", "[" * 2_000_000, "wind(1e999)"):
            assert env.step({"text": text}).observation["verdict"] == "ERROR"
        assert [env.step({"text": text}).done for text in ("wind(22)", "battery(11)")] == [False, True]
        with pytest.raises(RuntimeError, match="the episode is over"):
            env.step({"text": "wind(22)"})


def test_plain_http_says_that_it_keeps_no_episode(url):
    with requests.Session() as http:
        http.trust_env = False
        answer = http.post(f"{url}/step", json={"action": {"text": "wind(22)"}}, timeout=60)
    assert answer.status_code == 400
    assert "WebSocket" in answer.json()["detail"]


def test_the_example_prints_what_the_docs_show(url, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", url])
    runpy.run_path(str(ROOT / "train" / "openenv_client.py"))
    output = capsys.readouterr().out
    assert output.endswith("recovered\n")
    assert output in (ROOT / "docs" / "other-trainers.md").read_text()


def test_bad_options_are_refused(silr):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, cause in [
            (["--port", taken.getsockname()[1]], "cannot listen on '127.0.0.1'"),
            (["--prompt", "tool"], "did you mean 'tools'"),
            (["--max-steps", 0], "at least 1"),
        ]:
            result = silr("serve", "--suite", "paper24", *flags)
            assert result.code == 2
            assert cause in result.err


def test_a_missing_package_names_the_install_command(silr, monkeypatch):
    monkeypatch.delitem(sys.modules, "silr_rl.adapters.openenv", raising=False)
    monkeypatch.setitem(sys.modules, "openenv.core.env_server", None)
    result = silr("serve", "--suite", "paper24")
    assert result.code == 2
    assert result.err.split(" -m pip ")[-1].strip() in (ROOT / "Makefile").read_text()
