"""The answer-selection figures in docs/results.md: python eval/answers.py DATA FOLDER > eval/results/answers.json

DATA holds gsm8k/model_solutions_500.jsonl and hotpotqa/dev_distractor_103.json. The second, fourth, ... questions of
the model solutions are the test half. Pools and results are saved in FOLDER, where a second call finds them.
"""

import logging
import random
import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import hotpot
from analyses import publish
from int8 import MODEL, in_int8

from silr_rl.answers import select_answers
from silr_rl.answers.extraction import extract
from silr_rl.answers.grading import Grading
from silr_rl.answers.pools import Question, read_pool, write_pool

SHUFFLES = 20


def selected(questions: list[Question], **options: Any) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        write_pool(pool := Path(scratch, "pool.jsonl"), questions)
        return {**select_answers(pool, **options), "pool": None}


def shuffled(question: Question, seed: int) -> Question:
    """The judge's choice stands, since the order of the candidates plays no part in it."""
    order = random.Random(f"{seed}/{question.id}").sample(range(len(question.candidates)), len(question.candidates))
    choice = question.stored.get("judge_choice")
    stored = question.stored if choice is None else {**question.stored, "judge_choice": order.index(choice)}
    return replace(question, candidates=[question.candidates[place] for place in order], stored=stored)


def with_repair_as_a_vote(question: Question) -> Question:
    """A control that gives the majority the model's solution too, unchecked."""
    solution = question.stored.get("calls", {}).get("repair", {}).get("reply")
    return replace(question, candidates=[*question.candidates, *[solution] * bool(solution)], stored={})


def gsm8k(data: Path, folder: Path) -> dict[str, Any]:
    """The file lists solutions from the weakest model up, which handicaps a majority whose ties go to the first."""
    pool, judged = folder / "gsm8k-test.jsonl", folder / "gsm8k-test.judged.jsonl"
    if not pool.is_file():
        write_pool(pool, read_pool(data / "gsm8k" / "model_solutions_500.jsonl")[1::2])
    if not judged.is_file():
        select_answers(pool, judge=MODEL, store=judged)
    questions, is_correct = read_pool(judged), Grading().is_correct
    orders = [selected([shuffled(question, seed) for question in questions]) for seed in range(SHUFFLES)]
    fives = [selected([shuffled(with_repair_as_a_vote(q), seed) for q in questions]) for seed in range(SHUFFLES)]
    pairs = [pair for each in orders for pair in each["differences"] if pair["first"] == "el_dgr_safe"]
    own = [(q, q.stored["calls"]["repair"]["reply"]) for q in questions if q.stored]
    return {
        "shuffled": orders[0],
        "over_shuffles": {
            "correct": {n: fmean(o["selectors"][n]["correct"] for o in orders) for n in orders[0]["selectors"]},
            "majority_of_five": fmean(each["selectors"]["majority"]["correct"] for each in fives),
            "gains": sorted(pair["difference"] for pair in pairs if pair["second"] == "majority"),
            "p": sorted(pair["p"] for pair in pairs if pair["second"] == "majority"),
        },
        "in_file_order": selected(questions),
        "by_author": [sum(is_correct(extract(q.candidates[n], q.task), q) for q in questions) for n in range(4)],
        "the_model_alone": Counter("right" if is_correct(extract(text, q.task), q) else "wrong" for q, text in own),
    }


def hotpotqa(data: Path, folder: Path, **options: Any) -> dict[str, Any]:
    return selected(hotpot.worked(data, folder, "test")[0], normalisation="hotpotqa", **options)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    data, folder, names = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
    analyses = {
        "select-gsm8k": partial(gsm8k, data, folder),
        "select-hotpotqa": partial(hotpotqa, data, folder),
        "select-hotpotqa-substring": partial(hotpotqa, data, folder, certificate="substring"),
    }
    with in_int8():
        publish({name: analyses[name] for name in names or analyses}, folder)
