"""The task of answering questions, under RA-MSD or one of its baselines."""

import hashlib
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from silr_rl.agent.prompts import template_options
from silr_rl.answers.accuracy import answer_questions, summarize
from silr_rl.answers.callback import confidence_of, dataset_row, make_callback, read_graded
from silr_rl.answers.pools import Question
from silr_rl.answers.retrieval import passages_of, read_corpus
from silr_rl.answers.rewards import CompletionScorer, get_arm
from silr_rl.errors import located
from silr_rl.eval.asking import Voice
from silr_rl.files import json_lines, write_text
from silr_rl.processes import Processes
from silr_rl.progress import log
from silr_rl.runs import RunFolder
from silr_rl.train.config import TrainConfig
from silr_rl.train.tasks import Feed, Prompting, Source, from_sibling


class AnsweringTask:
    def __init__(self, config: TrainConfig) -> None:
        self._config, self._arm, settings = config, get_arm(str(config.reward)), config.answers
        with located("suite"):
            self._questions = read_graded(config.suite, settings.train_limit)
        with located("eval.suite"):
            self._test = read_graded(config.eval.suite or config.suite, config.eval.limit)
        with located("answers.corpus"):
            self._corpus = read_corpus(settings.corpus) if settings.corpus else passages_of(self._questions)
        self.training = _source(config.suite, self._questions, self._corpus)
        self.evaluation = _source(config.eval.suite or config.suite, self._test)
        self.held_out = {q.question for q in self._questions}.isdisjoint(q.question for q in self._test)
        self.reward_name = self._arm.name

    def prompting(self, model: Any, tokenizer: Any, args: Any) -> Prompting:
        from silr_rl.models.loading import context_length, encode_with_room  # torch waits for the quick checks

        options = template_options(self._config.record())
        encode = partial(encode_with_room, context_length(model), tokenizer, args.max_completion_length, options)
        with located("eval.suite"):
            encode([dataset_row(question)["prompt"] for question in self._test])
        return Prompting([dataset_row(question) for question in self._questions], encode, "worked", options)

    def feed(self, run: RunFolder, model: Any, tokenizer: Any, args: Any) -> Feed:
        from silr_rl.train.samples import Samples

        config, settings, samples = self._config, self._config.answers, Samples(args, run)
        confide = confidence_of(model, tokenizer, template_options(config.record()))
        corpus = self._corpus if any(not question.evidence for question in self._questions) else ()
        scorer = CompletionScorer(self._arm, corpus, confide, settings.nli, settings.nli_score, args.device)
        rank_among = args.num_generations if config.advantage == "lexicographic" else None
        return Feed(make_callback(scorer, rank_among, samples.observe), samples, {}, teach=lambda: None)

    def evaluate(self, run: RunFolder, processes: Processes, sibling: RunFolder | None) -> dict[str, Any]:
        config, results = self._config, {}
        models = {"base": config.model, "warm": str(run.warm), "trained": str(run.adapter)}
        if not config.warm_start.adapter:
            del models["warm"]  # it is the base model
        for name, model in models.items():
            if sibling and name != "trained":
                results[name] = {**from_sibling(run, sibling, name), "policy": model}
                continue
            log.info("Evaluating %s on %s", name, self.evaluation.name)
            voice, room = Voice(model, settings=config.record()), config.grpo["max_completion_length"]
            traces = answer_questions(voice, self._test, room, run.answers / name, processes)
            if processes.rank == 0:
                write_text(run.traces(name), json_lines(traces))
            results[name] = {"policy": model, **summarize(traces)}
        return results


def _source(name: str, questions: Sequence[Question], corpus: Sequence[str] = ()) -> Source:
    content = json.dumps([[question.record() for question in questions], corpus])
    return Source(name, hashlib.sha256(content.encode()).hexdigest(), len(questions))
