"""Judges, repairs and policies: on a server that misbehaves, and on local models."""

import json

import pytest

from silr_rl.answers import build_pool, select_answers
from silr_rl.models.journal import Journal, NamedModel
from silr_rl.models.requests import Request, chat
from tests.serving import KEY, judging, says
from tests.support import PRETRAINED, read_lines, write_lines

GOLD = "SECRET"
CAPITAL = {"task": "retrieval", "question": "What is the capital of Qatar?", "evidence": ["Doha is Qatar's capital."]}
POOL = [
    {"id": "split", **CAPITAL, "candidates": ["Dubai", "dubai", "", "Doha"], "gold": GOLD, "solution": GOLD},
    {"id": "agreed", **CAPITAL, "candidates": ["Dubai", "Dubai."]},
    {"id": "certified", **CAPITAL, "candidates": ["Doha", "Oman"]},
    {
        "id": "sum",
        "task": "arithmetic",
        "question": "What is 3 times 4?",
        "candidates": ["7", "A: 12"],
        "gold": "987654",
    },
]


@pytest.fixture
def pool(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_lines(tmp_path / "pool.jsonl", POOL)


def test_results_are_stored_repeat_without_a_model_and_never_saw_the_gold(server, pool):
    judging(server, lambda _, options: "Doha" if "Doha" in options else 12, "<think>A: 7</think>So 3*4 = 12.\nA: 12")
    result = select_answers(pool, judge=server.url)
    stored = read_lines(pool.with_name("pool.judged.jsonl"))
    assert [(line.get("judge_choice"), line.get("repair")) for line in stored] == [
        (3, "12"),
        (None, None),
        (0, None),
        (1, "3*4 = 12"),
    ]
    assert [decision["source"] for decision in result["decisions"]] == ["judge", "majority", "majority", "repair"]
    assert [(calls["stored"], calls["skipped"]) for calls in result["calls"].values()] == [(3, 1), (2, 2)]
    assert select_answers("pool.judged.jsonl") == result
    assert len(server.requests) == 2 + 3 * 2  # the judge and the repair share one reasoning for a question's text
    assert not any(word in json.dumps(server.requests) for word in (GOLD, "987654"))
    assert not any("Dubai" in json.dumps(r) for r in server.requests if "response_format" not in r)  # nor a repair
    assert result["calls"]["judge"]["changed_with_order"] == 0
    assert sorted(path.name for path in pool.parent.iterdir()) == ["pool.jsonl", "pool.judged.jsonl"]


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "the first",
        '{"choice": 9}',
        '{"choice": [1], "answer": {}}',
        '{"choice": NaN}',
        '{"a":' * 9000,
        KEY,
        "\ud800",
    ],
    ids=lambda reply: ascii(reply[:12]),
)
def test_a_malformed_reply_leaves_the_majority(server, pool, reply):
    server.behave = lambda handler, _: handler.reply(200, says(reply))
    result = select_answers(pool, judge=server.url, store="out.jsonl")
    assert {decision["source"] for decision in result["decisions"]} == {"majority"}
    assert (result["calls"]["judge"]["unusable"], result["calls"]["judge"]["failed"]) == (3, 0)
    assert KEY not in pool.with_name("out.jsonl").read_text()


def test_a_judge_that_takes_the_first_option_leaves_the_majority(server, pool, silr):
    judging(server, lambda _, options: options[0])
    assert "100%" in silr("answers", "select", pool, "--judge", server.url).out
    assert [line.get("judge_choice") for line in read_lines(pool.with_name("pool.judged.jsonl"))] == [None] * 4


def test_failed_calls_are_asked_again_and_no_others(server, pool, silr):
    server.behave = lambda h, request: (
        h.reply(500, "") if "times" in json.dumps(request) else h.reply(200, says('{"choice": 2}'))
    )
    assert select_answers(pool, judge=server.url, retries=0)["calls"]["judge"]["failed"] == 1
    assert "already exists" in silr("answers", "select", pool, "--judge", server.url).err
    incomplete = silr("answers", "select", "pool.judged.jsonl")
    assert (incomplete.code, "scores are incomplete" in incomplete.out) == (1, True)
    server.requests.clear()
    server.behave = lambda handler, _: handler.reply(200, says('{"choice": 2}'))
    assert select_answers("pool.judged.jsonl", judge=server.url)["calls"]["judge"]["failed"] == 0
    assert {request["messages"][3]["content"] for request in server.requests} == {"Question: What is 3 times 4?"}


def test_a_server_without_structured_output_is_asked_in_words(server, pool):
    said = says('{"choice": "doha"}')
    server.behave = lambda h, r: h.reply(422, "no") if "response_format" in r else h.reply(200, said)
    assert select_answers(pool, judge=server.url)["decisions"][0]["answer"] == "Doha"


def test_a_pool_resumes_where_it_broke_off(server, pool):
    def sample(handler, request):
        handler.reply(200, says(f"A: {request['seed']}"))

    server.behave = lambda h, request: h.reply(500, "") if "times" in json.dumps(request) else sample(h, request)
    with pytest.raises(ConnectionError, match="4 requests unanswered"):
        build_pool(pool, "new.jsonl", [server.url], retries=0)
    with pool.with_name("new.jsonl.replies").open("a") as journal:
        journal.write('{"format": 1, "key": "torn')
    server.requests.clear()
    server.behave = sample
    assert build_pool(pool, "new.jsonl", [server.url])["candidates"] == 16
    assert len(server.requests) == 4
    build_pool(pool, "whole.jsonl", [server.url])
    assert (resumed := read_lines(pool.with_name("new.jsonl"))) == read_lines(pool.with_name("whole.jsonl"))
    assert len({candidate for line in resumed for candidate in line["candidates"]}) == 16


def test_a_pool_from_a_model_and_a_run_is_frozen_by_its_seed(silr, pool, tiny_model, finished_run):
    def build(out, seed):
        options = ["--policy", tiny_model, "--policy", finished_run, "--samples", 2, "--max-tokens", 6, "--seed", seed]
        assert silr("answers", "pool", pool, "--out", out, "--temperature", 2, *options).code == 0
        return read_lines(pool.with_name(out))

    first = build("a.jsonl", 0)
    assert build("b.jsonl", 0) == first != build("c.jsonl", 1)
    assert [len(line["candidates"]) for line in first] == [4] * 4
    assert [name.partition("@")[0] for name in first[0]["policies"]] == [tiny_model] * 2 + [str(finished_run)] * 2


@pytest.mark.parametrize(
    ("working", "repair"),
    [
        ("First 1 + 2 = 3.\nThen 3 * 4 = 12.\nA: 12", "3 * 4 = 12"),
        ("First 1 + 1 = 3.\nThen 3 * 4 = 12.\nA: 12", None),
        ("Then 3 * 4 = 12.\nA: 7", None),
        ("A: 12", None),
    ],
)
def test_an_arithmetic_repair_needs_working_that_holds_and_gives_its_answer(server, pool, working, repair):
    judging(server, lambda *_: "7", working)
    select_answers(pool, repair=server.url)
    assert read_lines(pool.with_name("pool.judged.jsonl"))[-1]["repair"] == repair


def test_a_sample_that_marks_no_answer_is_asked_for_one(server, pool):
    server.behave = lambda h, r: h.reply(200, says('{"answer": "Doha"}' if "response_format" in r else "It is Doha."))
    build_pool(pool, "new.jsonl", server.url, samples=1, limit=1)
    assert read_lines(pool.with_name("new.jsonl"))[0]["candidates"] == ["It is Doha.\nA: Doha"]


@pytest.mark.slow
@pytest.mark.pretrained
def test_a_pretrained_model_repairs_from_the_evidence(pool):
    write_lines(pool, [{**POOL[0], "evidence": ["Qatar: Qatar is a country whose capital is Doha."]}])
    assert select_answers(pool, repair=PRETRAINED)["decisions"][0]["answer"] == "Doha"


def test_a_finished_journal_needs_no_model(tmp_path, tiny_model):
    requests = [Request(chat("system", "user"), 4)]
    replies = Journal(tmp_path / "j").ask(NamedModel(tiny_model), requests, "")
    assert Journal(tmp_path / "j").ask(model := NamedModel(tiny_model), requests, "") == replies
    assert "reply" not in vars(model)
