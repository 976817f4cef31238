import codecs

import pytest

from silr_rl import InputError, load_config
from silr_rl.store.records import flatten
from silr_rl.store.writing import write_json
from silr_rl.train.arguments import make_grpo_config, make_lora_config
from silr_rl.train.config import Stored, parse_assignments, read_config
from tests.support import ROOT


def library_settings(config, folder):
    return make_grpo_config(config.learner.grpo, folder, config.run.seed), make_lora_config(config.learner.lora)


def test_overrides_beat_the_file_which_beats_the_defaults(tmp_path):
    (tmp_path / "run.yaml").write_text("seed: 3\ngrpo:\n  beta: 0.1\n  max_steps: 7\nlora.r: 4\n")
    overrides = parse_assignments(["grpo.max_steps=9", "grpo.chat_template_kwargs.enable_thinking=false"])
    config = load_config(tmp_path / "run.yaml", overrides)
    args, lora = library_settings(config, tmp_path)
    assert (args.seed, args.beta, args.max_steps, args.logging_steps, lora.r) == (3, 0.1, 9, 1, 4)
    assert args.chat_template_kwargs == {"enable_thinking": False}


def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path):
    text = "\r\n# mine\r\nReward: Count\r\nStall_Guard: no\r\n\r\nGRPO:\r\n  Learning_Rate: 1e-4\r\nlora:\r\n"
    (tmp_path / "run.yaml").write_bytes(codecs.BOM_UTF8 + text.encode())
    clean = load_config(overrides={"reward": "count", "stall_guard": False, "grpo.learning_rate": 0.0001})
    assert load_config(tmp_path / "run.yaml") == clean


def test_the_recorded_configuration_reads_back(tmp_path):
    config = load_config(overrides={"reward": "scalar", "grpo.learning_rate": 1e-5, "eval.limit": 5})
    write_json(tmp_path / "config.json", config.record())
    assert load_config(tmp_path / "config.json") == config


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("rewrad=count", "did you mean 'reward'"),
        ("learning_rate=1e-4", "did you mean 'grpo.learning_rate'"),
        ("warm_start.step=3", "did you mean 'warm_start.steps'"),
        ("grpo.learnig_rate=1e-4", "did you mean 'grpo.learning_rate'"),
        ("lora.lora_alpa=4", "did you mean 'lora.lora_alpha'"),
        ("grp.beta=0.1", "did you mean 'grpo.beta'"),
        ("reward=geometrik", "did you mean 'geometric'"),
        ("gate=strict", "unknown gate"),
        ("seed=-1", "seed: input should be greater"),
        ("seed=true", "seed: true and false"),
        ("step_cost=.nan", "finite"),
        ("grpo=3", "expected a section"),
        ("grpo.learning_rate=fast", "grpo.learning_rate: input should be a valid number"),
        ("grpo.learning_rate=-1", "must be above 0"),
        ("grpo.max_steps=2.5", "grpo.max_steps: input should be a valid integer"),
        ("grpo.max_steps=true", "expected a number"),
        ("grpo.lr=1e-4", "did you mean 'grpo.learning_rate'"),
        ("grpo.top_p=95", "at most 1"),
        ("grpo.beta=-0.1", "at least 0"),
        ("grpo.repetition_penalty=0", "must be above 0"),
        ("grpo.generation_kwargs.temprature=0.7", "did you mean 'temperature'"),
        ("lora.lora_alpha=0", "must be above 0"),
        ("lora.task_type=SEQ_CLS", "CAUSAL_LM"),
        ("lora.target_modules=q_proj,v_proj", "brackets"),
        ("grpo.max_steps=0", "must be above 0"),
        ("grpo.num_generations=7", "divisible"),
        ("grpo.loss_type=dapoo", "did you mean 'dapo'"),
        ("grpo.lr_scheduler_type=cosin", "grpo"),
        ("grpo.hub_token=secret", "HF_TOKEN"),
        ("grpo.model_init_kwargs.token=secret", "HF_TOKEN"),
        ("grpo.seed=1", "top level"),
        ("lora.r=big", "lora.r: input should be a valid integer"),
        ("discount=0.5", "discount has no effect with `credit: step`"),
        ("step_weight=2", "step_weight has no effect"),
        ("max_proposals=1", "max_proposals has no effect"),
        ("grpo.eval_steps=5", "grpo.eval_steps has no effect"),
        ("grpo.metric_for_best_model=reward", "has no effect"),
        ("grpo.load_best_model_at_end=true", "has no effect"),
        ("grpo.per_device_eval_batch_size=4", "has no effect"),
        ("grpo.vllm_mode=server", "without grpo.use_vllm"),
        ("grpo.num_train_epochs=2", "unless grpo.max_steps is -1"),
        ("task=answer", "did you mean 'answers'"),
        ("suite=[]", "suite: expected a suite's name or file, or a list"),
        ("eval.suite=[anm, 3]", "eval.suite: expected a suite's name"),
        ("rank_by_cost=cheap", "rank_by_cost: expected auto, true or false"),
        ("readings.layers=1", "readings has no effect without `prompt: readings`"),
        ("policy=numerik", "did you mean 'numeric'"),
        ("seed", "expected key=value"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, assignment, message):
    def check():
        config = load_config(None, parse_assignments([assignment]))
        return library_settings(config, tmp_path)

    with pytest.raises(InputError, match=message):
        check()


def test_a_key_is_refused_only_under_credit_that_ignores_it_and_a_runs_own_file_still_opens(tmp_path, caplog):
    assert load_config(overrides={"credit": "return_to_go", "discount": 0.5, "max_proposals": 1}).task.discount == 0.5
    with pytest.raises(InputError, match=r"^discount has no effect with `credit: episode`"):
        load_config(overrides={"credit": "episode", "discount": 0.5})
    write_json(stored := tmp_path / "run_config.json", {**load_config().record(), "discount": 0.5})
    assert load_config(stored).task.discount == 0.5
    assert "discount has no effect" in caplog.text
    with pytest.raises(InputError, match="step_weight has no effect"):
        load_config(stored, {"step_weight": 2})


def test_an_error_names_the_file_only_if_it_came_from_there(tmp_path):
    (tmp_path / "run.yaml").write_text("horizon: 0\n")
    with pytest.raises(InputError, match=r"run\.yaml: horizon"):
        load_config(tmp_path / "run.yaml")
    with pytest.raises(InputError, match=r"^horizon"):
        load_config(tmp_path / "run.yaml", {"horizon": -1})


def test_the_shipped_default_file_is_the_defaults():
    assert load_config(ROOT / "configs" / "default.yaml") == load_config()


COMMON = "format task policy seed suite reward advantage eval grpo"
MODEL = "model dtype thinking share_prompts adapted_layers optimizer warm_start lora"
PROMPT = "drills prompt readings constrained exploration"
EPISODES = "horizon credit discount max_proposals"
RECOVERY = (
    f"{EPISODES} backend stall_guard step_cost recovery_bonus refusal_slope rank_by_cost gate step_weight joint dev"
    " playout"
)
OPERATION = f"{EPISODES} calls_per_tick cost_weight safety_first foresight playout rehearse"
KEYS = {
    ("recovery", "language_model"): f"{RECOVERY} {MODEL} {PROMPT}",
    ("recovery", "numeric"): f"{RECOVERY} numeric",
    ("operation", "language_model"): f"{OPERATION} {MODEL} {PROMPT}",
    ("operation", "numeric"): f"{OPERATION} numeric",
    ("answers", "language_model"): f"answers {MODEL}",
}


@pytest.mark.parametrize(("task", "policy"), KEYS)
def test_a_record_has_every_key_that_applies_and_any_other_is_refused(task, policy):
    kind = {"task": task, "policy": policy, "suite": "any"}
    record = load_config(overrides=kind).record()
    assert sorted(record) == sorted(f"{COMMON} {KEYS[task, policy]}".split())
    for other_task, other_policy in KEYS:
        other = load_config(overrides={**kind, "task": other_task, "policy": other_policy}).record()
        for key in other.keys() - record.keys():
            with pytest.raises(InputError, match=f"^{key} has no effect with `task: {task}` and `policy: {policy}`"):
                load_config(overrides={**kind, key: other[key]})


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ({"policy": "numeric"}, (8, 0.02, 0.05, 1_800)),
        ({"policy": "numeric", "task": "operation"}, (96, 0, 0.2, 1_800)),
        ({"task": "operation"}, (96, None, 0.2, 160)),
        ({"task": "answers", "suite": "any"}, (None, None, 0, 100)),
    ],
)
def test_the_defaults_are_the_documented_ones_of_each_task_and_policy(kind, expected):
    keys = flatten(load_config(overrides=kind).record())
    assert tuple(map(keys.get, ("horizon", "numeric.exploration", "grpo.entropy_coef", "grpo.max_steps"))) == expected


def test_stored_work_keeps_every_value_that_is_not_named(tmp_path, caplog):
    caplog.set_level("INFO", "silr_rl")
    then = {"policy": "numeric", "credit": "episode", "reward": "geometric", "numeric.exploration": 0, "horizon": 3}
    stored = Stored(tmp_path, {**load_config(overrides=then).record(), "discount": 0.5})
    continued = read_config(None, stored, {"credit": "episode", "numeric.hidden": [256, 256]})
    assert continued.record() == stored.settings
    assert "Keeping the stored numeric.exploration of 0.0" in caplog.text
    assert "discount has no effect" in caplog.text
    assert read_config(load_config(overrides={"horizon": 4}), stored).record() == {**stored.settings, "horizon": 4}
    with pytest.raises(InputError, match="task was 'recovery' and is now 'operation'"):
        read_config(None, stored, {"task": "Operation"})


def test_a_stored_reward_is_not_imported_because_another_file_is_named(tmp_path):
    (tmp_path / "theirs.py").write_text("raise SystemExit('imported')")
    (tmp_path / "mine.yaml").write_text("seed: 0")
    stored = Stored(tmp_path, {**load_config().record(), "reward": f"{tmp_path / 'theirs.py'}:pay"})
    with pytest.raises(InputError, match="trust"):
        read_config(tmp_path / "mine.yaml", stored)
