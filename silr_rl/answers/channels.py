"""The seven channels and the gate of RA-MSD (equation 2). docs/answers.md says which parts are the paper's."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from silr_rl.answers.pools import Question
from silr_rl.answers.retrieval import Index
from silr_rl.answers.wording import claims, counterfactual, novelty, plain, split_steps
from silr_rl.errors import one_of

WEIGHTS: Mapping[str, float] = {
    "logic": 0.20,
    "fact": 0.20,
    "information": 0.10,
    "triangulation": 0.15,
    "calibration": 0.10,
    "adversarial": 0.15,
    "minimality": 0.10,
}
GATING = ("logic", "fact")
TAU = 0.5
SOURCES = 3
BETA = 0.1
NLI_MODEL = "cross-encoder/nli-deberta-v3-small"
NLI_SCORES = ("label", "difference")
# Later steps and claims are not read. Such a step scores 0, and such a claim counts as unsupported.
MAX_STEPS = 32
MAX_CLAIMS = 10

Pair = tuple[str, str]  # premise, hypothesis


class Inference(NamedTuple):
    entailment: float
    neutral: float
    contradiction: float

    @property
    def label(self) -> int:
        return (1, 0, -1)[self.index(max(self))]


Infer = Callable[[Sequence[Pair]], Sequence[Inference]]


@dataclass(frozen=True)
class StepTrace:
    """Why a step scored as it did.

    Attributes:
        channels: those that were not dropped.
        weighted: their weighted mean, before the gate.
        gated_by: the gating channels that fell below τ.
        best_nli: the best NLI score over the retrieved passages, 0 without any; None if no channel retrieves.
        passages: each retrieved passage with its NLI score.
    """

    text: str
    channels: Mapping[str, float]
    weighted: float
    gated_by: Sequence[str]
    reward: float
    best_nli: float | None = None
    passages: Sequence[tuple[str, float]] = ()
    counterfactual: str | None = None
    unsupported_claims: Sequence[str] = ()
    confidence: float | None = None


def kept_weights(drop: Collection[str]) -> dict[str, float]:
    """Rescaled to sum to 1. A dropped channel leaves the gate too."""
    kept = {name: weight for name, weight in WEIGHTS.items() if name not in drop}
    return {name: weight / sum(kept.values()) for name, weight in kept.items()}


def retrieves(weights: Mapping[str, float]) -> bool:
    return bool(weights.keys() - {"logic", "information"})


def gate(channels: Mapping[str, float], weights: Mapping[str, float]) -> tuple[float, list[str], float]:
    """The weighted mean, the channels that close the gate, and the step's reward. Exactly τ passes."""
    weighted = min(1.0, sum(weight * channels[name] for name, weight in weights.items()))
    failing = [name for name in GATING if name in weights and channels[name] < TAU]
    return weighted, failing, min((channels[name] for name in failing), default=weighted)


class _Reading(NamedTuple):
    """A step with everything that will be asked about it."""

    text: str
    context: str
    earlier: Sequence[str]
    passages: Sequence[str]
    altered: str | None
    new_claims: Sequence[str]
    confidence: float | None


class StepScorer:
    """`corpus` serves the questions that have no evidence of their own.

    A step without a passage is neutral. Since fact takes the best passage, a step is refuted only if every passage
    contradicts it. The score `difference` puts neutral steps on either side of the gate by chance.
    """

    def __init__(
        self, infer: Infer, weights: Mapping[str, float], corpus: Collection[str] = (), nli_score: str = "label"
    ) -> None:
        self._infer, self.weights = infer, weights
        self._by_label = one_of("nli score", nli_score, NLI_SCORES) == "label"
        self._retrieves = retrieves(weights)
        self._corpus = Index(corpus if self._retrieves else ())
        self._index = lru_cache(maxsize=64)(Index)

    def __call__(
        self, questions: Sequence[Question], completions: Sequence[str], confidences: Sequence[Sequence[float]] = ()
    ) -> list[list[StepTrace]]:
        """Each completion's steps, with one batched NLI pass for them all. Calibration needs the `confidences`."""
        sure = confidences or [()] * len(completions)
        readings = [self._read(*sample) for sample in zip(questions, completions, sure, strict=True)]
        pairs = list(dict.fromkeys(pair for steps in readings for step in steps for pair in self._pairs(step)))
        inferred = dict(zip(pairs, self._infer(pairs), strict=True))
        return [[self._trace(step, inferred) for step in steps] for steps in readings]

    def _read(self, question: Question, completion: str, confidences: Sequence[float]) -> list[_Reading]:
        index = self._index(question.evidence) if question.evidence and self._retrieves else self._corpus
        texts, readings = [step.text for step in split_steps(completion)[:MAX_STEPS]], []
        for place, text in enumerate(texts):
            earlier = texts[:place]
            new = [claim for claim in claims(text) if novelty(claim, [question.question, *earlier])]
            readings.append(
                _Reading(
                    text,
                    " ".join([plain(question.question), *earlier]),
                    earlier,
                    index.search(text),
                    counterfactual(text) if "adversarial" in self.weights else None,
                    new if "minimality" in self.weights else (),
                    confidences[place] if "calibration" in self.weights else None,
                )
            )
        return readings

    def _pairs(self, step: _Reading) -> list[Pair]:
        hypotheses = [step.text, *step.new_claims[:MAX_CLAIMS], *([step.altered] if step.altered else [])]
        grounding = [(passage, hypothesis) for passage in step.passages for hypothesis in hypotheses]
        return [*grounding, (step.context, step.text)] if "logic" in self.weights else grounding

    def _trace(self, step: _Reading, inferred: Mapping[Pair, Inference]) -> StepTrace:
        def nli(premise: str, hypothesis: str) -> float:
            found = inferred[premise, hypothesis]
            return float(found.label) if self._by_label else found.entailment - found.contradiction

        def best(hypothesis: str) -> float:
            return max((nli(passage, hypothesis) for passage in step.passages), default=0.0)

        def supporters(hypothesis: str) -> int:
            return sum(inferred[passage, hypothesis].label == 1 for passage in step.passages)

        unsupported = [c for place, c in enumerate(step.new_claims) if place >= MAX_CLAIMS or not supporters(c)]
        strength = max((inferred[passage, step.text].entailment for passage in step.passages), default=0.0)
        measures: Mapping[str, Callable[[], float]] = {
            "logic": lambda: (1 + nli(step.context, step.text)) / 2,
            "fact": lambda: (1 + best(step.text)) / 2,
            "information": lambda: novelty(step.text, step.earlier),
            "triangulation": lambda: min(1.0, supporters(step.text) / SOURCES),
            "calibration": lambda: 1 - abs((step.confidence or 0.0) - strength),
            "adversarial": lambda: max(0.0, best(step.text) - best(step.altered or step.text)) / 2,
            "minimality": lambda: max(0.0, 1 - BETA * len(unsupported)),
        }
        channels = {name: measures[name]() for name in self.weights}
        return StepTrace(
            step.text,
            channels,
            *gate(channels, self.weights),
            best_nli=best(step.text) if self._retrieves else None,
            passages=[(passage, nli(passage, step.text)) for passage in step.passages],
            counterfactual=step.altered,
            unsupported_claims=unsupported,
            confidence=step.confidence,
        )
