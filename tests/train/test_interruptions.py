"""Runs that are killed, signalled or out of room, in forked processes that need no imports of their own."""

import json
import os
import resource
import shutil
import signal
import sys

import pytest

from silr_rl import InputError, load_config, load_suite, main, run_training
from silr_rl.domains.suites import DATA
from silr_rl.policies.local import LocalPolicy
from silr_rl.store.folders import locked_folder
from tests.launching import assignments, forks
from tests.support import WINDY, no_warm_start, read_lines, write_lines

# Ten steps on nine scenarios take several epochs, and checkpoints fall between the lines of the log.
SETTINGS = {"grpo.max_steps": 10, "grpo.save_steps": 4, "grpo.save_total_limit": 1, "grpo.logging_steps": 3}
VARIANTS = {
    "steps": {"lora.lora_dropout": 0.1, "grpo.disable_dropout": False, "grpo.beta": 0.05},
    "episodes": {"credit": "episode_step", "horizon": 2, "grpo.num_iterations": 2, "grpo.save_steps": 3},
}


def child(arguments, errors, trigger, largest_file):
    """`trigger` is a signal, and the name of a file or folder whose nth opening, renaming or removal sends it."""
    sys.stderr = open(errors, "w")  # noqa: SIM115
    if trigger:
        number, ending, countdown = trigger[0], trigger[1], [trigger[2]]

        def hook(event, details):
            if event in ("open", "os.rename", "shutil.rmtree") and str(details[event == "os.rename"]).endswith(ending):
                countdown[0] -= 1
                if countdown[0] == 0:
                    os.kill(os.getpid(), number)

        sys.addaudithook(hook)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    main(arguments)


def launch(settings, folder, trigger=None, largest_file=None, after=None):
    errors = folder.with_suffix(".log")
    arguments = ["train", "--resume", "--out", str(folder), *assignments(settings)]
    process = forks.Process(target=child, args=(arguments, errors, trigger, largest_file))
    process.start()
    process.join(after or 200)
    process.kill()
    process.join()
    return process.exitcode, errors.read_text() if errors.exists() else ""


def results(folder):
    """All that a run leaves, apart from timings and its own path."""
    summary = json.loads((folder / "summary.json").read_text().replace(str(folder), ""))
    timings = ("time", "second", "flos", "train_loss")
    metrics = [
        {key: value for key, value in line.items() if not any(word in key for word in timings)}
        for line in read_lines(folder / "metrics.jsonl")
    ]
    names = ("adapter/adapter_model.safetensors", "steps.jsonl", "groups.jsonl", "traces/trained.jsonl")
    files = {name: (folder / name).read_bytes() for name in names}
    return files, metrics, {**summary, "seconds": None, "resumed": None}


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request, warmed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole") / "run"
    suite = write_lines(folder.with_name("nine.jsonl"), read_lines(DATA / "paper24.jsonl")[:9])
    settings = {**warmed, **SETTINGS, **VARIANTS[request.param], "eval.limit": 1, "suite": suite}
    settings["eval.baselines"] = ["rule"]
    assert launch(settings, folder)[0] == 0
    return settings, results(folder)


@pytest.mark.slow
def test_kills_at_the_worst_moments_change_nothing(variant, tmp_path):
    settings, expected = variant
    run = tmp_path / "run"
    for ending, nth in [
        ("run_config.json", 1),  # the folder is half claimed
        ("/warm", 1),  # the warm start is saved but not in place
        ("steps.jsonl", 8),  # before any checkpoint, with lines already logged
        ("checkpoint-4", 1),  # the old checkpoint is about to go
        ("checkpoint-10/silr_state.json", 1),  # the trainer has written its part, but the checkpoint is not sealed
        ("traces/warm.jsonl", 1),
        ("summary.json", 1),
    ]:
        assert launch(settings, run, (signal.SIGKILL, ending, nth))[0] == -signal.SIGKILL, ending
    assert launch(settings, run)[0] == 0
    assert results(run) == expected
    assert [path.name for path in run.glob("checkpoint-*")] == ["checkpoint-10"]


@pytest.mark.slow
def test_signals_save_first_and_a_full_disk_spares_the_last_checkpoint(variant, tmp_path):
    settings, expected = variant
    run = tmp_path / "run"
    code, errors = launch(settings, run, (signal.SIGTERM, "metrics.jsonl", 1))
    [saved] = run.glob("checkpoint-*")
    assert (code, saved.name) == (143, f"checkpoint-{settings.get('grpo.num_iterations', 1)}")
    assert "--resume" in errors.splitlines()[-1]

    before = {path: path.read_bytes() for path in saved.rglob("*") if path.is_file()}
    for too_large in ("optimizer.pt", "adapter_model.safetensors"):
        code, errors = launch(settings, run, largest_file=(saved / too_large).stat().st_size - 1)
        assert (code, "Traceback" in errors) == (1, False)
        assert f"{saved.name} is whole" in errors
        assert {path: path.read_bytes() for path in run.glob("checkpoint-*/**/*") if path.is_file()} == before

    assert launch(settings, run, (signal.SIGINT, "steps.jsonl", 12))[0] == 130
    assert not saved.exists()
    assert launch(settings, run)[0] == 0
    assert results(run) == expected


def test_two_runs_cannot_share_a_folder(quick, finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run", ignore=shutil.ignore_patterns("summary.json"))
    for folder, config in ((run, None), (tmp_path / "new", load_config(overrides=quick))):
        with locked_folder(folder), pytest.raises(InputError, match="in use by another process"):
            run_training(config, folder, resume=config is None)


def test_an_edited_scenario_file_is_named(quick, tmp_path):
    suite = write_lines(tmp_path / "suite.jsonl", [WINDY])
    settings = {**no_warm_start(quick), "suite": suite, "grpo.max_steps": 1, "warm_start.steps": 0}
    run_training(load_config(overrides=settings), tmp_path / "run")
    (tmp_path / "run" / "summary.json").unlink()
    write_lines(suite, [{**WINDY, "soc_mwh": {"6": 60}}])
    with pytest.raises(InputError, match="the hash of the train scenarios was"):
        run_training(None, tmp_path / "run", resume=True)


def test_an_evaluation_goes_on_from_its_last_block(finished_run, silr, tmp_path, monkeypatch):
    asked, answer = [], LocalPolicy.__call__
    second_block = load_suite("anm:dev").starts()[32].scenario
    command = ("eval", "--policy", finished_run, "--suite", "anm:dev", "--limit", 40, "--temperature", 1, "--json")
    whole, interrupt = silr(*command).out, [True]

    def watched(policy, domain, situations):
        if situations[0].scenario == second_block and interrupt and interrupt.pop():
            raise KeyboardInterrupt
        asked.extend(situation.scenario for situation in situations)
        return answer(policy, domain, situations)

    monkeypatch.setattr(LocalPolicy, "__call__", watched)
    assert silr(*command, "--out", tmp_path / "out").code == 130
    asked.clear()
    assert "add --resume" in silr(*command, "--out", tmp_path / "out").err
    assert "seed was 0 and is now 1" in silr(*command, "--out", tmp_path / "out", "--resume", "--seed", 1).err
    assert silr(*command, "--out", tmp_path / "out", "--resume").out == whole
    assert len(set(asked)) == 8
