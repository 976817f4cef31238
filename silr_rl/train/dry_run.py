"""Checking a configuration without weights, a GPU or a run folder."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from silr_rl.records import FORMAT
from silr_rl.train.config import TrainConfig, load_config
from silr_rl.train.run import load_reward, load_suites


def dry_run(config: TrainConfig | str | Path | None = None) -> dict[str, Any]:
    """What `silr train --dry-run --json` prints. Only the model's tokenizer and configuration are fetched."""
    config = config if isinstance(config, TrainConfig) else load_config(config)
    training, held_out = load_suites(config)
    load_reward(config, training)

    from silr_rl.train.arguments import make_grpo_config, make_lora_config  # slow imports wait for the quick checks
    from silr_rl.train.assembly import load_trainable, make_chat

    with TemporaryDirectory() as nowhere:
        args = make_grpo_config(config, Path(nowhere))
    model, tokenizer = load_trainable(config, args, make_lora_config(config), weights=False)
    chat, starts = make_chat(config, args, model, tokenizer, training), training.starts()
    prompts = [chat.messages(training.domain, start) for start in starts]
    trainable, total = model.get_nb_trainable_parameters()
    return {
        "format": FORMAT,
        "config": config.record(),
        "train_suite": training.name,
        "train_scenarios": len(starts),
        "eval_suite": held_out.name,
        "eval_scenarios": len(held_out.starts(config.eval.limit)),
        "parameters": {"trainable": trainable, "total": total},
        "processes": args.world_size,
        "groups_per_batch": args.generation_batch_size // args.num_generations,
        "prompt": chat.style,
        "longest_start_prompt": max(map(len, chat.encode(prompts))),
        "max_tokens": chat.max_tokens,
        "first_prompt": chat.render(prompts[0]),
    }
