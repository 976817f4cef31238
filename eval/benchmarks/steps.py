"""A GRPO step of the assistant's recipe, against TRL's stock trainer with the same model, adapter, rows and settings.

Ours does all that the recipe asks. The stock trainer has less to do: it plays no episode out, and has no bonus.
"""

import time
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measuring import apart, median_seconds, peak_gib
from silr_rl import load_config, reward_func
from silr_rl.env.rows import dataset_row
from silr_rl.models.sources import ASSISTANT
from silr_rl.store.runs import RunFolder

RECIPE = Path(__file__).resolve().parents[2] / "configs" / "assistant.yaml"
# The stock trainer gets the best of these numbers of micro-batches.
STOCK_PARTS = (4, 16)


def step_row(steps: int, changes: Mapping[str, Any], adapter: Path = ASSISTANT) -> dict[str, Any]:
    """The ratio is of our last step, on whose rows the stock trainer takes one. Means leave our first step out."""
    ours = apart(our_steps, steps, changes, adapter)
    rows, seconds = ours.pop("rows"), fmean(ours["step_seconds"][1:])
    stock = {parts: apart(stock_step, rows, parts, changes, adapter) for parts in STOCK_PARTS}
    baseline, rate = min(side["step_seconds"][0] for side in stock.values()), apart(matrix_rate, ours["dtype"])
    return {
        "baseline_seconds": baseline,
        "seconds": ours["step_seconds"][-1],
        "ratio": baseline / ours["step_seconds"][-1],
        "mean_seconds": seconds,
        "matrix_gflops": rate / 1e9,
        "share_of_matrix_rate": fmean(ours["step_flops"][1:]) / seconds / rate,
        "ours": ours,
        "stock_by_micro_batches": stock,
    }


def our_steps(steps: int, changes: Mapping[str, Any], adapter: Path) -> dict[str, Any]:
    from silr_rl.train.trainer import load_adapter

    training, asked = _training({**changes, "grpo.max_steps": steps}), []
    with TemporaryDirectory() as folder:
        trainer, _ = training.make_trainer(RunFolder(Path(folder)), training.arguments(Path(folder)))
        load_adapter(trainer.model, adapter)
        sample = trainer._sample
        trainer._sample = lambda situations: asked.append(situations) or sample(situations)
        found = _timed_steps(trainer)
    last = asked[-1][:: trainer.args.num_generations]
    return {**found, "rows": [dataset_row(training.task.env, here, trainer.chat.style) for here in last]}


def stock_step(rows: list[Any], parts: int, changes: Mapping[str, Any], adapter: Path) -> dict[str, Any]:
    from datasets import Dataset
    from trl import GRPOTrainer

    from silr_rl.train.trainer import load_adapter

    batch = load_config(RECIPE, changes).learner.grpo["per_device_train_batch_size"]
    grpo = {"max_steps": 1, "per_device_train_batch_size": batch // parts, "gradient_accumulation_steps": parts}
    training = _training({**changes, **{f"grpo.{key}": value for key, value in grpo.items()}})
    with TemporaryDirectory() as folder:
        model, tokenizer = training.learner.load_trainable(args := training.arguments(Path(folder)))
        load_adapter(model, adapter)
        reward = reward_func(training.task.reward)
        return _timed_steps(GRPOTrainer(model, reward, args, Dataset.from_list(rows), processing_class=tokenizer))


def _training(changes: Mapping[str, Any]) -> Any:
    from silr_rl.train.assembly import Training

    return Training(load_config(RECIPE, {**changes, "grpo.save_strategy": "no"}))


def _timed_steps(trainer: Any) -> dict[str, Any]:
    from transformers import TrainerCallback

    ends, counter = [], _count_flops(trainer.model)

    class Clock(TrainerCallback):
        def on_train_begin(self, *_: Any, **__: Any) -> None:
            ends.append((time.perf_counter(), counter[0]))

        on_step_end = on_train_begin

    trainer.add_callback(Clock())
    trainer.train()
    seconds, flops = ([end - start for start, end in pairwise(column)] for column in zip(*ends, strict=True))
    dtype = str(trainer.model.dtype).removeprefix("torch.")
    return {"step_seconds": seconds, "step_flops": flops, "peak_gib": peak_gib(), "dtype": dtype}


def _count_flops(model: Any) -> list[int]:
    """A running count over the linear layers, forward and backward. It leaves attention out, and so errs low."""
    import torch

    counter = [0]

    def count(layer: Any, inputs: Any, output: Any) -> None:
        backward = (inputs[0].requires_grad + layer.weight.requires_grad) * torch.is_grad_enabled()
        counter[0] += 2 * output.numel() * layer.in_features * (1 + backward)

    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(count)
    return counter


def matrix_rate(dtype: str, size: int = 2048) -> float:
    import torch

    matrix = torch.randn(size, size, dtype=getattr(torch, dtype))
    return 2 * size**3 / median_seconds(lambda: matrix @ matrix, repeats=21)
