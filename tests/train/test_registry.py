"""A new task or learner is one file, here this one, and one line in the registry."""

import json
import subprocess
import sys
from typing import ClassVar

import pytest
import torch
from safetensors.torch import load_file

from silr_rl import InputError, load_config, run_training, write_report
from silr_rl.train import registry
from silr_rl.train.learners.numeric import Numeric, NumericSettings
from silr_rl.train.measures import ACCURACY
from silr_rl.train.task import Data, PromptTask, TaskSettings
from tests.operation.tank import write_tank
from tests.support import read_lines


class LettersSettings(TaskSettings):
    suite: str = "letters"
    reward: str = "count"
    letter: str = "a"


class Letters(PromptTask):
    """A text earns as much as it has of one letter."""

    settings_type = LettersSettings
    grpo: ClassVar = {"max_completion_length": 4, "num_generations": 8, "per_device_train_batch_size": 8}
    rows = evaluation_rows = ({"prompt": [{"role": "user", "content": "wind"}]},)
    training = evaluation = Data("letters", "0" * 64, 1)
    held_out = False

    def reward_callback(self, model, recorder, args):
        def letters(completions, **_):
            return [float(completion[0]["content"].count(self.settings.letter)) for completion in completions]

        return letters

    def status(self, metrics):
        return f"{metrics['reward']} letters"

    def evaluate(self, policy, store, processes):
        figures = {"accuracy": 1.0, "correct": 1, "questions": 1, "ci95": [0.0, 1.0], "outcomes": {"wind": "correct"}}
        return figures, [{"evaluated": policy.path}]


class LeaningSettings(NumericSettings):
    lean: float = 0.0


class Leaning(Numeric):
    """The numeric policy, begun with a preference for the first actuator."""

    settings_type = LeaningSettings

    def make_policy(self):
        policy = super().make_policy()
        policy.network.head.bias.data[0] = self.settings.lean
        return policy


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(registry.TASKS, "letters", (f"{__name__}:Letters", ACCURACY))
    monkeypatch.setitem(registry.LEARNERS, "leaning", [f"{__name__}:Leaning"])


@pytest.mark.slow
def test_a_new_task_is_trained_recorded_and_reported(tiny_model, tmp_path):
    settings = {"task": "letters", "letter": "e", "model": tiny_model, "dtype": "float32", "grpo.max_steps": 3}
    summary = run_training(load_config(overrides=settings), tmp_path)
    assert (summary["task"], summary["steps"], list(summary["ungated"])) == ("letters", 3, ["base", "trained"])
    assert json.loads((tmp_path / "run_config.json").read_text())["letter"] == "e"
    assert any(line["rewards/letters/mean"] and line["grad_norm"] for line in read_lines(tmp_path / "metrics.jsonl"))
    assert read_lines(tmp_path / "traces" / "trained.jsonl") == [{"evaluated": str(tmp_path / "adapter")}]
    assert "Greedy answers on letters" in write_report(tmp_path).read_text()


@pytest.mark.parametrize("task", ["recovery", "operation"])
def test_a_new_learner_is_trained_for_each_task_of_its_kind(task, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("silr_rl.timelines.loading.TRAINING_STARTS", 20)
    suite = write_tank(tmp_path_factory.mktemp("tank"), levels=[12])
    settings = {"policy": "leaning", "lean": 3, "numeric.hidden": [4], "eval.limit": 1}
    grpo = {"max_steps": 2, "per_device_train_batch_size": 16}
    run_training(load_config(overrides={"task": task, "suite": suite, **settings, "grpo": grpo}), tmp_path)
    first, last = (
        load_file(tmp_path / name / "adapter_model.safetensors")["head.bias"] for name in ("warm", "adapter")
    )
    assert first[0] == 3
    assert not torch.equal(first, last)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"letter": "e"}, "letter has no effect with `task: recovery`"),
        ({"task": "letters", "horizon": 2}, "horizon has no effect with `task: letters`"),
        ({"task": "letters", "leter": "e"}, "did you mean 'letter'"),
        ({"task": "letters", "policy": "leaning"}, "`policy: leaning` cannot be trained for `task: letters`"),
        ({"policy": "numeric", "lean": 1}, "lean has no effect"),
    ],
)
def test_their_keys_are_checked_as_any_others_are(settings, message):
    with pytest.raises(InputError, match=message):
        load_config(overrides=settings)


def test_a_report_imports_no_task_and_reading_any_configuration_imports_no_torch():
    code = """
import sys, silr_rl, silr_rl.report.contents.training, silr_rl.report.contents.comparison
assert not [name for name in sys.modules if name.startswith(("silr_rl.train.task", "silr_rl.train.learner"))]
try:
    silr_rl.load_config(overrides={"misspelt": 1})  # which looks through every task and learner
except silr_rl.InputError:
    assert "silr_rl.train.learners.numeric" in sys.modules and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
