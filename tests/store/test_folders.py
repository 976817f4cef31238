import os
from itertools import count

import pytest

from silr_rl import InputError
from silr_rl.store import folders
from silr_rl.store.evaluations import EvaluationFolder
from silr_rl.store.runs import ComparisonFolder, RunFolder

BEGUN = {
    RunFolder: ["run_config.json"],
    EvaluationFolder: ["eval_config.json", "summary.json"],
    ComparisonFolder: ["comparison_plan.json"],
}
every_kind = pytest.mark.parametrize("kind", BEGUN)


@every_kind
def test_a_folder_has_one_writer_and_is_removed_if_nothing_came_of_it(kind, tmp_path):
    folder = kind(tmp_path / "new/work")
    with folder.claimed(False), pytest.raises(InputError, match="in use by another process"), folder.claimed(True):
        pass
    assert not any(tmp_path.iterdir())


@every_kind
def test_a_folder_of_other_files_is_refused_untouched(kind, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="already exists"), kind(tmp_path).claimed(True):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("looks", range(1, 4))
def test_a_folder_that_a_fellow_process_is_just_making_counts_as_new(looks, tmp_path, monkeypatch):
    """Whichever look at the disk it follows."""
    seen = count(1)

    def then_made(look):
        def looking(*arguments, **options):
            try:
                return look(*arguments, **options)
            finally:
                if str(arguments[0]).endswith("new") and next(seen) == looks:
                    os.mkdir(tmp_path / "new")

        return looking

    for name in ("stat", "listdir"):
        monkeypatch.setattr(os, name, then_made(getattr(os, name)))
    EvaluationFolder(tmp_path / "new").check(resume=False)
    assert next(seen) > 1


@every_kind
def test_work_that_another_began_just_before_the_lock_is_only_resumed(kind, tmp_path, monkeypatch):
    def overtaken(path):
        for name in BEGUN[kind]:
            (path / name).touch()
        return lock(path)

    lock = folders.locked_folder
    monkeypatch.setattr(folders, "locked_folder", overtaken)
    with pytest.raises(InputError, match="add --resume"), kind(tmp_path).claimed(False):
        pass
    with kind(tmp_path).claimed(True):
        assert kind(tmp_path).has_begun()
