"""A GRPO step of our trainer, against the stock one with the same model, adapter, rows, settings and callback."""

import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.measuring import apart, median_seconds, peak_gib
from silr_rl import build_dataset, load_config, load_suite, reward_func
from silr_rl.env.rules import Env
from silr_rl.store.runs import RunFolder

# The stock trainer gets the best of these numbers of micro-batches.
STOCK_PARTS = (1, 4)
STOCK_STEPS = 2


@dataclass(frozen=True)
class Work:
    """`run` supplies the settings and the warm start. Prompts are lengthened to `prompt_tokens`, if that is given."""

    run: Path
    steps: int
    states: int | None = None
    group: int | None = None
    prompt_tokens: int | None = None


def step_row(work: Work) -> dict[str, Any]:
    """Our mean step after the first, against the stock trainer's fastest on the same first rows."""
    ours = apart(_train, work, False, 1)
    stock = {parts: apart(_train, work, True, parts) for parts in STOCK_PARTS}
    seconds, baseline = fmean(ours["step_seconds"][1:]), min(min(side["step_seconds"]) for side in stock.values())
    rate = apart(matrix_rate, ours["dtype"])
    return {
        "baseline_seconds": baseline,
        "seconds": seconds,
        "ratio": baseline / seconds,
        "baseline_peak_gib": min(side["peak_gib"] for side in stock.values()),
        "peak_gib": ours["peak_gib"],
        "matrix_gflops": rate / 1e9,
        "share_of_matrix_rate": ours["flops_per_step"] / seconds / rate,
        "ours": ours,
        "stock_by_micro_batches": stock,
    }


def _train(work: Work, stock: bool, parts: int) -> dict[str, Any]:
    return timed_steps(_trainer(work, stock, parts))


def timed_steps(trainer: Any) -> dict[str, Any]:
    from transformers import TrainerCallback

    ends, counter = [], _count_flops(trainer.model)

    class Clock(TrainerCallback):
        def on_train_begin(self, *_: Any, **__: Any) -> None:
            ends.append((time.perf_counter(), counter[0]))

        on_step_end = on_train_begin

    trainer.add_callback(Clock())
    trainer.train()
    times, flops = zip(*ends, strict=True)
    return {
        "step_seconds": [end - start for start, end in pairwise(times)],
        "flops_per_step": (flops[-1] - flops[1]) / (len(flops) - 2),
        "peak_gib": peak_gib(),
        "dtype": str(trainer.model.dtype).removeprefix("torch."),
    }


def _trainer(work: Work, stock: bool, parts: int) -> Any:
    from trl import GRPOTrainer

    from silr_rl.models.local import LocalModel
    from silr_rl.policies.chat import Chat
    from silr_rl.train.assembly import Training
    from silr_rl.train.trainer import SharedPromptTrainer, load_adapter

    grpo = load_config(RunFolder(work.run).config).learner.grpo
    group = work.group or grpo["num_generations"]
    batch = work.states * group if work.states else grpo["per_device_train_batch_size"]
    changes = {
        "max_steps": STOCK_STEPS if stock else work.steps,
        "num_generations": group,
        "per_device_train_batch_size": batch // parts,
        "gradient_accumulation_steps": parts,
        "save_strategy": "no",
    }
    training: Any = Training(load_config(RunFolder(work.run).config, {"grpo": changes}))
    config, args = training.config.record(), training.arguments(work.run.with_name("scratch"))
    model, tokenizer = training.learner.load_trainable(args)
    load_adapter(model, RunFolder(work.run).warm)
    dataset = build_dataset(config["suite"])
    if work.prompt_tokens:
        dataset = _lengthened(dataset, tokenizer, work.prompt_tokens)
    terms = {key: config[key] for key in ("stall_guard", "step_cost", "recovery_bonus")}
    shared = (model, reward_func(config["reward"], **terms), args, dataset)
    if stock:
        return GRPOTrainer(*shared, processing_class=tokenizer)
    suite = load_suite(config["suite"])
    chat = Chat(LocalModel(model, tokenizer), Env(), config["prompt"], args.max_completion_length)
    drafts = chat.drafts([suite.start()])
    return SharedPromptTrainer(*shared, processing_class=tokenizer, drafts=drafts)


def _lengthened(dataset: Any, tokenizer: Any, tokens: int) -> Any:
    """Other states' texts go before each row's own, so that rows have no more in common than before."""
    texts = [prompt[-1]["content"] for prompt in dataset["prompt"]] * 2

    def lengthen(row: dict[str, Any], index: int) -> dict[str, Any]:
        system, user = row["prompt"]
        own = tokenizer.apply_chat_template([system, user], add_generation_prompt=True, return_dict=True)["input_ids"]
        filler = tokenizer.encode("\n".join(texts[index + 1 : index + 1 + tokens // 40]))[: tokens - len(own) - 1]
        return {"prompt": [system, {**user, "content": f"{tokenizer.decode(filler)}\n{user['content']}"}]}

    return dataset.map(lengthen, with_indices=True)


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
