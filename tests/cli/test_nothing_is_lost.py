import errno
import json
import os
from pathlib import Path

import pytest

from silr_rl.search import mining
from tests.support import read_lines


def test_a_file_that_appears_while_mining_is_kept_and_so_is_the_result(silr, tmp_path, monkeypatch):
    out, mine = tmp_path / "suite.jsonl", mining.mine
    monkeypatch.setattr(mining, "mine", lambda *arguments: out.write_text("theirs") and mine(*arguments))
    done = silr("mine", "--train=2", "--dev=0", "--test=0", "--out", out)
    (kept,) = set(tmp_path.iterdir()) - {out, tmp_path / "suite.jsonl.partial"}
    assert (done.code, out.read_text(), len(read_lines(kept))) == (2, "theirs", 2)
    assert str(kept) in done.err


@pytest.mark.parametrize(("flag", "failing"), [("--out", "traces.jsonl"), ("--out", "summary.json"), ("--traces", "e")])
def test_a_failed_write_names_its_file_and_the_summary_is_printed(silr, tmp_path, monkeypatch, flag, failing):
    def replace(source, target):
        if target.name == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.replace(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    done = silr("eval", "--policy", "rule", "--limit", 3, flag, tmp_path / "e", "--json")
    assert done.code == 1
    assert f"{failing}: No space left" in done.err
    assert json.loads(done.out)["episodes"] == 3
    assert not [path for path in tmp_path.rglob("*") if path.name == failing]


@pytest.mark.parametrize("code", ["def f(step): raise SystemExit", "import sys; sys.exit(0)"])
def test_a_reward_that_exits_is_a_failure(silr, tmp_path, code):
    (tmp_path / "mine.py").write_text(code)
    done = silr("train", "--set=policy=numeric", f"--set=reward={tmp_path}/mine.py:f", "--out", tmp_path / "run")
    assert done.code == 2
    assert "SystemExit" in done.err
