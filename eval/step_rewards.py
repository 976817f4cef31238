"""Step rewards on arithmetic: python eval/step_rewards.py DATA FOLDER > eval/results/step_rewards.json

DATA holds gsm8k/model_solutions_500.jsonl and gsm8k/train_1000.jsonl. The first, third, ...
questions of the model solutions are the dev half.
"""

import logging
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from analyses import publish
from scipy.stats import ttest_rel

from silr_rl.answers import score_steps
from silr_rl.answers.channels import NLI_MODEL
from silr_rl.answers.diagnostics import auc
from silr_rl.answers.extraction import extract
from silr_rl.answers.grading import Votes
from silr_rl.answers.nli import Nli
from silr_rl.answers.pools import read_pool
from silr_rl.answers.wording import counterfactual, split_steps

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
AHEAD = {"right_ahead": 1, "tied": 0, "wrong_ahead": -1}


def channels(pool: Path, **options: Any) -> dict[str, Any]:
    result = score_steps(pool, reward="ra_msd", **options)
    kept = {key: result[key] for key in ("n", "steps", "gated", "unsupported_rate", "separation")}
    return {**kept, "solutions": len(result["candidates"]), "correct": sum(c["correct"] for c in result["candidates"])}


def logic_on_true_sums(pool: Path, limit: int) -> dict[str, Any]:
    """The NLI model's labels for the reference solutions' steps that hold a sum, and for each with a number changed."""
    steps = []
    for question in read_pool(pool, limit):
        texts = [step.text for step in split_steps(question.solution)]
        steps += [(" ".join([question.question, *texts[:n]]), text) for n, text in enumerate(texts) if "=" in text]
    sides = {"true": steps, "altered": [(context, counterfactual(text)) for context, text in steps]}
    infer, names = Nli(NLI_MODEL), {1: "entailed", 0: "neutral", -1: "contradicted"}
    return {side: Counter(names[found.label] for found in infer(pairs)) for side, pairs in sides.items()}


def verified(pool: Path) -> dict[str, Any]:
    questions, result = read_pool(pool), score_steps(pool, reward="verified")
    rewards, correct, steps = (
        np.array([read(each) for each in result["candidates"]]).reshape(len(questions), -1)
        for read in (lambda c: c["step_reward"], lambda c: c["correct"], lambda c: len(c["steps"]))
    )
    answers = [[extract(text, question.task) for text in question.candidates] for question in questions]
    votes = np.array([[Votes(own)[answer] if answer else 0 for answer in own] for own in answers])
    draws = np.random.default_rng(0).integers(len(questions), size=(2000, len(questions)))  # whole questions
    areas = np.array([[auc(score[rows], correct[rows]) for score in (rewards, -steps)] for rows in draws])
    chosen = {"majority": votes, "reward": rewards, "majority, then reward": votes + rewards / 2}
    hits = {name: chance_of_a_hit(scores, correct) for name, scores in chosen.items()}
    tests = {name: ttest_rel(hit, hits["majority"]) for name, hit in hits.items() if name != "majority"}
    pairs = zip(rewards.round(9), correct, strict=True)
    gaps = np.concatenate([np.subtract.outer(own[right], own[~right]).ravel() for own, right in pairs])
    return {
        "separation": result["separation"],
        "pairs_of_one_question": {name: int((np.sign(gaps) == sign).sum()) for name, sign in AHEAD.items()},
        "auc_ci95": np.quantile(areas[:, 0], [0.025, 0.975]).tolist(),
        "fewer_steps_ci95": np.quantile(areas[:, 1], [0.025, 0.975]).tolist(),
        "accuracy": {"random": correct.mean(), **{name: hit.mean() for name, hit in hits.items()}},
        "less_majority": {name: {"ci95": [*t.confidence_interval()], "p": t.pvalue} for name, t in tests.items()},
    }


def chance_of_a_hit(scores: Any, correct: Any) -> Any:
    """Ties are drawn at random, since the file lists each question's solutions from the weakest model up."""
    best = scores >= scores.max(axis=1, keepdims=True) - 1e-9
    return (best & correct).sum(axis=1) / best.sum(axis=1)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    data, folder, names = Path(sys.argv[1], "gsm8k"), Path(sys.argv[2]), sys.argv[3:]
    folder.mkdir(parents=True, exist_ok=True)
    lines, dev, test = (
        (data / "model_solutions_500.jsonl").read_text().splitlines(),
        folder / "dev.jsonl",
        folder / "test.jsonl",
    )
    dev.write_text("\n".join(lines[::2]))
    test.write_text("\n".join(lines[1::2]))
    analyses = {
        "verified-dev": partial(verified, dev),
        "verified-test": partial(verified, test),
        "true-sums-dev": partial(logic_on_true_sums, dev, 40),
        "ra_msd-dev": partial(channels, dev, corpus=data / "train_1000.jsonl", policy=MODEL, limit=16),
    }
    publish({name: analyses[name] for name in names or analyses}, folder)
