"""What a release wrote still opens, resumes, evaluates and reports, and its seeds still give the same results."""

import json
import math
import re
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from silr_rl import compare_runs, evaluate, export_model, load_config, run_training, write_report
from silr_rl.plans import run_ladder
from tests.release.program import run_command
from tests.release.stored import COMPARISON, EVALUATION, READINGS, files_in, read_json, write_json

pytestmark = pytest.mark.usefixtures("workspace")

RUNS = ("step", "episode", "sums", "own")
# Room for another CPU's rounding. One step of training moves a weight by about 1e-3.
WEIGHT_TOLERANCE = 1e-5
TOLERANCE = {"rel_tol": 1e-4, "abs_tol": 1e-5}
TIMINGS = re.compile(r"(^|[_/])(time|runtime|seconds?|flos)($|[_/])")
# Results that have been corrected since. The values of today are tested where they are computed.
CORRECTED = re.compile(
    r"\.(trained_minus\.\w+|differences\[\d+\])\.ci95$"  # a paired interval agrees with its p
    r"|^stored\.json\.warnings$"  # a comparison now says when no arm beats `blind`
    r"|(cohort_splices|ladder)\.json\.tables\..*\.ci95$"  # the deletions of one route are alike
    r"|pool_steps\.json\.notes$"  # reworded
    r"|\.call\.arguments\.service$"  # an argument takes the type in its schema
)


def differences(found, stored, ignored=(), place=""):
    """Where `found` departs from `stored`, apart from timings and from keys that it adds."""
    if isinstance(stored, dict) and isinstance(found, dict):
        for key in stored:
            if key not in found:
                yield f"{place}.{key} is gone"
            elif key not in ignored and not TIMINGS.search(key) and not CORRECTED.search(f"{place}.{key}"):
                yield from differences(found[key], stored[key], ignored, f"{place}.{key}")
    elif "ci95" in place and isinstance(stored, list) and stored[0] == stored[-1]:  # it had no width, and now has
        if found and not found[0] <= stored[0] <= found[1]:
            yield f"{place} leaves out {stored[0]}"
    elif isinstance(stored, list) and isinstance(found, list) and len(found) == len(stored):
        for number, pair in enumerate(zip(found, stored, strict=True)):
            yield from differences(*pair, ignored, f"{place}[{number}]")
    elif isinstance(stored, float) and isinstance(found, int | float):
        if not math.isclose(found, stored, **TOLERANCE):
            yield f"{place} was {stored} and is {found}"
    elif found != stored:
        yield f"{place} was {stored!r:.200} and is {found!r:.200}"


def assert_same(found, path, ignored=()):
    assert list(differences(json.loads(json.dumps(found)), read_json(path), ignored, str(path)))[:10] == []


def weight_gap(first, second):
    first, second = (load_file(Path(folder, "adapter_model.safetensors")) for folder in (first, second))
    assert first.keys() == second.keys()
    return torch.cat([(first[name] - second[name]).flatten() for name in first]).abs().max().item()


def assert_same_run(run, stored, ignored=()):
    assert weight_gap(f"{run}/warm", stored / "warm") < WEIGHT_TOLERANCE
    assert weight_gap(f"{run}/adapter", stored / "adapter") < WEIGHT_TOLERANCE
    for path in [*sorted(stored.rglob("*.jsonl")), stored / "summary.json"]:
        assert_same(read_json(run / path.relative_to(stored)), path, ignored)


def set_aside(folder):
    """A result names its own folder, so the repeat takes the stored one's place."""
    return Path(folder).rename("stored")


def completions(traces):
    return [[proposal["completion"] for proposal in trace["proposals"]] for trace in traces]


@pytest.mark.parametrize("run", RUNS)
def test_a_stopped_run_resumes_to_the_finished_one(run):
    stored = set_aside(run)
    Path(f"{run}-stopped").rename(run)
    assert weight_gap(f"{run}/checkpoint-3", stored / "adapter") > 100 * WEIGHT_TOLERANCE
    # A run that began again would also end the same, but it would not keep the timings of its first steps.
    first_steps = read_json(f"{run}/metrics.jsonl")
    summary = json.loads(run_command("train", "--resume", "--out", run, "--json"))
    assert (summary["resumed"], read_json(f"{run}/metrics.jsonl")[:3]) == (True, first_steps)
    assert_same_run(run, stored, ignored=("resumed", "train_loss"))  # the trainer's mean since it last started


@pytest.mark.parametrize("run", [*RUNS, "comparison/geometric-seed0"])
def test_a_fresh_run_of_a_stored_configuration_repeats_the_stored_one(run):
    stored = set_aside(run)
    settings = read_json(stored / "run_config.json")
    if run == "own":  # these had no effect, and only a run that has already begun is sure to be allowed them
        del settings["discount"], settings["grpo"]["eval_steps"]
    write_json("settings.json", settings)
    run_training(load_config("settings.json"), run)
    if run == "sums":  # `A: load 1` has since become an answer, so the two part after their first samples
        first = [[s["completion"] for s in read_json(f"{at}/samples.jsonl") if s["step"] == 1] for at in (run, stored)]
        assert first[0] == first[1] != []
    else:
        assert_same_run(run, stored)


@pytest.mark.parametrize("run", RUNS)
def test_resuming_a_finished_run_gives_its_summary(run):
    stored = shutil.copy(f"{run}/summary.json", "stored.json")
    assert_same(run_training(out=run, resume=True), stored)


@pytest.mark.parametrize(
    ("run", "suite"), [("step", "grid.jsonl"), ("episode", "grid.jsonl"), ("own", "services.jsonl")]
)
def test_a_finished_run_and_its_export_evaluate_as_it_did(run, suite):
    for policy in (run, f"{run}/adapter", export_model(run, "exported")):
        assert_same(list(evaluate(policy, suite, limit=2).traces()), f"{run}/traces/trained.jsonl")


def test_a_finished_run_on_answers_and_its_export_answer_as_it_did():
    expected = [[trace["completion"]] for trace in read_json("sums/traces/trained.jsonl")]
    for number, policy in enumerate(("sums", export_model("sums", "exported"))):
        greedy = ("--policy", policy, "--samples", 1, "--temperature", 0, "--max-tokens", 16, "--limit", 2)
        run_command("answers", "pool", "questions.jsonl", *greedy, "--out", f"{number}.jsonl")
        assert [question["candidates"] for question in read_json(f"{number}.jsonl")] == expected


@pytest.mark.parametrize("folder", ["evaluation-stopped", "evaluation"])
def test_an_evaluation_resumes_to_the_finished_one(folder):
    stored = shutil.copytree("evaluation", Path("stored"))
    evaluate(**EVALUATION, out=folder, resume=True)
    for name in ("summary.json", "traces.jsonl"):
        assert_same(read_json(f"{folder}/{name}"), stored / name)


def test_a_resumed_evaluation_keeps_the_answers_that_it_had():
    [path] = files_in("evaluation-stopped/answers")
    block = read_json(path)
    # The model never begins with a space, and a space changes no call.
    block["answers"] = {scenario: [f" {text}" for text in texts] for scenario, texts in block["answers"].items()}
    write_json(path, block)
    traces = evaluate(**EVALUATION, out="evaluation-stopped", resume=True).traces()
    assert completions(traces)[: len(block["answers"])] == list(block["answers"].values())


def test_repeating_a_comparison_trains_nothing_and_gives_the_same_figures():
    def times_written():
        return {path: path.stat().st_mtime_ns for path in files_in("comparison") if len(path.parts) > 2}

    before, stored = times_written(), Path("comparison/comparison.json").rename("stored.json")
    assert_same(json.loads(run_command(*COMPARISON, "--json")), stored)
    assert times_written() == before


def test_repeating_a_comparison_of_finished_runs_gives_the_same_figures():
    stored = Path("comparison-of-runs/comparison.json").rename("stored.json")
    assert_same(compare_runs(["comparison"], "comparison-of-runs", gated=False), stored)


@pytest.mark.parametrize("name", READINGS)
def test_a_stored_file_reads_and_scores_as_it_did(name):
    assert_same(READINGS[name](), f"readings/{name}.json")


def test_a_journal_of_replies_stands_in_for_its_model():
    Path("model/model.safetensors").unlink()
    assert_same(run_ladder("cohort.json", "model", replies="replies.jsonl"), "ladder.json")


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("step", ["learning_curves", "anm-0-test-0"]),
        ("step-stopped", ["learning_curves"]),
        ("episode", ["learning_curves", "geometric_potential"]),
        ("sums", ["Greedy answers"]),
        ("own", ["worst_first", "scale("]),
        ("comparison", ["geometric", "count", "anm-0-test-0"]),
        ("evaluation", ["Evaluation of step", "anm-0-test-0"]),
        ("traces.jsonl", ["Traces in traces.jsonl", "anm-0-test-0"]),
        ("fidelity.json", ["grid.jsonl", "geometric"]),
        ("ladder.json", ["cohort.json"]),
        ("readings/pool_selection.json", ["pool.judged.jsonl"]),
        ("readings/route_scores.json", ["honest", "spliced"]),
    ],
)
def test_a_stored_result_is_reported(source, shown):
    page = write_report(source, "page.html").read_text()
    assert [text for text in shown if text not in page] == []
