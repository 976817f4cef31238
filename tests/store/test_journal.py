"""Wherever a kill cuts a journal, the work resumes to the result that it would have had."""

import random
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError, evaluate, operate
from silr_rl.search.mining import mine
from silr_rl.store.journal import append_records, recover_records
from tests.operation.tank import write_tank


def cuts(data, count):
    """Seeded places, and those at which a line lacks everything, only its end, or nothing."""
    end = data.index(b"\n")
    return [0, end, end + 1, len(data) - 1, *random.Random(0).sample(range(len(data)), count)]


def interrupted(whole, journal, size, target):
    shutil.copytree(whole, target, ignore=shutil.ignore_patterns("summary.json", "traces.jsonl"))
    (target / journal).write_bytes((whole / journal).read_bytes()[:size])
    return target


@given(st.lists(st.text(), min_size=1, max_size=5), st.data())
def test_a_cut_journal_keeps_its_whole_lines_and_can_be_completed(tmp_path_factory, texts, data):
    path = tmp_path_factory.mktemp("journal") / "journal.jsonl"
    append_records(path, ({"text": text} for text in texts))
    whole = path.read_bytes()
    path.write_bytes(cut := whole[: data.draw(st.integers(0, len(whole)))])
    kept = recover_records(path, lambda record: record["text"])
    assert kept == texts[: cut.count(b"\n")]
    append_records(path, ({"text": text} for text in texts[len(kept) :]))
    assert path.read_bytes() == whole


@pytest.mark.parametrize("content", ["my notes", "my\nnotes", '{"format": 2, "id": "a scenario"}'])
def test_a_file_that_is_no_journal_is_refused_and_left_as_it_is(tmp_path, content):
    (path := tmp_path / "theirs").write_text(content)
    with pytest.raises(InputError, match="theirs"):
        recover_records(path, lambda record: record["text"])
    assert path.read_text() == content


def test_an_evaluation_resumes_without_asking_again_for_what_it_has(tmp_path):
    def timid(seen):
        asked[seen.scenario] += 1
        return f"pump({seen.fields['rate'] + 1})"

    asked, suite = Counter(), write_tank(tmp_path, (11, 12, 13, 14))
    expected = evaluate(timid, suite, out=tmp_path / "whole")
    assert asked == {"at-11": 1, "at-12": 2, "at-13": 3, "at-14": 4}
    data = (tmp_path / "whole/answers/0.jsonl").read_bytes()
    for number, size in enumerate(cuts(data, 6)):
        asked.clear()
        folder = interrupted(tmp_path / "whole", "answers/0.jsonl", size, tmp_path / str(number))
        resumed = evaluate(timid, suite, out=folder, resume=True)
        assert (resumed.summary, [*resumed.traces()]) == (expected.summary, [*expected.traces()])
        assert [*asked] == ["at-11", "at-12", "at-13", "at-14"][data[:size].count(b"\n") :]
        assert (folder / "answers/0.jsonl").read_bytes() == data


def test_an_evaluation_takes_up_the_journals_of_any_number_of_processes(tmp_path):
    def act(seen):
        asked.append(seen.scenario)
        return "pump(5)"

    asked, suite, answers = [], write_tank(tmp_path, (11, 12, 13)), tmp_path / "out/answers"
    expected = evaluate(act, suite, out=tmp_path / "out").summary
    first, second, third = (answers / "0.jsonl").read_text().splitlines(keepends=True)
    (answers / "0.jsonl").write_text(first)
    (answers / "1.jsonl").write_text(second + third[:30])
    asked.clear()
    assert evaluate(act, suite, out=tmp_path / "out", resume=True).summary == expected
    assert asked == ["at-13"]


def test_an_operation_resumes_to_the_same_ticks(tmp_path):
    def ticks(out, **resume):
        operation = operate("random", suite, gate="structured", fallback="random", ticks=6, out=out, **resume)
        return [tick | {"seconds": 0} for tick in operation.traces()]

    suite = write_tank(tmp_path, (5, 9, 12))
    expected, journal = ticks(tmp_path / "whole"), "answers/ticks.jsonl"
    assert len(expected) == 18
    for number, size in enumerate(cuts((tmp_path / "whole" / journal).read_bytes(), 8)):
        assert ticks(interrupted(tmp_path / "whole", journal, size, tmp_path / str(number)), resume=True) == expected


def test_mining_resumes_to_the_same_scenarios(tmp_path):
    def mined():
        return mine("anm", {"train": 3}, keep="single-action", journal=journal)

    journal = tmp_path / "suite.jsonl.partial"
    expected, data = mined(), journal.read_bytes()
    assert data.count(b"\n") == 1 + expected.sampled.total()
    for size in cuts(data, 2):
        journal.write_bytes(data[:size])
        assert (mined(), journal.read_bytes()) == (expected, data)
