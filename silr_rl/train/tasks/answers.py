"""The task of answering questions, under a step reward or one of its baselines."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field, field_validator, model_validator

from silr_rl.answers.accuracy import answer_questions, summarize
from silr_rl.answers.callback import dataset_row, make_callback, read_graded
from silr_rl.answers.channels import NLI_MODEL
from silr_rl.answers.diagnostics import dump_scored
from silr_rl.answers.grading import Grading
from silr_rl.answers.idle import idle_in_grading, idle_in_reward
from silr_rl.answers.pools import Question
from silr_rl.answers.retrieval import passages_of, read_corpus
from silr_rl.answers.rewards import ARMS, AUTO, CompletionScorer, Scored, arm_for, get_arm, require_suited
from silr_rl.errors import InputError, located
from silr_rl.models.journal import NamedModel
from silr_rl.models.sources import ModelSource
from silr_rl.rewards.advantages import is_tied
from silr_rl.runtime.processes import Processes
from silr_rl.store.migration import as_digested
from silr_rl.store.runs import SAMPLES
from silr_rl.train.settings import IdleKeys, Settings
from silr_rl.train.task import Data, Evaluated, PromptTask, TaskSettings

if TYPE_CHECKING:  # these import torch, which waits for the quick checks
    from silr_rl.models.local import LocalModel
    from silr_rl.train.recorder import Recorder


class AnswersSection(Settings):
    train_limit: int | None = Field(default=None, ge=1)
    hold_out_every: int = Field(default=10, ge=0)
    corpus: str | None = Field(default=None, min_length=1)
    nli: str = Field(default=NLI_MODEL, min_length=1)
    nli_score: Literal["label", "difference"] = "label"
    normalisation: Literal["default", "hotpotqa"] = "default"
    tolerance: float = Field(default=0.0, ge=0, lt=1)

    @field_validator("hold_out_every")
    @classmethod
    def _leaves_some(cls, every: int) -> int:
        if every == 1:
            raise ValueError("1 would leave no question to train on")
        return every

    @property
    def grading(self) -> Grading:
        return Grading(self.normalisation, self.tolerance)


class AnswersSettings(TaskSettings):
    reward: str = AUTO
    answers: AnswersSection = AnswersSection()

    @model_validator(mode="before")
    @classmethod
    def _names_its_questions(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "suite" not in given:
            raise ValueError("`task: answers` needs a `suite`: a file of questions")
        return given

    @staticmethod
    def reward_name(reward: Any) -> str:
        return get_arm(reward).name

    def idle_keys(self) -> IdleKeys:
        train, test = list[Question](), list[Question]()
        if self.answers.changed_keys() & {"corpus", "normalisation", "tolerance"}:
            with suppress(InputError):  # a run reports that when it starts
                train, test = _read_questions(self)
        idle = [*idle_in_reward(get_arm(self.reward), train)]
        idle += idle_in_grading(self.answers.grading, train + test) if train else ()
        if self.eval.suite and self.answers.hold_out_every:
            idle.append(("hold_out_every", "beside eval.suite"))
        return [(f"answers.{key}", reason) for key, reason in idle]


class AnswersTask(PromptTask):
    settings_type = AnswersSettings
    grpo: ClassVar[Mapping[str, Any]] = {
        "max_steps": 100,
        "num_generations": 4,
        "per_device_train_batch_size": 8,
        "max_completion_length": 128,
        "learning_rate": 2e-5,
        "entropy_coef": 0.0,
    }
    default_rewards = ARMS
    logs = (SAMPLES,)
    settings: AnswersSettings

    def __init__(self, settings: AnswersSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self._questions, self._test = questions, test = _read_questions(settings)
        with located("suite"):
            self._arm = arm_for(settings.reward, questions)
            require_suited(self._arm, questions)
        if settings.reward == AUTO:  # only here is it known what that means
            for key, reason in idle_in_reward(self._arm):
                if key in settings.answers.changed_keys():
                    raise InputError(f"answers.{key} has no effect {reason}")
        with located("answers.corpus"):
            self._corpus = read_corpus(corpus) if (corpus := settings.answers.corpus) else passages_of(questions)
        self.rows, self.evaluation_rows = [*map(dataset_row, questions)], [*map(dataset_row, test)]
        self.training = _data(settings.suite, questions, self._corpus)
        self.evaluation = _data(settings.eval.suite or settings.suite, test)
        self.held_out = {q.question for q in questions}.isdisjoint(q.question for q in test)

    def reward_callback(self, model: "LocalModel", recorder: "Recorder", args: Any) -> Callable[..., Any]:
        from silr_rl.answers.confidence import step_confidences

        answers, size, confidence = self.settings.answers, args.num_generations, partial(step_confidences, model)
        corpus = self._corpus if any(not question.evidence for question in self._questions) else ()
        scorer = CompletionScorer(
            self._arm, answers.grading, corpus, confidence, answers.nli, answers.nli_score, args.device
        )
        rank_among = size if self.settings.advantage == "lexicographic" else None
        return make_callback(scorer, rank_among, partial(_log_samples, recorder, size))

    def status(self, metrics: Mapping[str, Any]) -> str:
        shares = ", ".join(f"{name} {metrics[f'answers/{name}']:.0%}" for name in ("correct", "formatted", "certified"))
        return f"reward {metrics['score']:.2f}; {shares}; tied {metrics['groups/tied']:.0%}"

    def evaluate(self, policy: str | ModelSource, store: Path, processes: Processes) -> Evaluated:
        assert isinstance(policy, ModelSource)  # there are no baselines
        room, grading = policy.settings["grpo"]["max_completion_length"], self.settings.answers.grading
        traces = answer_questions(NamedModel(policy), self._test, grading, room, store, processes)
        return summarize(traces), traces


def _read_questions(settings: AnswersSettings) -> tuple[list[Question], list[Question]]:
    """Those to train on, and those to evaluate on."""
    every, limit = 0 if settings.eval.suite else settings.answers.hold_out_every, settings.answers.train_limit
    with located("suite"):
        train = read_graded(settings.suite, None if every else limit)
    if every and (test := train[every - 1 :: every]):
        del train[every - 1 :: every]
        return train[:limit], test[: settings.eval.limit]
    with located("eval.suite"):
        return train[:limit], read_graded(settings.eval.suite or settings.suite, settings.eval.limit)


def _data(name: str, questions: Sequence[Question], corpus: Sequence[str] = ()) -> Data:
    content = json.dumps([[as_digested(question.record()) for question in questions], corpus])
    return Data(name, hashlib.sha256(content.encode()).hexdigest(), len(questions))


def _log_samples(
    recorder: "Recorder", size: int, questions: list[Question], texts: list[str], scores: list[Scored]
) -> dict[str, float]:
    from accelerate.utils import gather_object

    from silr_rl.train.monitoring import WINDOW

    scored = zip(questions, texts, scores, strict=True)
    samples = gather_object([{"id": q.id, "completion": text, **dump_scored(score)} for q, text, score in scored])
    recorder.append(SAMPLES, ({"group": number // size, **sample} for number, sample in enumerate(samples)))
    tied = fmean(is_tied([s["reward"] for s in samples[n : n + size]]) for n in range(0, len(samples), size))
    recorder.state["tied"] = recent = [*recorder.state.get("tied", []), tied][-WINDOW:]
    if len(recent) == WINDOW and fmean(recent) >= 0.8 and not recorder.state["warnings"]:
        recorder.warn(f"In {fmean(recent):.0%} of recent groups all samples earn the same reward.")
    return {"groups/tied": tied}
