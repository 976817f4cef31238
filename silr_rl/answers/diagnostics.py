"""A step reward on a pool's candidates: each step's trace, and what the paper's equations 1 and 5 say of them all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from silr_rl.answers.channels import NLI_MODEL, NLI_SCORES, StepTrace, retrieves
from silr_rl.answers.grading import Grading
from silr_rl.answers.idle import idle_in_grading, idle_in_reward, refuse_changed
from silr_rl.answers.pools import read_candidates
from silr_rl.answers.retrieval import read_corpus
from silr_rl.answers.rewards import AUTO, STEP_REWARDS, CompletionScorer, Scored, arm_for
from silr_rl.errors import InputError, one_of
from silr_rl.models.sources import is_endpoint, locate_model
from silr_rl.runtime.progress import with_progress
from silr_rl.store.records import FORMAT


def score_steps(
    pool: str | Path,
    *,
    reward: str = AUTO,
    drop: str | Iterable[str] = (),
    corpus: str | Path | None = None,
    policy: str | Path | None = None,
    nli: str | None = None,
    nli_score: str = "label",
    eta: float = -0.8,
    delta: float = 0.85,
    limit: int | None = None,
    normalisation: str = "default",
    tolerance: float = 0.0,
) -> dict[str, Any]:
    """What `silr answers score --json` prints.

    Args:
        reward: `verified`, which checks sums and reads no model, or the paper's `ra_msd`. `auto` is the first on
            arithmetic, and on retrieval the second for steps that draw on the evidence.
        drop: channels to leave out.
        corpus: passages or worked solutions, for questions that have no evidence.
        policy: a local model, whose confidence in each step the calibration channel reads. Without one it is dropped.
        nli: another NLI model.
        nli_score: `label`, or the `difference` of probabilities.
        eta: a step is unsupported if its best NLI score is at most this.
        delta: an unsupported step is conflated by a score that gives it this or more all the same.
        normalisation, tolerance: as for `select_answers`.
    """
    grading = Grading(normalisation, tolerance)
    if not (-1 <= eta < 0 < delta <= 1):
        raise InputError("eta must be from -1 to below 0, and delta above 0 and at most 1")
    if is_endpoint(policy):
        raise InputError("confidence needs token probabilities, so the policy must be a local model")
    nli_score, questions = one_of("nli score", nli_score, NLI_SCORES), read_candidates(pool, limit)
    reward = one_of("step reward", reward.replace("-", "_"), STEP_REWARDS)
    arm, notes = arm_for("-".join([reward, *([drop] if isinstance(drop, str) else drop)]), questions), []
    if "calibration" in arm.readings and not policy:
        arm = arm_for(f"{arm.name}-calibration", questions)
        notes.append("Calibration is dropped: name the model whose confidence it reads with --policy.")
    given = {"corpus": corpus, "policy": policy, "nli": nli, "nli_score": nli_score, "eta": eta, "delta": delta}
    idle = [*idle_in_reward(arm, questions), *idle_in_grading(grading, questions)]
    refuse_changed(idle, score_steps, **given, **asdict(grading))
    bare = sum(not (question.evidence or arm.verifies(question)) for question in questions)
    if bare and retrieves(arm.readings) and not corpus:
        notes.append(f"{bare:,} of the questions have no evidence, so nothing can support their steps; give --corpus.")
    passages, confidence, weights = read_corpus(corpus) if corpus else (), None, arm.weights
    if policy:
        from silr_rl.answers.confidence import step_confidences  # torch is imported only where a model is needed

        confidence = partial(step_confidences, locate_model(str(policy)).load())
    scorer = CompletionScorer(arm, grading, passages, confidence, nli, nli_score)
    candidates, steps = [], list[StepTrace]()
    for question in with_progress("scoring steps, question", questions):
        for number, scored in enumerate(scorer([question] * len(question.candidates), question.candidates)):
            correct = scored.correct if question.gold else None
            candidates.append({"id": question.id, "candidate": number, **dump_scored(scored), "correct": correct})
            steps += scored.steps
    return {
        "format": FORMAT,
        "kind": "steps",
        "pool": str(pool),
        "reward": arm.name,
        "nli": (nli or NLI_MODEL) if arm.readings else None,
        "nli_score": nli_score,
        "weights": weights,
        "notes": notes,
        "n": len(questions),
        "steps": len(steps),
        "means": {name: _mean(s.channels[name] for s in steps if name in s.channels) for name in weights},
        "gated": _mean(bool(step.gated_by) for step in steps),
        **conflation(steps, eta, delta),
        "separation": separation(candidates, list(weights)),
        "variance": variance_parts([s for s in steps if s.channels.keys() == arm.readings.keys()], arm.readings),
        "candidates": candidates,
    }


def dump_scored(scored: Scored) -> dict[str, Any]:
    return {**asdict(scored), "answer": scored.answer and scored.answer.text}


def separation(candidates: Sequence[Mapping[str, Any]], channels: Sequence[str]) -> dict[str, Any] | None:
    """How well each score tells correct candidates from wrong ones. Having few steps is the control."""
    graded = [each for each in candidates if each["correct"] is not None]
    correct = np.array([each["correct"] for each in graded], dtype=bool)
    if correct.all() or not correct.any():
        return None
    scores = {
        **{n: [_mean(s["channels"].get(n, 0) for s in each["steps"]) or 0.0 for each in graded] for n in channels},
        "gate_open": [_mean(not step["gated_by"] for step in each["steps"]) or 0.0 for each in graded],
        "step_reward": [each["step_reward"] for each in graded],
        "fewer_steps": [-len(each["steps"]) for each in graded],
    }
    return {
        name: {"correct": fmean(values[correct]), "wrong": fmean(values[~correct]), "auc": auc(values, correct)}
        for name, values in zip(scores, np.array(list(scores.values()), dtype=float), strict=True)
    }


def auc(scores: Any, correct: Any) -> float:
    """The area under the ROC curve: how often a correct candidate outscores a wrong one, a tie counting half."""
    from scipy.stats import mannwhitneyu  # slow to import

    right, wrong = scores[correct].round(9), scores[~correct].round(9)
    return float(mannwhitneyu(right, wrong, method="asymptotic").statistic / (len(right) * len(wrong)))


def conflation(steps: Sequence[StepTrace], eta: float, delta: float) -> dict[str, Any]:
    """Equation 1 as a share of all steps, for a closed-book score, for the weighted sum, and behind the gate.

    Under labels an unsupported step has a fact of 0, so its gated reward is 0 and its weighted sum at most 0.5. At
    the default δ, those two rates are then 0 by construction.
    """
    refuted = [(step, step.best_nli <= eta) for step in steps if step.best_nli is not None]
    rates = {
        "logic": _mean(u and step.channels["logic"] >= delta for step, u in refuted if "logic" in step.channels),
        "weighted": _mean(u and step.weighted >= delta for step, u in refuted),
        "gated": _mean(u and step.reward >= delta for step, u in refuted),
    }
    return {"eta": eta, "delta": delta, "unsupported_rate": _mean(u for _, u in refuted), "conflation_rate": rates}


def variance_parts(steps: Sequence[StepTrace], weights: Mapping[str, float]) -> dict[str, Any] | None:
    """Equation 5: `weighted` is `own` plus `cross`. It says nothing of `gated`, since the gate is not linear."""
    if len(steps) < 2:
        return None
    names, shares = list(weights), np.array(list(weights.values()))
    covariance = np.atleast_2d(np.cov([[step.channels[name] for step in steps] for name in names], bias=True))
    terms = covariance * np.outer(shares, shares)
    return {
        "weighted": float(np.var([step.weighted for step in steps])),
        "own": float(terms.trace()),
        "cross": float(2 * np.triu(terms, 1).sum()),
        "gated": float(np.var([step.reward for step in steps])),
        "covariance": {
            name: dict(zip(names, row, strict=True)) for name, row in zip(names, covariance.tolist(), strict=True)
        },
    }


def _mean(values: Iterable[float]) -> float | None:
    return fmean(listed) if (listed := list(values)) else None
