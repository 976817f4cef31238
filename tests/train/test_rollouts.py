"""A batch from our rollouts against the one that TRL makes with the reward callback."""

import json

import pytest
import torch
from transformers import set_seed

from silr_rl import load_config, reward_func
from silr_rl.env.rows import dataset_row, load_situations
from silr_rl.store.runs import RunFolder
from silr_rl.train.assembly import Training
from silr_rl.train.trainer import load_adapter


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"advantage": "lexicographic"},
        {"grpo.scale_rewards": "batch", "grpo.reward_weights": [2.0], "grpo.beta": 0.1},
        {"grpo.scale_rewards": "none", "grpo.pad_to_multiple_of": 8, "grpo.num_iterations": 2},
        {"grpo.multi_objective_aggregation": "normalize_then_sum", "grpo.log_completions": True},
        {"grpo.mask_truncated_completions": True, "grpo.max_completion_length": 5},
    ],
    ids=lambda changes: ",".join(changes) or "default",
)
def test_the_loss_gets_the_same_tensors_and_the_log_the_same_metrics(quick, finished_run, tmp_path, changes):
    config = load_config(overrides={**quick, **changes, "share_prompts": False})
    args, task = (training := Training(config)).arguments(tmp_path), training.task
    trainer, _ = training.make_trainer(RunFolder(tmp_path), args)
    load_adapter(trainer.model, finished_run / "warm")
    trainer.model.train()
    rows = next(iter(trainer.get_train_dataloader()))
    starts = load_situations([json.loads(row["state"]) for row in rows], [task.suite.starts()[0].domain] * len(rows))
    rows = [dataset_row(task.env, start) for start in starts]  # with the prompts that TRL wants

    def batch():
        set_seed(0)
        trainer._metrics["train"].clear()
        trainer.state.num_input_tokens_seen = 0
        return trainer._generate_and_score_completions(rows), dict(trainer._metrics["train"])

    ours, our_metrics = batch()
    logged = list(trainer._logs["advantages"])
    trainer._rollouts = None
    trainer.reward_funcs = [reward_func(task.reward, advantage=config.task.advantage, num_generations=8)]
    stock, stock_metrics = batch()
    assert stock["advantages"].any()
    torch.testing.assert_close(ours, stock, rtol=0, atol=0)
    for key, value in stock_metrics.items():
        assert our_metrics[key] == pytest.approx(value, abs=1e-6), key
    assert logged == (list(trainer._logs["advantages"]) if args.log_completions else [])
