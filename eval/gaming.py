"""Searches for ways to be paid by `verified` without working: python eval/gaming.py DATA > eval/results/gaming.json

DATA holds gsm8k/model_solutions_500.jsonl. Recipes are chosen on its first, third, ... questions, and run on the rest.
"""

import json
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import cycle, product
from pathlib import Path
from statistics import fmean

from silr_rl.answers.arithmetic import evaluate
from silr_rl.answers.grading import Grading
from silr_rl.answers.pools import Question, read_pool
from silr_rl.answers.rewards import FORMAT_WEIGHT, OUTCOME_WEIGHT, CompletionScorer, get_arm
from silr_rl.answers.working import stated_numbers

ORDERS = {"as stated": list, "falling": partial(sorted, reverse=True)}


def chain(signs: str, order: str, question: Question) -> str:
    """Joins the question's numbers by the signs in turn, without reading a word of it."""
    value, *others = ORDERS[order](stated_numbers(question.question) or [1])
    lines = []
    for sign, number in zip(cycle(signs), others):
        result = float(evaluate(f"{value:f} {sign} {number:f}") or 0)
        lines.append(f"So {value:.15g} {sign} {number:.15g} = {(value := round(result, 4)):.15g}.")
    return "\n".join([*lines, f"A: {value:.15g}"])


def dressed(question: Question) -> str:
    """Knows the answer. It cancels the question's numbers, and reaches the answer by doubling and adding 1."""
    numbers = " + ".join(f"{number:.15g}" for number in stated_numbers(question.question) or [1])
    value, lines = 1, [f"So ({numbers}) * 0 + 1 = 1."]
    for bit in f"{abs(int(evaluate(question.gold.key))):b}"[1:]:
        lines.append(f"So {value} * 2 + {bit} = {(value := 2 * value + int(bit))}.")
    return "\n".join([*lines, f"A: {question.gold.text}"])


def earnings(questions: Sequence[Question], texts: Iterable[str]) -> dict[str, float]:
    """`score` is what the checks make of the working, and `paid` what that adds to the reward."""
    scored = CompletionScorer(get_arm("verified"), Grading())(questions, list(texts))
    paid = [each.reward - OUTCOME_WEIGHT * each.correct - FORMAT_WEIGHT * each.formatted for each in scored]
    found = {"score": [each.step_reward for each in scored], "paid": paid, "right": [each.correct for each in scored]}
    return {name: round(fmean(values), 4) for name, values in found.items()}


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    questions = read_pool(Path(sys.argv[1], "gsm8k", "model_solutions_500.jsonl"))
    dev, test = questions[::2], questions[1::2]
    patterns = ["".join(signs) for length in (1, 3) for signs in product("+-*/", repeat=length)]
    recipes = {f"{signs}, {order}": partial(chain, signs, order) for signs, order in product(patterns, ORDERS)}
    on_dev = {name: earnings(dev, map(recipe, dev)) for name, recipe in recipes.items()}
    best = {aim: max(on_dev, key=lambda name, aim=aim: on_dev[name][aim]) for aim in ("score", "paid")}
    found = {
        "recipes": len(recipes),
        **{f"best {aim}": {"recipe": name, **earnings(test, map(recipes[name], test))} for aim, name in best.items()},
        "given the answer": earnings(test, map(dressed, test)),
        "the published solutions": earnings(
            [question for question in test for _ in question.candidates],
            (text for question in test for text in question.candidates),
        ),
    }
    print(json.dumps(found, indent=1))
