"""Code that only a run or a data file names. Each file here leaves a mark when it runs."""

import json
import sys
from pathlib import Path

import pytest

import silr_rl
from silr_rl.domains.registry import _LOADED
from tests.support import ROOT, edit_json, write_lines

MARKING = "\nimport pathlib\npathlib.Path('ran').touch()\n"
REWARD = f"def r(step):\n    return 0.0\n{MARKING}"
DOMAIN = (ROOT / "rewards" / "custom_domain.py").read_text() + MARKING
NUMERIC = {"policy": "numeric", "suite": "paper24", "grpo.max_steps": 1, "eval.limit": 1}


@pytest.fixture(autouse=True)
def runs_code(tmp_path, monkeypatch, silr):
    """Whether a command, run as if in a new process, runs the code. If not, it must have asked for the flag."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    path = list(sys.path)

    def run(*command):
        monkeypatch.setattr(sys, "path", list(path))
        sys.modules.pop("sim", None)
        for key in [key for key in _LOADED if "sim" in key[0]]:
            del _LOADED[key]
        Path("ran").unlink(missing_ok=True)
        done = silr(*command)
        assert Path("ran").exists() or (done.code, "--trust-code" in done.err) == (2, True), done.err
        return Path("ran").exists()

    yield run
    sys.modules.pop("sim", None)


@pytest.fixture
def theirs():
    """The folder of a run that has only begun."""
    Path("helper.py").write_text(REWARD)
    Path("theirs").mkdir()
    (config := Path("theirs/run_config.json")).write_text(json.dumps(silr_rl.load_config(overrides=NUMERIC).record()))
    edit_json(config, "reward", "helper.py:r")
    return config


def scenarios(domain):
    return write_lines(Path("s.jsonl"), [{"id": "a", "domain": domain}])


@pytest.mark.parametrize(
    "command",
    [
        "train --out theirs --resume",
        "train --out theirs --resume --dry-run",
        "train --out theirs --resume --set seed=0",
        "train theirs/run_config.json --out mine",
        "compare theirs/run_config.json --vary seed=1,2",
        "doctor theirs/run_config.json",
    ],
)
def test_a_stored_reward_beside_the_run_needs_the_flag(theirs, runs_code, command):
    assert not runs_code(*command.split())


def test_python_callers_need_the_block(theirs):
    for call in (
        lambda: silr_rl.run_training(out="theirs", resume=True),
        lambda: silr_rl.run_training(theirs, "mine"),
        lambda: silr_rl.dry_run(theirs),
        lambda: silr_rl.load_config(theirs),
        lambda: silr_rl.compare_rewards(theirs, vary={"horizon": [1, 2]}),
    ):
        with pytest.raises(silr_rl.InputError, match="trust_code"):
            call()
    assert not Path("ran").exists()
    with silr_rl.trust_code():
        assert silr_rl.load_config(theirs).task.reward == "helper.py:r"


@pytest.mark.parametrize(
    "stored",
    [
        {"reward": "helper:r"},
        {"reward": "os:getenv"},
        {"task": "operation", "reward": "upkeep", "suite": " ANM: helper.py:Env:train"},
        {"task": "operation", "reward": "upkeep", "suite": "anm6easy", "eval.suite": "anm:helper:Env"},
    ],
)
def test_a_stored_module_or_timeline_needs_the_flag(theirs, runs_code, stored):
    theirs.write_text(json.dumps({"format": 1, "policy": "numeric", **stored}))
    assert not runs_code("train", theirs, "--dry-run")


def test_naming_a_reward_is_consent_and_the_flag_is_not_remembered(theirs, runs_code):
    resume = ("train", "--out", "theirs", "--resume", "--dry-run")
    assert runs_code(*resume, "--trust-code")
    assert not runs_code(*resume)
    assert runs_code(*resume, "--set", "reward=helper.py:r")
    assert runs_code(*resume)


@pytest.mark.parametrize("domain", ["sim.py:Services", "sim:Services", "anm:sim.py", "anm:sim:network"])
@pytest.mark.parametrize(
    "command",
    [
        "eval --policy random --suite s.jsonl",
        "train --set suite=s.jsonl --dry-run",
        "operate --policy hold --timeline s.jsonl",
        "inspect anm --suite s.jsonl --scenario a",
        "check-domain --suite s.jsonl",
        "plans replay --suite s.jsonl --out routes.jsonl",
        "score actions.jsonl",
    ],
)
def test_a_domain_in_a_data_file_needs_the_flag(runs_code, command, domain):
    Path("sim.py").write_text(DOMAIN)
    scenarios(domain)
    write_lines(Path("actions.jsonl"), [{"scenario": {"id": "a", "domain": domain}, "action": "hold()"}])
    assert not runs_code(*command.split())
    assert runs_code(*command.split(), "--trust-code")


@pytest.mark.slow
@pytest.mark.parametrize(
    "part",
    [
        {"type": "sim.Building"},
        {
            "occupant": {
                "type": "citylearn.occupant.Occupant",
                "attributes": {"setpoint_increase_model_filename": "m.pkl"},
            }
        },
    ],
)
def test_a_citylearn_schema_needs_consent_for_foreign_classes_and_pickles(runs_code, silr, part):
    from silr_rl.domains.citylearn.synthetic import write_district

    Path("sim.py").write_text(MARKING)
    schema = json.loads((path := write_district(Path.cwd())).read_text())
    next(iter(schema["buildings"].values())).update(part)
    path.write_text(json.dumps(schema))
    assert not runs_code("check-domain", f"citylearn:{path}")
    assert silr("trust", path).code == 0
    assert "--trust-code" not in silr("check-domain", f"citylearn:{path}").err


def test_a_domain_in_a_datasets_row_needs_the_block():
    Path("sim.py").write_text(DOMAIN)
    with pytest.raises(silr_rl.InputError, match="trust_code"):
        silr_rl.reward_func("geometric")(["hold()"], state=[json.dumps({"domain": "sim.py:Services"})])
    assert not Path("ran").exists()


@pytest.mark.parametrize("source", ["sim.py", "sim"])
@pytest.mark.parametrize("naming", ["check-domain {}:Services --suite s.jsonl", "trust {}", "trust {}:Services"])
def test_ones_own_simulator_is_named_once_and_vouches_for_no_namesake(runs_code, silr, monkeypatch, source, naming):
    play = ("eval", "--policy", "random", "--suite", "s.jsonl")
    Path("sim.py").write_text(DOMAIN)
    scenarios(f"{source}:Services")
    assert not runs_code(*play)
    assert "--trust-code" not in silr(*naming.format(source).split()).err
    Path("sim.py").write_text(f"{DOMAIN}# edited since\n")
    assert runs_code(*play)

    Path("received").mkdir()
    monkeypatch.chdir("received")
    Path("sim.py").write_text(DOMAIN)
    scenarios(f"{source}:Services")
    assert not runs_code(*play)


def test_a_scenario_cannot_put_its_folder_on_the_import_path(silr, tmp_path):
    assert silr("eval", "--policy", "random", "--suite", scenarios("json:Domain")).code == 2
    assert str(tmp_path) not in sys.path
