import json
import random
import shutil
from collections import Counter
from itertools import groupby
from statistics import fmean

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file

from silr_rl import InputError, evaluate, get_reward, load_config, load_suite, read_steps, run_training
from silr_rl.env.parsing import format_call
from silr_rl.models.loading import end_token_ids, load_model
from silr_rl.train.assembly import Training
from silr_rl.verifier import Call
from tests.support import CALM, PRETRAINED, WINDY, no_warm_start, read_lines, write_lines
from tests.tiny import make_tokenizer, save_model


def weights(folder):
    return load_file(folder / "adapter_model.safetensors")


@pytest.fixture(scope="module")
def run(quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run_training(load_config(overrides=quick), folder)
    return folder


@pytest.mark.slow
def test_the_folder_records_the_run(run, quick):
    summary, resolved, versions = (
        json.loads((run / f"{name}.json").read_text()) for name in ("summary", "resolved_config", "versions")
    )
    assert summary["ungated"].keys() >= {"base", "warm", "trained", "blind"}
    assert (summary["steps"], summary["prompts_shared"], summary["held_out"]) == (6, True, False)
    assert (resolved["grpo"]["loss_type"], resolved["grpo"]["max_steps"], resolved["lora"]["r"]) == ("dapo", 6, 16)
    assert versions["packages"]["torch"] == torch.__version__
    assert load_config(run / "run_config.json") == load_config(overrides=quick)
    assert (run / "checkpoint-6" / "adapter_model.safetensors").is_file()


@pytest.mark.slow
def test_the_summary_holds_what_eval_gives(run):
    ungated = json.loads((run / "summary.json").read_text())["ungated"]
    for name, policy in {"trained": run / "adapter", "warm": run / "warm", "blind": "blind"}.items():
        assert evaluate(policy, "paper24", limit=3).summary == ungated[name]
    assert evaluate(run, "paper24", limit=3).summary == {**ungated["trained"], "policy": str(run)}


@pytest.mark.slow
def test_every_sample_is_logged_and_can_be_scored_again(run):
    rows, reward = (
        read_lines(run / "steps.jsonl"),
        get_reward("geometric", stall_guard=True, step_cost=0.05, recovery_bonus=1, rank_by_cost=True),
    )
    assert len(rows) == 6 * 24
    assert [reward(step) for step in read_steps(run)] == [row["reward"] for row in rows]
    for metrics in read_lines(run / "metrics.jsonl"):
        batch = [row for row in rows if row["step"] == metrics["step"]]
        assert metrics["reward"] == pytest.approx(sum(row["reward"] for row in batch) / 24, abs=1e-6)
        assert metrics["verdicts/fail"] == pytest.approx(sum(row["verdict"] == "FAIL" for row in batch) / 24)
        distinct = len({(row["group"], row["completion"]) for row in batch})
        assert metrics["groups/distinct_completions"] == pytest.approx(distinct / 3)
        assert metrics["entropy"] > 0


def test_each_state_moves_on_by_its_first_admitted_sample(run):
    domain = load_suite("paper24").domains[0]
    situations = {(row["step"], row["group"]): row["situation"] for row in read_lines(run / "groups.jsonl")}
    seen = Counter()
    for (step, group), samples in groupby(read_lines(run / "steps.jsonl"), lambda row: (row["step"], row["group"])):
        here, following = situations[step, group], situations.get((step + 1, group))
        first = next((row for row in samples if row["verdict"] in ("PASS", "SAFE_PROGRESS")), None)
        goes_on = bool(first and first["verdict"] != "PASS" and here["steps"] < 3)
        if following and goes_on:
            assert domain.load(following["state"]) == domain.apply(domain.load(here["state"]), Call(**first["call"]))
            assert (following["start"], following["steps"]) == (here["start"], here["steps"] + 1)
        elif following:
            assert following["steps"] == 0
        seen[goes_on] += bool(following)
    assert min(seen[True], seen[False]) > 0


def test_plain_peft_loads_the_trained_adapter(run):
    model = AutoPeftModelForCausalLM.from_pretrained(run / "adapter")
    ids = torch.tensor([[5, 6, 7]])
    with model.disable_adapter():
        base = model(ids).logits
    assert not torch.allclose(model(ids).logits, base)
    warm, trained = weights(run / "warm"), weights(run / "adapter")
    assert all(not torch.equal(warm[name], trained[name]) for name in warm)


def test_a_run_is_never_overwritten(run, quick, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for folder in (run, tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(InputError, match="already"):
            run_training(load_config(overrides=quick), folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    "unwritten",
    [
        ["adapter", "checkpoint-6", "checkpoint-3", "warm"],
        ["adapter", "checkpoint-6/silr_state.json"],
        ["adapter"],
        [],
    ],
    ids=["in the warm start", "in a checkpoint", "after the last checkpoint", "in the evaluation"],
)
def test_resuming_gives_the_uninterrupted_result(run, quick, tmp_path, unwritten):
    copy = shutil.copytree(run, tmp_path / "copy")
    for name in ["summary.json", *unwritten]:
        (copy / name).rename(tmp_path / (copy / name).name)
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        run_training(load_config(overrides={**quick, "seed": 1}), copy, resume=True)
    assert run_training(load_config(overrides={"suite": "paper24"}), copy, resume=True)["steps"] == 6
    torch.testing.assert_close(weights(copy / "adapter"), weights(run / "adapter"), rtol=0, atol=0)
    assert (copy / "steps.jsonl").read_text() == (run / "steps.jsonl").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "/no/such/model"}, "cannot load the model .*no such folder"),
        ({"suite": "amn"}, "suite: unknown suite"),
        ({"eval.suite": "anm:val"}, "eval.suite"),
        ({"reward": lambda step: float("nan")}, "not a finite number"),
        ({"reward": lambda step: step.value}, "returned None, not a finite number, on a step with the verdict ERROR"),
        ({"lora.target_modules": ["q_proj", "v_porj"]}, "did you mean 'v_proj'"),
        ({"grpo.optim": "grokadamw"}, "grokadamw"),
        ({"grpo.lr_scheduler_type": "cosine_with_min_lr"}, "min_lr"),
        ({"lora.target_modules": ["lm_head"], "adapted_layers": 1}, "the trainer refuses"),
        ({"grpo.betta": 1}, "grpo.beta"),
    ],
)
def test_bad_input_fails_before_anything_is_written(quick, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        run_training(load_config(overrides={**quick, **change}), tmp_path / "run")
    assert not list(tmp_path.glob("run/*"))


@pytest.mark.parametrize("change", [{"lora.r": 4}, {"lora.lora_alpha": 1}, {"adapted_layers": 1, "lora.r": 8}])
def test_a_warm_start_that_does_not_fit_is_refused(warmed, tmp_path, change):
    with pytest.raises(InputError, match=r"warm_start\.adapter: .* was made with another"):
        run_training(load_config(overrides={**warmed, **change}), tmp_path)


def test_lexicographic_training_sees_only_the_order_within_a_verdict(warmed, tmp_path):
    def bribed(step):
        return 7 * get_reward("geometric")(step) + (0 if step.safe else 1000)

    settings = {**warmed, "eval.limit": 1, "advantage": "lexicographic", "stall_guard": False}
    for name, reward in {"plain": "geometric", "bribed": bribed}.items():
        run_training(load_config(overrides={**settings, "reward": reward}), tmp_path / name)
    torch.testing.assert_close(weights(tmp_path / "plain" / "adapter"), weights(tmp_path / "bribed" / "adapter"))
    rewards = [row["reward"] for row in read_lines(tmp_path / "bribed" / "steps.jsonl")]
    assert max(rewards) > 900
    scores = [line["score"] for line in read_lines(tmp_path / "bribed" / "metrics.jsonl")]
    assert fmean(scores) == pytest.approx(fmean(rewards), rel=1e-5)


def test_divergence_is_named(quick, tmp_path):
    with pytest.raises(InputError, match="lower the learning rates"):
        run_training(load_config(overrides={**quick, "warm_start": {"steps": 3, "learning_rate": 1e30}}), tmp_path)


def test_a_checkpoint_that_is_gone_is_named_with_those_that_remain(run):
    with pytest.raises(InputError, match="adapter, checkpoint-3, checkpoint-6, warm"):
        evaluate(run / "checkpoint-9", "paper24")


@pytest.mark.slow
def test_a_users_reward_one_scenario_and_no_warm_start(quick, tmp_path):
    def flat(step):
        return 2.0

    suite = str(write_lines(tmp_path / "one.jsonl", [WINDY]))
    changes = {"reward": flat, "suite": suite, "warm_start.steps": 0, "grpo.max_steps": 10}
    quick = no_warm_start(quick)
    summary = run_training(load_config(overrides={**quick, **changes}), tmp_path / "run")
    assert read_lines(tmp_path / "run" / "metrics.jsonl")[0]["rewards/flat/mean"] == pytest.approx(1.95)
    assert "not valid calls" in summary["warnings"][0]
    assert all(not tensor.any() for name, tensor in weights(tmp_path / "run" / "warm").items() if "lora_B" in name)


@pytest.mark.parametrize(("share", "layers"), [(0.5, {"1"}), (1, {"0", "1"})])
def test_adapters_go_on_the_top_layers(quick, tmp_path, share, layers):
    changes = {"adapted_layers": share, "lora.target_modules": ["q_proj"]}
    training = Training(load_config(overrides={**quick, **changes}))
    model, _ = training.learner.load_trainable(training.arguments(tmp_path))
    assert {name.split(".layers.")[1][0] for name, w in model.named_parameters() if w.requires_grad} == layers


@pytest.mark.parametrize("template", [None, "{{ raise_exception('No text') }}"])
def test_a_model_whose_template_cannot_take_the_prompt_is_refused(quick, tmp_path, template):
    tokenizer = make_tokenizer()
    tokenizer.chat_template = template
    tokenizer.save_pretrained(tmp_path / "model")
    shutil.copy(f"{quick['model']}/config.json", tmp_path / "model")  # no weights: the error must come before them
    with pytest.raises(InputError, match="No text" if template else "no chat template"):
        run_training(load_config(overrides={**quick, "model": str(tmp_path / "model")}), tmp_path / "run")


def test_the_kl_reference_is_the_warm_start(warmed, tmp_path):
    run_training(load_config(overrides={**warmed, "grpo.beta": 0.1, "grpo.learning_rate": 1e-3}), tmp_path)
    kl = [metrics["kl"] for metrics in read_lines(tmp_path / "metrics.jsonl")]
    assert kl[0] == pytest.approx(0, abs=1e-7)
    assert kl[-1] > 1e-5


@pytest.mark.slow
def test_a_model_that_cannot_share_prompts_still_runs(quick, tmp_path):
    changes = {"model": save_model(tmp_path / "model", "bloom"), "warm_start.steps": 2, "grpo.max_steps": 2}
    summary = run_training(load_config(overrides={**quick, **changes}), tmp_path / "run")
    assert (summary["steps"], summary["prompts_shared"]) == (2, False)


@pytest.mark.slow
def test_a_tiny_model_learns_to_recover_held_out_scenarios(tiny_model, tmp_path):
    # Either the wind or the battery's load overloads a line, so no one call serves: the model must read the prompt.
    rng, scenarios = random.Random(0), []
    for number in range(160):
        overload = {"potential_mw": {"2": 5, "4": rng.uniform(30, 45)}}
        if number % 2:
            overload = {"load_mw": {"1": 0, "3": -5, "5": -rng.uniform(19, 23)}}
        scenarios.append({**CALM, **overload, "id": number, "split": "train" if number < 120 else "test"})
    overrides = {
        "model": tiny_model,
        "dtype": "float32",
        "suite": str(write_lines(tmp_path / "suite.jsonl", scenarios)),
        "lora.target_modules": "all-linear",
        # Under the compact prompt a model this small learns from some seeds only. Under this one, 0 to 5 all do.
        **{"prompt": "readings", "constrained": True, "warm_start.steps": 0},
        "grpo": {"max_steps": 40, "num_generations": 8, "learning_rate": 3e-3},
    }
    summary = run_training(load_config(overrides=overrides), tmp_path / "run")
    passes = [metrics["verdicts/pass"] for metrics in read_lines(tmp_path / "run" / "metrics.jsonl")]
    assert summary["held_out"]
    assert fmean(passes[:5]) < 0.2 < 0.7 < fmean(passes[-5:])  # one call for all states would pass half of them
    trained, blind = (summary["ungated"][name] for name in ("trained", "blind"))
    assert trained["recovery"] >= 0.9
    assert trained["mean_steps"] < 1.2 < 2 < blind["mean_steps"]
    assert summary["trained_minus"]["warm"]["p"] < 0.001


@pytest.mark.slow
@pytest.mark.pretrained
def test_a_hub_model_that_cannot_chat_is_not_said_to_be_missing():
    with pytest.raises(InputError, match=r"'distilbert/distilgpt2': it is not a chat model"):
        evaluate("distilbert/distilgpt2", "paper24")


@pytest.mark.pretrained
@pytest.mark.slow
def test_a_few_steps_on_the_real_model(tmp_path):
    overrides = {
        "warm_start.steps": 8,
        "warm_start.calls_per_state": 6,
        "grpo.max_steps": 2,
        "eval.suite": "anm:dev",
        "eval.limit": 1,
    }
    overrides |= {"warm_start.states": 2, "grpo.per_device_train_batch_size": 16, "eval.baselines": ["rule"]}
    summary = run_training(load_config(overrides=overrides), tmp_path)
    metrics = read_lines(tmp_path / "metrics.jsonl")
    assert summary["prompts_shared"]
    assert summary["ungated"]["base"]["invalid_calls"] > summary["ungated"]["warm"]["invalid_calls"]
    assert all(row["verdicts/error"] < 0.6 for row in metrics)
    assert any(row["grad_norm"] > 0 for row in metrics)


@pytest.mark.slow
@pytest.mark.pretrained
def test_the_real_model_has_room_to_write_every_call_that_search_uses():
    model, tokenizer = load_model(PRETRAINED, torch.device("cpu"))
    domain = load_suite("paper24").domains[0]
    state = domain.load({"load_mw": WINDY["load_mw"], "potential_mw": {"2": 30, "4": 50}, "soc_mwh": {"6": 50}})
    texts = [format_call(call, domain.shorthands) for calls in domain.calls(state).values() for call in calls]
    longest = max(len(tokenizer.encode(text)) for text in [*texts, "battery(-12.5,-12.5)"])
    assert longest < load_config().learner.grpo["max_completion_length"]
    assert tokenizer.decode(end_token_ids(model, tokenizer)) == "<|im_end|>"
