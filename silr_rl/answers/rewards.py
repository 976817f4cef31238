"""A completion's reward: RA-MSD, its verified form, and three baselines that differ from them in nothing else.

The paper names its baselines without defining them, so `outcome`, `plain` and `process` are our reading.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from typing import Any

from silr_rl.answers import step_means, working
from silr_rl.answers.arithmetic import derived_result, write_number
from silr_rl.answers.channels import NLI_MODEL, WEIGHTS, StepScorer, StepTrace, kept_weights
from silr_rl.answers.extraction import Answer, extract, split_marked
from silr_rl.answers.grading import Grading
from silr_rl.answers.pools import Question
from silr_rl.answers.retrieval import is_grounded
from silr_rl.answers.selection import occurs_as_words
from silr_rl.answers.wording import split_steps
from silr_rl.errors import InputError, brief, one_of

OUTCOME_WEIGHT = 3.0  # a wrong answer earns at most 1.5, however sound its working
FORMAT_WEIGHT = 0.5
ARMS = ("ra_msd", "plain", "outcome", "process")
AUTO = "auto"  # verified on arithmetic, and on retrieval ra_msd behind a further gate
STEP_REWARDS = (AUTO, "verified", "ra_msd")
# Each step reward's checks and readings.
_CHANNELS: Mapping[str, tuple[Mapping[str, float], Mapping[str, float]]] = {
    AUTO: (working.WEIGHTS, WEIGHTS),
    "verified": (working.WEIGHTS, {}),
    step_means.NAME: (step_means.WEIGHTS, {}),
    "ra_msd": ({}, WEIGHTS),
}

# A question and its completions, to the confidence in each of their steps.
StepConfidence = Callable[[Question, Sequence[str]], list[list[float]]]


@dataclass(frozen=True)
class Arm:
    """`checks` are the verifier's channels, for arithmetic. `readings` are RA-MSD's, for the other questions.

    The checks score a completion by its best step, or with `averages` by the mean of its steps.
    """

    name: str
    format_weight: float = FORMAT_WEIGHT
    checks: Mapping[str, float] = field(default_factory=dict)
    readings: Mapping[str, float] = field(default_factory=dict)
    averages: bool = False

    @property
    def weights(self) -> dict[str, float]:
        return {**self.checks, **self.readings}

    def verifies(self, question: Question) -> bool:
        return bool(self.checks) and question.task == "arithmetic"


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
    base, *drop = re.split("[-,]", re.sub("^ra-?msd", "ra_msd", str(name).strip().lower()))
    base = one_of("reward for answers", base, (*_CHANNELS, *ARMS))
    if base not in _CHANNELS:
        if drop:
            raise InputError(f"only {', '.join(STEP_REWARDS)} have channels to drop, and {base} has none")
        logic = {"logic": 1.0} if base == "process" else {}
        return Arm(base, 0.0 if base == "outcome" else FORMAT_WEIGHT, readings=logic)
    checks, readings = _CHANNELS[base]
    dropped = {one_of(f"channel of {base}", name, {**checks, **readings}) for name in drop}
    if any(channels and dropped.issuperset(channels) for channels in (checks, readings)):
        raise InputError("at least one channel must stay")
    return Arm(
        "-".join([base, *(name for name in (*checks, *readings) if name in dropped)]),
        checks={name: weight for name, weight in checks.items() if name not in dropped},
        readings=kept_weights(dropped) if readings else {},
        averages=base == step_means.NAME,
    )


def arm_for(name: str, questions: Sequence[Question]) -> Arm:
    """On questions of one task, `auto` has only that task's channels."""
    arm, tasks = get_arm(name), {question.task for question in questions}
    if not arm.name.startswith(AUTO) or len(tasks) > 1:
        return arm
    if "arithmetic" in tasks:
        return get_arm(arm.name.replace(AUTO, "verified"))
    return replace(get_arm(arm.name.replace(AUTO, "ra_msd")), name=arm.name)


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
        self.arm, self._grading = arm, grading
        self._confidence = confidence if "calibration" in arm.readings else None

        @cache
        def reader() -> StepScorer:
            from silr_rl.answers.nli import Nli  # torch is imported only where a model is needed

            return StepScorer(Nli(nli or NLI_MODEL, device), arm.readings, corpus, nli_score)

        self._reader = reader
        if arm.readings and not arm.checks:  # `auto` loads it only if a retrieval question comes
            reader()

    def __call__(self, questions: Sequence[Question], completions: Sequence[str]) -> list[Scored]:
        require_suited(self.arm, questions)
        samples = list(zip(questions, completions, strict=True))
        read = iter(self._read([(question, text) for question, text in samples if not self.arm.verifies(question)]))
        check = step_means.score_working if self.arm.averages else working.score_working
        traces = [check(self.arm.checks, q, text) if self.arm.verifies(q) else next(read) for q, text in samples]
        return [self._total(*sample) for sample in zip(questions, completions, traces, strict=True)]

    def _read(self, samples: Sequence[tuple[Question, str]]) -> Sequence[Sequence[StepTrace]]:
        if not (samples and self.arm.readings):
            return [[] for _ in samples]
        confidences: list[list[float]] = []
        if self._confidence:
            for question, run in groupby(samples, lambda sample: sample[0]):
                confidences += self._confidence(question, [completion for _, completion in run])
        questions, texts = zip(*samples, strict=True)
        traces = self._reader()(questions, texts, confidences)
        if self.arm.name.startswith(AUTO):
            return [[_if_grounded(step, q) for step in steps] for q, steps in zip(questions, traces, strict=True)]
        return traces

    def _total(self, question: Question, completion: str, steps: Sequence[StepTrace]) -> Scored:
        answer, written = extract(completion, question.task), len(split_steps(completion))
        correct = self._grading.is_correct(answer, question)
        formatted = bool(written and answer and split_marked(completion)[1])
        rewards = [step.reward for step in steps]
        # A mean would rise when a weak step is left out, or buried under copies of a good one.
        by_best = self.arm.verifies(question) and not self.arm.averages
        earned = max(rewards, default=0.0) if by_best else sum(rewards) / max(1, written)
        # Adding up the question's numbers passes every check, so sound sums earn nothing without the right answer.
        reward = OUTCOME_WEIGHT * correct + self.arm.format_weight * formatted + earned * (correct or not by_best)
        return Scored(answer, correct, formatted, _is_certified(question, completion, answer), earned, reward, steps)


def require_suited(arm: Arm, questions: Iterable[Question]) -> None:
    if arm.checks and not arm.readings and (other := next((q for q in questions if not arm.verifies(q)), None)):
        raise InputError(f"the verified reward checks arithmetic, and {brief(other.id)} is a {other.task} question")


def _if_grounded(step: StepTrace, question: Question) -> StepTrace:
    """RA-MSD alone pays as much for restating the question as for finding its answer."""
    if is_grounded(step.text, question.question, question.evidence or [passage for passage, _ in step.passages]):
        return step
    return replace(step, gated_by=[*step.gated_by, "grounding"], reward=0.0)


def _is_certified(question: Question, completion: str, answer: Answer | None) -> bool:
    if question.task == "retrieval":
        return occurs_as_words(answer, question.evidence)
    result = derived_result(split_marked(completion)[0])
    return answer is not None and result is not None and write_number(result) == answer.key
