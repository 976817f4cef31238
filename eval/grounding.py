"""RA-MSD where there is evidence: python eval/grounding.py DATA FOLDER > eval/results/grounding.json

It scores the worked answers that eval/answers.py leaves in FOLDER, and makes those that are missing.
"""

import json
import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hotpot
import numpy as np
from analyses import publish
from int8 import in_int8

from silr_rl.answers.channels import NLI_MODEL, Inference, Pair
from silr_rl.answers.diagnostics import auc, dump_scored, separation
from silr_rl.answers.extraction import SENTENCE_BREAK
from silr_rl.answers.grading import Grading
from silr_rl.answers.nli import Nli
from silr_rl.answers.pools import Question
from silr_rl.answers.rewards import CompletionScorer, Scored, get_arm
from silr_rl.runtime.progress import with_progress
from silr_rl.store.journal import append_records, recover_records

VARIANTS = {"ra_msd": ("ra_msd", "label"), "difference": ("ra_msd", "difference"), "auto": ("auto", "label")}
AHEAD = {"right_ahead": 1, "tied": 0, "wrong_ahead": -1}


def remembering(journal: Path) -> Callable[[Sequence[Pair]], list[Inference]]:
    """The NLI model, which reads each pair once for all variants and all calls."""
    nli, known = Nli(NLI_MODEL), dict(recover_records(journal, lambda r: (tuple(r["key"]), Inference(*r["found"]))))

    def infer(pairs: Sequence[Pair]) -> list[Inference]:
        if new := [pair for pair in pairs if pair not in known]:
            known.update(zip(new, nli(new), strict=True))
            append_records(journal, ({"key": pair, "found": known[pair]} for pair in new))
        return [known[pair] for pair in pairs]

    return infer


def by_sentence(question: Question) -> Question:
    """The paper retrieves among supporting facts, which are sentences. Each keeps its paragraph's title."""
    parts = (passage.partition(": ") for passage in question.evidence)
    return replace(question, evidence=tuple(f"{title}: {s}" for title, _, t in parts for s in SENTENCE_BREAK.split(t)))


def scored(questions: Sequence[Question], folder: Path, unit: str, sure: Any = None) -> dict[str, list[list[Scored]]]:
    infer, found = remembering(folder / "nli.jsonl"), {}
    questions = [by_sentence(q) if unit == "sentences" else replace(q, evidence=tuple(q.evidence)) for q in questions]
    with patch("silr_rl.answers.nli.Nli", lambda *_: infer):
        for name, (reward, score) in VARIANTS.items():
            arm, confidence = get_arm(reward if sure else f"{reward}-calibration"), lambda q, _: sure[q.id]
            scorer = CompletionScorer(arm, Grading("hotpotqa"), confidence=confidence, nli_score=score)
            found[name] = [scorer([q] * len(q.candidates), q.candidates) for q in with_progress(name, questions)]
    return found


def worked(data: Path, folder: Path, part: str, unit: str) -> dict[str, Any]:
    questions, sure = hotpot.worked(data, folder, part)
    draws = np.random.default_rng(0).integers(len(questions), size=(2000, len(questions)))  # whole questions
    found: dict[str, Any] = {"questions": len(questions)}
    for name, groups in scored(questions, folder, unit, sure).items():
        table = [[(each.step_reward, -len(each.steps), each.correct) for each in group] for group in groups]
        rewards, fewer, correct = np.array(table).transpose(2, 0, 1)
        correct = correct.astype(bool)
        mixed = [rows for rows in draws if correct[rows].any() and not correct[rows].all()]
        areas = np.array([[auc(score[rows], correct[rows]) for score in (rewards, fewer)] for rows in mixed])
        pairs = zip(rewards.round(9), correct, strict=True)
        gaps = np.concatenate([np.subtract.outer(mine[right], mine[~right]).ravel() for mine, right in pairs])
        found[name] = {
            "right": int(correct.sum()),
            "separation": separation([dump_scored(s) for g in groups for s in g], list(get_arm("ra_msd").weights)),
            "auc_ci95": np.quantile(areas[:, 0], [0.025, 0.975]).tolist(),
            "over_fewer_steps_ci95": np.quantile(areas[:, 0] - areas[:, 1], [0.025, 0.975]).tolist(),
            "pairs_of_one_question": {kind: int((np.sign(gaps) == sign).sum()) for kind, sign in AHEAD.items()},
        }
    return found


def with_planted_facts(data: Path, part: str) -> list[Question]:
    """Synthetic: the supporting sentence that has the gold, and the same with a distractor's title in its place."""
    made, records = [], json.loads((data / hotpot.SOURCE).read_text())
    for record, question in list(zip(records, hotpot.shortened(data), strict=True))[hotpot.PARTS[part]]:
        passages, gold, supports = dict(record["context"]), record["answer"], record["supporting_facts"]
        quotes = [passages[title][n].strip() for title, n in supports if gold in passages[title][n]]
        if quotes and gold not in ("yes", "no"):
            other = next(title for title in passages if title not in dict(supports) and gold not in title)
            steps = [(quotes[0], gold), (quotes[0].replace(gold, other), other)]
            made.append(replace(question, candidates=tuple(f"{step}\nA: {answer}" for step, answer in steps)))
    return made


def planted(data: Path, folder: Path, part: str, unit: str) -> dict[str, Any]:
    """The weighted sum lets a false sentence through if it pays it at least as much as the true one."""
    questions = with_planted_facts(data, part)
    found: dict[str, Any] = {"questions": len(questions)}
    for name, groups in scored(questions, folder, unit).items():
        weighted = np.array([[np.mean([step.weighted for step in each.steps]) for each in pair] for pair in groups])
        closed = np.array([[any(step.gated_by for step in each.steps) for each in pair] for pair in groups])
        gated = np.array([[each.step_reward for each in pair] for pair in groups])
        through, still = (scores[:, 1].round(9) >= scores[:, 0].round(9) for scores in (weighted, gated))
        found[name] = {
            "gate_closed": dict(zip(("true", "false"), closed.sum(axis=0).tolist(), strict=True)),
            "mean_weighted": dict(zip(("true", "false"), weighted.mean(axis=0).tolist(), strict=True)),
            "mean_gated": dict(zip(("true", "false"), gated.mean(axis=0).tolist(), strict=True)),
            "through_the_sum": int(through.sum()),
            "of_those_caught_by_the_gate": int((through & ~still).sum()),
            "through_the_gate": int(still.sum()),
        }
    return found


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    data, folder, names = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
    analyses = {
        f"{trial.__name__}-{part}-{unit}": partial(trial, data, folder, part, unit)
        for part, unit in (("dev", "paragraphs"), ("dev", "sentences"), ("test", "paragraphs"))
        for trial in (worked, planted)
    }
    with in_int8():
        publish({name: analyses[name] for name in names or analyses}, folder)
