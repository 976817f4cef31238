import pytest

from silr_rl import InputError, load_config, measure_fidelity, run_training, write_report
from tests.support import no_warm_start, read_lines
from tests.train.by_hand import check_step, one_step
from tests.train.spy import by_prompt, watching


@pytest.mark.parametrize(
    ("credit", "accumulation", "changes"),
    [
        ("episode", 1, {}),
        ("episode", 3, {"share_prompts": False}),
        ("return_to_go", 2, {"grpo.beta": 0.1}),  # at the first step the policy is its own reference
        ("episode_step", 3, {}),
    ],
)
def test_advantages_and_the_gradient_by_hand(quick, finished_run, tmp_path, credit, accumulation, changes):
    batch = {"grpo.per_device_train_batch_size": 12 // accumulation, "grpo.gradient_accumulation_steps": accumulation}
    settings = {
        **no_warm_start(quick),
        **one_step(credit),
        **batch,
        **changes,
        "warm_start.adapter": finished_run / "warm",
    }
    with watching() as seen:
        run_training(load_config(overrides=settings), tmp_path)
    sampled = by_prompt(seen)
    check_step(tmp_path, quick["model"], credit, sampled)
    assert not any(sampled.values())  # every sampled token was in the loss


def test_a_refused_safe_call_earns_nothing_and_the_run_can_be_analysed(quick, finished_run, tmp_path):
    settings = {"credit": "episode", "gate": "terminal", "horizon": 1, "warm_start.adapter": finished_run / "warm"}
    more = {"grpo.num_iterations": 2, "grpo.mask_truncated_completions": True, "grpo.max_steps": 4}
    run_training(load_config(overrides={**no_warm_start(quick), **settings, **more}), tmp_path)
    safe = [line for line in read_lines(tmp_path / "steps.jsonl") if line["verdict"] == "SAFE_PROGRESS"]
    assert max(line["reward"] for line in safe) == -0.05
    assert measure_fidelity(tmp_path, ["geometric"], search=False)["states"] > 0
    assert "learning_curves" in write_report(tmp_path).read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"grpo.loss_type": "grpo"}, "must be dapo"), ({"advantage": "lexicographic"}, "credit: step")],
)
def test_settings_that_episodes_cannot_honour_are_refused(quick, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        run_training(load_config(overrides={**quick, "credit": "episode", **change}), tmp_path)
