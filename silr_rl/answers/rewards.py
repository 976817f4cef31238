"""A completion's reward: RA-MSD, its verified form, and three baselines that differ from them in nothing else."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from silr_rl.answers import working
from silr_rl.answers.arithmetic import derived_result, write_number
from silr_rl.answers.channels import NLI_MODEL, WEIGHTS, StepScorer, StepTrace, kept_weights
from silr_rl.answers.extraction import Answer, extract, split_marked
from silr_rl.answers.grading import Grading
from silr_rl.answers.pools import Question
from silr_rl.answers.selection import occurs_as_words
from silr_rl.answers.wording import split_steps
from silr_rl.errors import InputError, brief, one_of

OUTCOME_WEIGHT = 3.0
FORMAT_WEIGHT = 0.5
ARMS = ("ra_msd", "plain", "outcome", "process")
VERIFIED = "verified"

# A question and its completions, to the confidence in each of their steps.
StepConfidence = Callable[[Question, Sequence[str]], list[list[float]]]


@dataclass(frozen=True)
class Arm:
    """`weights` is empty for an arm that does not score steps."""

    name: str
    format_weight: float
    weights: Mapping[str, float]

    @property
    def verifies(self) -> bool:
        return self.name.startswith(VERIFIED)


@dataclass(frozen=True)
class Scored:
    answer: Answer | None
    correct: bool
    formatted: bool
    certified: bool
    step_reward: float
    reward: float
    steps: Sequence[StepTrace]


def get_arm(name: str) -> Arm:
    """`ra_msd-logic-fact` is RA-MSD without those channels."""
    base, *drop = re.sub("^ra-?msd", "ra_msd", str(name).strip().lower()).split("-")
    base = one_of("reward for answers", base, (*ARMS, VERIFIED))
    if channels := {"ra_msd": WEIGHTS, VERIFIED: working.WEIGHTS}.get(base):
        weights = kept_weights(drop, channels)
        return Arm("-".join([base, *(name for name in channels if name not in weights)]), FORMAT_WEIGHT, weights)
    if drop:
        raise InputError(f"only ra_msd and verified have channels to drop, and {base} has none")
    return Arm(base, 0.0 if base == "outcome" else FORMAT_WEIGHT, {"logic": 1.0} if base == "process" else {})


class CompletionScorer:
    def __init__(
        self,
        arm: Arm,
        grading: Grading,
        corpus: Collection[str] = (),
        confidence: StepConfidence | None = None,
        nli: str | None = None,
        nli_score: str = "label",
        device: Any = None,
    ) -> None:
        self.arm, self._confidence = arm, confidence if "calibration" in arm.weights else None
        self._grading, self._steps = grading, None
        if arm.weights and not arm.verifies:
            from silr_rl.answers.nli import Nli  # torch is imported only where a model is needed

            self._steps = StepScorer(Nli(nli or NLI_MODEL, device), arm.weights, corpus, nli_score)

    def __call__(self, questions: Sequence[Question], completions: Sequence[str]) -> list[Scored]:
        require_suited(self.arm, questions)
        confidences: list[list[float]] = []
        if self._confidence:
            for question, run in groupby(zip(questions, completions, strict=True), lambda sample: sample[0]):
                confidences += self._confidence(question, [completion for _, completion in run])
        if self.arm.verifies:
            traces = working.score_working(self.arm.weights, questions, completions)
        else:
            traces = self._steps(questions, completions, confidences) if self._steps else [[] for _ in completions]
        return [self._total(*sample) for sample in zip(questions, completions, traces, strict=True)]

    def _total(self, question: Question, completion: str, steps: Sequence[StepTrace]) -> Scored:
        answer, written = extract(completion, question.task), len(split_steps(completion))
        correct = self._grading.is_correct(answer, question)
        formatted = bool(written and answer and split_marked(completion)[1])
        mean = sum(step.reward for step in steps) / max(1, written)
        reward = OUTCOME_WEIGHT * correct + self.arm.format_weight * formatted + mean
        return Scored(answer, correct, formatted, _is_certified(question, completion, answer), mean, reward, steps)


def require_suited(arm: Arm, questions: Iterable[Question]) -> None:
    if arm.verifies and (other := next((q for q in questions if q.task != "arithmetic"), None)):
        raise InputError(f"the verified reward checks arithmetic, and {brief(other.id)} is a {other.task} question")


def _is_certified(question: Question, completion: str, answer: Answer | None) -> bool:
    if question.task == "retrieval":
        return occurs_as_words(answer, question.evidence)
    result = derived_result(split_marked(completion)[0])
    return answer is not None and result is not None and write_number(result) == answer.key
