"""The command line, with each process's samples and final weights written down:  spy.py FOLDER train ..."""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from silr_rl import main
from silr_rl.train.trainer import SharedPromptTrainer


@contextmanager
def watching():
    seen = {"samples": [], "advantages": []}
    generate, score, train = (
        getattr(SharedPromptTrainer, name)
        for name in ("_generate_single_turn", "_generate_and_score_completions", "train")
    )

    def generating(trainer, prompts, *rest):
        result = generate(trainer, prompts, *rest)
        seen["samples"] += zip(prompts, result[0], strict=True)
        return result

    def scoring(trainer, rows):
        batch = score(trainer, rows)
        seen["advantages"].append(batch["advantages"].tolist())
        return batch

    def training(trainer, **options):
        train(trainer, **options)
        seen["weights"] = [w.double().sum().item() for w in trainer.model.parameters() if w.requires_grad]
        seen["world_size"] = trainer.accelerator.num_processes

    methods = {"_generate_single_turn": generating, "_generate_and_score_completions": scoring, "train": training}
    with patch.multiple(SharedPromptTrainer, **methods):
        yield seen


def by_prompt(*records):
    sampled = {}
    for prompt, completion in (sample for record in records for sample in record["samples"]):
        sampled.setdefault(tuple(prompt), []).append(completion)
    return sampled


if __name__ == "__main__":
    with watching() as seen:
        try:
            main(sys.argv[2:])
        finally:
            Path(sys.argv[1], f"rank{os.environ['RANK']}.json").write_text(json.dumps(seen))
