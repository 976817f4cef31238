"""The task of answering questions, under a step reward or one of its baselines."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar

from silr_rl.answers.accuracy import answer_questions, summarize
from silr_rl.answers.callback import dataset_row, make_callback, read_graded
from silr_rl.answers.diagnostics import dump_scored
from silr_rl.answers.grading import Grading
from silr_rl.answers.idle import idle_in_grading, idle_in_reward
from silr_rl.answers.pools import Question
from silr_rl.answers.retrieval import passages_of, read_corpus
from silr_rl.answers.rewards import ARMS, AUTO, CompletionScorer, Scored, arm_for, get_arm, require_suited
from silr_rl.errors import InputError, located
from silr_rl.models.journal import NamedModel
from silr_rl.models.sources import ModelSource, template_options
from silr_rl.runtime.processes import Processes
from silr_rl.store.migration import as_digested
from silr_rl.store.runs import SAMPLES
from silr_rl.train.health import WINDOW, is_tied
from silr_rl.train.tasks.base import LANGUAGE_MODEL_KEYS, Measures, Prompts, Source, Task

if TYPE_CHECKING:
    from silr_rl.train.config import TrainConfig
    from silr_rl.train.recorder import Recorder

_HOLD_OUT_EVERY = 10
_SHARES = {"correct": "share correct", "formatted": "share in format", "certified": "share certified"}


class AnswersTask(Task):
    defaults: ClassVar[Mapping[str, Any]] = {
        "reward": AUTO,
        "warm_start": {"steps": 0},
        "answers": {"hold_out_every": _HOLD_OUT_EVERY},
        "grpo": {"max_steps": 100, "num_generations": 4, "per_device_train_batch_size": 8}
        | {"max_completion_length": 128, "learning_rate": 2e-5, "entropy_coef": 0.0},
    }
    former_defaults: ClassVar[Mapping[str, Any]] = {"reward": "ra_msd", "answers.hold_out_every": 0}
    keys = (*LANGUAGE_MODEL_KEYS, "answers")
    default_rewards = ARMS
    logs = (SAMPLES,)
    measures = Measures(
        *("accuracy", "correct", "questions", "question", "Greedy answers", "share of questions answered correctly"),
        columns={"f1": ("F1", ".3f"), "without_answer": ("without an answer", ".0f")},
        pooled=("f1", "without_answer"),
        curves={f"answers/{key}": title for key, title in _SHARES.items()},
        purpose="to answer questions in steps",
        limits="An answer is correct if it is an exact match.",
    )

    def __init__(self, config: "TrainConfig") -> None:
        super().__init__(config)
        self._grading = Grading(config.answers.normalisation, config.answers.tolerance)
        self._questions, self._test = _read(config)
        with located("suite"):
            self._arm = arm_for(str(config.reward), self._questions)
            require_suited(self._arm, self._questions)
        if config.reward == AUTO:  # only here is it known what that means
            for key, reason in idle_in_reward(self._arm):
                if key in _changed(config):
                    raise InputError(f"answers.{key} has no effect {reason}")
        with located("answers.corpus"):
            self._corpus = read_corpus(corpus) if (corpus := config.answers.corpus) else passages_of(self._questions)
        self.training = _source(config.suite, self._questions, self._corpus)
        self.evaluation = _source(config.eval.suite or config.suite, self._test)
        self.held_out = {q.question for q in self._questions}.isdisjoint(q.question for q in self._test)

    @staticmethod
    def reward_name(reward: Any) -> str:
        return get_arm(reward).name

    @classmethod
    def check(cls, config: "TrainConfig") -> None:
        if config.warm_start.steps:
            raise InputError("questions have no warm start of their own; give warm_start.adapter, or no steps")
        if config.answers.hold_out_every == 1:
            raise InputError("answers.hold_out_every: 1 would leave no question to train on")
        if "suite" not in config.model_fields_set:
            raise InputError("`task: answers` needs a `suite`: a file of questions")

    @classmethod
    def idle_keys(cls, config: "TrainConfig") -> Iterable[tuple[str, str]]:
        settings, train, test = config.answers, list[Question](), list[Question]()
        if _changed(config) & {"corpus", "normalisation", "tolerance"}:
            with suppress(InputError):  # a run reports that when it starts
                train, test = _read(config)
        idle = [*idle_in_reward(get_arm(str(config.reward)), train)]
        idle += idle_in_grading(Grading(settings.normalisation, settings.tolerance), train + test) if train else ()
        if config.eval.suite and settings.hold_out_every != _HOLD_OUT_EVERY:
            idle.append(("hold_out_every", "beside eval.suite"))
        yield from ((f"answers.{key}", reason) for key, reason in idle if key in _changed(config))

    def prepare(self, network: Any, tokenizer: Any, args: Any) -> Prompts:
        from silr_rl.models.local import LocalModel  # torch waits for the quick checks

        self._model = model = LocalModel(network, tokenizer, template_options(self.config.record()))
        rows, room = [dataset_row(question) for question in self._questions], args.max_completion_length
        with located("eval.suite"):
            model.encode([dataset_row(question)["prompt"] for question in self._test], room)
        return Prompts(
            rows, model.encode([row["prompt"] for row in rows], room), "worked", model.render(rows[0]["prompt"])
        )

    def trainer_options(self, recorder: "Recorder", args: Any) -> dict[str, Any]:
        from silr_rl.answers.confidence import step_confidences

        config, settings, size = self.config, self.config.answers, args.num_generations
        corpus = self._corpus if any(not question.evidence for question in self._questions) else ()
        arm, confidence = self._arm, partial(step_confidences, self._model)
        scorer = CompletionScorer(arm, self._grading, corpus, confidence, settings.nli, settings.nli_score, args.device)
        rank_among = size if config.advantage == "lexicographic" else None
        callback = make_callback(scorer, rank_among, partial(_log_samples, recorder, size))
        return {"reward_funcs": callback, "encode": self._model.encode}

    @staticmethod
    def status(metrics: Mapping[str, Any]) -> str:
        shares = ", ".join(f"{name} {metrics[f'answers/{name}']:.0%}" for name in _SHARES)
        return f"reward {metrics['score']:.2f}; {shares}; tied {metrics['groups/tied']:.0%}"

    def evaluate(
        self, policy: str | ModelSource, store: Path, processes: Processes
    ) -> tuple[Mapping[str, Any], Iterable[Mapping[str, Any]]]:
        room = self.config.grpo["max_completion_length"]
        traces = answer_questions(NamedModel(policy), self._test, self._grading, room, store, processes)
        return summarize(traces), traces


def _read(config: "TrainConfig") -> tuple[list[Question], list[Question]]:
    """The questions to train on, and those to evaluate on."""
    every, limit = 0 if config.eval.suite else config.answers.hold_out_every, config.answers.train_limit
    with located("suite"):
        train = read_graded(config.suite, None if every else limit)
    if every and (test := train[every - 1 :: every]):
        del train[every - 1 :: every]
        return train[:limit], test[: config.eval.limit]
    with located("eval.suite"):
        return train[:limit], read_graded(config.eval.suite or config.suite, config.eval.limit)


def _changed(config: "TrainConfig") -> set[str]:
    return set(config.answers.model_dump(exclude_defaults=True))


def _source(name: str, questions: Sequence[Question], corpus: Sequence[str] = ()) -> Source:
    content = json.dumps([[as_digested(question.record()) for question in questions], corpus])
    return Source(name, hashlib.sha256(content.encode()).hexdigest(), len(questions))


def _log_samples(
    recorder: "Recorder", size: int, questions: list[Question], texts: list[str], scores: list[Scored]
) -> dict[str, float]:
    from accelerate.utils import gather_object

    own = zip(questions, texts, scores, strict=True)
    samples = gather_object([{"id": q.id, "completion": text, **dump_scored(score)} for q, text, score in own])
    recorder.append(SAMPLES, ({"group": number // size, **sample} for number, sample in enumerate(samples)))
    tied = fmean(is_tied([s["reward"] for s in samples[n : n + size]]) for n in range(0, len(samples), size))
    recorder.state["tied"] = recent = [*recorder.state.get("tied", []), tied][-WINDOW:]
    if len(recent) == WINDOW and fmean(recent) >= 0.8 and not recorder.state["warnings"]:
        recorder.warn(f"In {fmean(recent):.0%} of recent groups all samples earn the same reward.")
    return {"groups/tied": tied}
