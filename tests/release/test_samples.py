"""What a release stored opens whole, and its interrupted work resumes to the end that the release itself reached."""

import json
import re
import shutil
import tarfile
from contextlib import chdir
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import silr_rl
from silr_rl.report.sources import read_parts
from tests.release.record import (
    HERE,
    READINGS,
    ROOT,
    RUNS,
    SMALL_CRITIC,
    WORK,
    move_root,
    score_stored,
    silr,
    surface,
    unpack,
)

RELEASES = [path.name.partition(".")[0] for path in sorted(HERE.glob("*.tar.xz")) if path.name != "inputs.tar.xz"]
FILES = {release: tarfile.open(HERE / f"{release}.tar.xz").getnames() for release in RELEASES}  # noqa: SIM115
# The steps that CHANGELOG.md gives for defaults that have changed.
UPGRADES = {"selection": "--selector el_dgr", "steps": "--reward ra_msd"}
DELETED = {" plans type --attempts"}
NOT_COMPARED = re.compile(
    r"[._/](time|runtime|seconds?|flos|format|resumed|train_loss)($|[_/])"
    # These have been corrected or reworded since. Their values are tested where they are computed.
    r"|[._](ci95|warnings|notes|rule|opf)$"
    r"|\.call\.arguments\.service$"
)


def samples(names, pattern="{}"):
    """Each release with each of these names that it has a sample of."""
    pairs = [(release, name) for release in RELEASES for name in names]
    return pytest.mark.parametrize(
        ("release", "name"),
        [(r, name) for r, name in pairs if any(f"{file}/".startswith(f"{pattern.format(name)}/") for file in FILES[r])],
    )


@pytest.fixture(autouse=True)
def among_the_samples(release, tmp_path):
    with chdir(tmp_path), SMALL_CRITIC:
        unpack("inputs")
        unpack(release)
        move_root(ROOT, tmp_path.resolve())
        for code in ("custom_domain.py", "custom_reward.py"):
            silr(f"trust {code}")
        yield


def read(path):
    text = Path(path).read_text().replace("verified_mean", "verified")  # as the reward was named then
    return [json.loads(line) for line in text.splitlines()] if Path(path).suffix == ".jsonl" else json.loads(text)


def differences(found, stored, place):
    """Where `found` departs from `stored`, apart from keys that it adds."""
    if isinstance(stored, dict) and isinstance(found, dict):
        for key in stored:
            if key not in found:
                yield f"{place}.{key} is gone"
            elif not NOT_COMPARED.search(f"{place}.{key}"):
                yield from differences(found[key], stored[key], f"{place}.{key}")
    elif isinstance(stored, list) and isinstance(found, list) and len(found) == len(stored):
        for number, pair in enumerate(zip(found, stored, strict=True)):
            yield from differences(*pair, f"{place}[{number}]")
    elif (stored, found) == (0, None) and re.search(r"\.(cost|curtailed_mwh)\b", place):
        return  # the simulator has none
    elif found != (pytest.approx(stored, rel=1e-4, abs=1e-5) if isinstance(stored, float) else stored):
        yield f"{place} was {stored!r:.200} and is {found!r:.200}"


def assert_same(found, stored, place=""):
    assert list(differences(json.loads(json.dumps(found)), stored, str(place)))[:10] == []


def assert_same_results(folder, stored):
    results = re.compile(r"(?!.*(answers|gated)/|.*traces/(rule|opf))(.*\.jsonl|.*summary\.json|comparison\.json)")
    for name in (path.relative_to(stored) for path in sorted(stored.rglob("*"))):
        if results.fullmatch(name.as_posix()):
            assert_same(read(folder / name), read(stored / name), name)
        elif name.match("adapter/*.safetensors"):
            weights = load_file(folder / name)
            for key, expected in load_file(stored / name).items():
                assert weights[key] == pytest.approx(expected, abs=1e-5)  # a step moves a weight by about 1e-3


@pytest.mark.slow
@samples([*RUNS, "comparison", "evaluation", "operation"], "stopped/{}")
def test_stopped_work_resumes_to_the_release_s_own_end(name):
    stored = Path(name).rename("stored")  # a result names its folder, so the repeat takes the stored one's place
    shutil.copytree(f"stopped/{name}", name)
    # A requeued job repeats its command, though defaults have changed. It cannot if that names a key now refused.
    command = "train" if name in ("services", "verified") else WORK[name][0]
    silr(f"{command} --out {name}" + " --resume" * (name != "comparison"))
    assert_same_results(Path(name), stored)
    # Work that began again would end the same, but would not keep the timings of its first steps.
    for log in Path("stopped").glob(f"{name}/**/metrics.jsonl"):
        assert read(log.relative_to("stopped"))[:2] == read(log)[:2]
    assert all(list(part.blocks) for part in read_parts(Path(name), 1))  # the folder mixes formats


@samples(["case.jsonl"], "stopped/{}.partial")
def test_stopped_mining_keeps_the_classes_that_it_had_found(name):
    stored = read(Path(name).rename("stored.jsonl"))
    journal = Path(f"stopped/{name}.partial").rename(f"{name}.partial")
    head, _, *classes = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join([head, "unsolved\n", *classes]))  # which no search would find
    assert json.loads(silr(f"{WORK[name][0]} --out {name} --json"))["sampled"]["unsolved"] == 1
    assert len(read(name)) == len(stored)


@pytest.mark.slow
@samples(["case", "compared"])
def test_finished_work_is_repeated_in_its_folder(name):
    stored = shutil.copytree(name, Path("stored"))
    silr(f"{WORK[name][0]} --out {name}" + " --resume" * (name == "case"))
    assert_same_results(Path(name), stored)


@pytest.mark.slow
@samples(["episode"])
def test_a_stored_configuration_trains_the_same_run_again(name):
    stored = Path(name).rename("stored")
    silr(f"train stored/run_config.json --out {name}")
    assert_same_results(Path(name), stored)


@pytest.mark.slow
@samples(["step", "services", "readings", "numeric"])
def test_a_finished_run_evaluates_and_exports_as_it_did(name):
    summary = silr_rl.run_training(out=name, resume=True)
    assert_same(summary, read(f"{name}/summary.json"))
    alone = shutil.copytree(f"{name}/adapter", "shared")
    exported = [silr_rl.export_model(name, "exported")] if name in ("step", "services") else []
    for policy in (name, alone, *exported):
        evaluation = silr_rl.evaluate(policy, summary["eval_suite"], limit=summary["ungated"]["trained"]["episodes"])
        assert_same(list(evaluation.traces()), read(f"{name}/traces/trained.jsonl"))


@pytest.mark.slow
@samples(sorted(READINGS.keys() - {"ladder"}), "printed/{}.json")  # a judge is asked other questions now
def test_a_command_makes_of_stored_files_what_it_did(name):
    Path("model/model.safetensors").unlink()  # what was stored must stand in for it
    assert_same(json.loads(silr(f"{READINGS[name]} {UPGRADES.get(name, '')} --json")), read(f"printed/{name}.json"))


@pytest.mark.slow
@samples(["ladder"], "printed/{}.json")
def test_a_journal_of_replies_is_added_to(name):
    stored = Path("replies.jsonl").read_text()
    silr(f"{READINGS[name]} --limit 1")
    assert Path("replies.jsonl").read_text().removeprefix(stored).startswith('{"format": 2')


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_stored_rows_score_as_they_did_and_no_name_or_flag_is_gone():
    stored = read("printed/python.json")
    assert_same(score_stored(stored["rows"]), stored["scores"])
    assert {*stored["flags"], *stored["names"]} - {*surface(), *silr_rl.__all__} <= DELETED


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_every_stored_result_is_reported():
    """The figures are not drawn, which would take most of a minute."""
    parts = [*read_parts(Path(), 1), *read_parts(Path("printed"), 1)]
    titles = {part.title for part in parts if list(part.blocks)}
    runs = {f"Run {name}" for name in RUNS if Path(name).is_dir()}
    assert titles >= {*runs, "Evaluation of step", "Reward fidelity in step", "Unfinished: comparison"}
