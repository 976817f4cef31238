"""The answer-selection figures in docs/results.md: python eval/answers.py DATA FOLDER > eval/results/answers.json

DATA holds gsm8k/model_solutions_500.jsonl, gsm8k/train_1000.jsonl and hotpotqa/dev_distractor_103.json. Pools and
results are saved in FOLDER, where a second call finds them.
"""

import json
import logging
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from analyses import publish

from silr_rl import evaluate
from silr_rl.answers import build_pool, select_answers

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def selection(pool: Path, judged: Path, **options: Any) -> dict[str, Any]:
    if not judged.is_file():
        select_answers(pool, judge=MODEL, store=judged, limit=120)
    calls = [json.loads(line).get("calls", {}).get("judge") for line in judged.read_text().splitlines()]
    replies = Counter(call["reply"] for call in calls if call)
    return {**select_answers(judged, **options), "pool": judged.name, "judge_replies": dict(replies.most_common())}


def hotpotqa(data: Path, folder: Path, **options: Any) -> dict[str, Any]:
    if not (pool := folder / "hotpotqa.jsonl").is_file():
        build_pool(data / "hotpotqa" / "dev_distractor_103.json", pool, MODEL, direct=True)
    return selection(pool, folder / "hotpotqa.judged.jsonl", normalisation="hotpotqa", **options)


def best_of() -> dict[str, Any]:
    options = [(1, "first"), *((n, prefer) for n in (4, 16) for prefer in ("first", "geometric"))]
    found = {f"{n} {prefer}": evaluate("random", "anm", best_of=n, prefer=prefer).summary for n, prefer in options}
    return {name: {key: summary[key] for key in ("recovered", "unsafe_steps")} for name, summary in found.items()}


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    data, folder, names = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
    solutions = data / "gsm8k" / "model_solutions_500.jsonl"
    analyses = {
        "select-gsm8k": partial(selection, solutions, folder / "gsm8k.judged.jsonl"),
        "select-hotpotqa": partial(hotpotqa, data, folder),
        "select-hotpotqa-substring": partial(hotpotqa, data, folder, certificate="substring"),
        "best-of": best_of,
    }
    publish({name: analyses[name] for name in names or analyses}, folder)
