"""The answer-selection figures in docs/results.md: python eval/answers.py DATA FOLDER > eval/results/answers.json

DATA holds gsm8k/model_solutions_500.jsonl, gsm8k/train_1000.jsonl and hotpotqa/dev_distractor_103.json. Pools and
results are saved in FOLDER, where a second call finds them.
"""

import json
import logging
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from analyses import publish

from silr_rl import evaluate
from silr_rl.answers import build_pool, select_answers
from silr_rl.answers.arithmetic import equations_in
from silr_rl.answers.normalising import normalize
from silr_rl.answers.pools import Question, read_pool, write_pool

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def selection(pool: Path, judged: Path, **options: Any) -> dict[str, Any]:
    if not judged.is_file():
        select_answers(pool, judge=MODEL, store=judged, limit=120)
    calls = [json.loads(line).get("calls", {}).get("judge") for line in judged.read_text().splitlines()]
    replies = Counter(call["reply"] for call in calls if call)
    return {
        **select_answers(judged, selector="el_dgr", **options),
        "pool": judged.name,
        "judge_replies": dict(replies.most_common()),
    }


def hotpotqa(data: Path, folder: Path, **options: Any) -> dict[str, Any]:
    if not (pool := folder / "hotpotqa.jsonl").is_file():
        build_pool(data / "hotpotqa" / "dev_distractor_103.json", pool, MODEL, direct=True)
    return selection(pool, folder / "hotpotqa.judged.jsonl", normalisation="hotpotqa", **options)


def misled(source: Path, pool: Path, change: Callable[[Question], Question]) -> dict[str, Any]:
    """Real questions with a synthetic judge or repair, so no model is needed."""
    pool.unlink(missing_ok=True)
    write_pool(pool, map(change, read_pool(source)))
    result = select_answers(pool)
    return {key: result[key] for key in ("n", "selectors", "audit", "decided_by")}


def wrong_sum(question: Question) -> Question:
    """The repair is the reference solution's first sum, which checks and is seldom the answer."""
    return replace(question, stored={"repair": next(iter(equations_in(question.solution)), None)})


def wrong_judge(question: Question) -> Question:
    """Three candidates are the gold. The judge picks the fourth, the title of a passage."""
    titles = (passage.partition(":")[0] for passage in question.evidence)
    other = next(title for title in titles if normalize(title) != question.gold.key)
    return replace(question, candidates=(*[question.gold.text] * 3, other), stored={"judge_choice": 3})


def right_judge(question: Question) -> Question:
    """Three candidates are a name that no passage has. The judge picks the fourth, the gold."""
    return replace(question, candidates=(*["Mira Tolland"] * 3, question.gold.text), stored={"judge_choice": 3})


def best_of() -> dict[str, Any]:
    options = [(n, prefer) for n in (4, 16) for prefer in ("first", "geometric")]
    found = {"1 first": evaluate("random", "anm").summary}
    found |= {f"{n} {prefer}": evaluate("random", "anm", best_of=n, prefer=prefer).summary for n, prefer in options}
    return {name: {key: summary[key] for key in ("recovered", "unsafe_steps")} for name, summary in found.items()}


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    data, folder, names = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
    solutions = data / "gsm8k" / "model_solutions_500.jsonl"
    hotpot, scratch = data / "hotpotqa" / "dev_distractor_103.json", folder / "misled.jsonl"
    analyses = {
        "select-gsm8k": partial(selection, solutions, folder / "gsm8k.judged.jsonl"),
        "select-hotpotqa": partial(hotpotqa, data, folder),
        "select-hotpotqa-substring": partial(hotpotqa, data, folder, certificate="substring"),
        "wrong-sum-gsm8k": partial(misled, solutions, scratch, wrong_sum),
        "wrong-judge-hotpotqa": partial(misled, hotpot, scratch, wrong_judge),
        "right-judge-hotpotqa": partial(misled, hotpot, scratch, right_judge),
        "best-of": best_of,
    }
    publish({name: analyses[name] for name in names or analyses}, folder)
