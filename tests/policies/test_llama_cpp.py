"""From `silr export` to the report, through a real llama.cpp server on loopback."""

import shutil

import pytest

from silr_rl import evaluate
from tests.llama_cpp import llama_server
from tests.support import read_lines

pytestmark = [pytest.mark.pretrained, pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp")]


def test_the_served_export_of_the_assistant_plays_as_the_adapter_does(silr, tmp_path):
    model = tmp_path / "model"
    assert silr("export", "assistant", "--out", model).code == 0
    with llama_server(model, "--threads", "1") as url:
        options = ("--model", model, "--suite", "feeders:dev", "--limit", 8, "--out", out := tmp_path / "served")
        assert silr("eval", "--policy", url, *options).code == 0
    served, local = read_lines(out / "traces.jsonl"), evaluate(model, "feeders:dev", limit=8).traces()
    texts = [[made["completion"] for trace in traces for made in trace["proposals"]] for traces in (served, local)]
    assert texts[0] == texts[1]
    assert len(set(texts[0])) > 2
    assert silr("report", out).code == 0
