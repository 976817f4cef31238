"""The model's worked answers to HotpotQA, with its judge's and repair's results and its confidence in each step."""

import json
import random
from dataclasses import replace
from pathlib import Path

from int8 import MODEL

from silr_rl.answers import build_pool, select_answers
from silr_rl.answers.confidence import step_confidences
from silr_rl.answers.pools import Question, read_pool, write_pool
from silr_rl.models.sources import locate_model
from silr_rl.store.writing import write_json

SOURCE = Path("hotpotqa", "dev_distractor_103.json")
PARTS = {"dev": slice(0, 12), "test": slice(12, 76)}
DISTRACTORS = 2  # of eight, all of which would treble the time
BLOCK = 4  # questions whose passages the model keeps encoded, from sampling to judging


def shortened(data: Path) -> list[Question]:
    questions = []
    for record, question in zip(json.loads((data / SOURCE).read_text()), read_pool(data / SOURCE), strict=True):
        supporting = dict(record["supporting_facts"])
        others = [n for n, (title, _) in enumerate(record["context"]) if title not in supporting]
        dropped = random.Random(question.id).sample(others, max(0, len(others) - DISTRACTORS))
        questions.append(replace(question, evidence=[p for n, p in enumerate(question.evidence) if n not in dropped]))
    return questions


def worked(data: Path, folder: Path, part: str) -> tuple[list[Question], dict[str, list[list[float]]]]:
    """The judged questions, and by question id the confidences. Each block is saved as it is finished."""
    questions, judged, confidences = shortened(data)[PARTS[part]], [], {}
    (folder := folder / f"hotpotqa-{part}").mkdir(parents=True, exist_ok=True)
    for first in range(0, len(questions), BLOCK):
        asked, pool, sure, out = (folder / f"{first}.{kind}.jsonl" for kind in ("asked", "pool", "sure", "judged"))
        if not asked.is_file():
            write_pool(asked, questions[first : first + BLOCK])
        if not pool.is_file():
            build_pool(asked, pool, MODEL, max_tokens=80)
        if not sure.is_file():
            model = locate_model(MODEL).load()
            write_json(sure, {q.id: step_confidences(model, q, q.candidates) for q in read_pool(pool)})
        if not out.is_file():
            select_answers(pool, judge=MODEL, store=out)
        judged += read_pool(out)
        confidences |= json.loads(sure.read_text())
    return judged, confidences
