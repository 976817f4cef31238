"""The task of recovering a simulated system, and the ungated evaluation that ends its runs."""

from itertools import chain
from typing import Any

from silr_rl.agent.episodes import try_texts
from silr_rl.agent.prompts import template_options
from silr_rl.domains.shadow import try_every_call
from silr_rl.domains.suites import Suite, load_suite, suite_digest
from silr_rl.errors import located
from silr_rl.eval.evaluation import Evaluation, Protocol, evaluate_loaded
from silr_rl.eval.policies import PolicyOptions, load_model_policy, load_policy
from silr_rl.files import json_lines, write_text
from silr_rl.processes import Processes
from silr_rl.progress import log
from silr_rl.rewards.callback import dataset_row, make_callback
from silr_rl.rewards.lookup import Reward, get_reward
from silr_rl.runs import RunFolder
from silr_rl.train.config import TrainConfig
from silr_rl.train.tasks import Feed, Prompting, Source, from_sibling


class RecoveryTask:
    def __init__(self, config: TrainConfig) -> None:
        self._config = config
        self._suite, self._test = suite, test = load_suites(config)
        self.training = Source(suite.name, suite_digest(suite), len(suite.starts()))
        self.evaluation = Source(test.name, suite_digest(test), len(test.starts(config.eval.limit)))
        self.held_out = {s.state for s in suite.scenarios}.isdisjoint(s.state for s in test.scenarios)
        self._reward = _load_reward(config, suite)
        self.reward_name = self._reward.name

    def prompting(self, model: Any, tokenizer: Any, args: Any) -> Prompting:
        from silr_rl.agent.chat import Chat  # torch waits for the quick checks

        config, domain = self._config, self._suite.domain
        options = template_options(config.record())
        self._chat = chat = Chat(model, tokenizer, domain, config.prompt, args.max_completion_length, options)
        rows = [dataset_row(domain, start, chat.style) for start in self._suite.starts()]
        return Prompting(rows, chat.encode, chat.style, chat.options)

    def feed(self, run: RunFolder, model: Any, tokenizer: Any, args: Any) -> Feed:
        from silr_rl.train.episodes import EpisodeSampler
        from silr_rl.train.rollouts import Rollouts
        from silr_rl.train.warm_start import warm_start

        config, domain, chat, starts = self._config, self._suite.domain, self._chat, self._suite.starts()
        rollouts = Rollouts(config, args, domain, chat.style, run)
        rank_among = args.num_generations if config.advantage == "lexicographic" else None
        play = None if config.credit == "step" else EpisodeSampler(config, args, domain, chat, self._reward, rollouts)
        return Feed(
            make_callback(self._reward, config.backend, rollouts.observe, rank_among, chat.decode),
            rollouts,
            {"swap_rows": rollouts.swap_rows, "play": play, "drafts": chat.drafts(domain, starts[0].state)},
            lambda: warm_start(model, chat, domain, starts, config.warm_start, config.seed),
        )

    def evaluate(self, run: RunFolder, processes: Processes, sibling: RunFolder | None) -> dict[str, Any]:
        """Adapters are read back from the folder, so that the figures are those of the saved files."""
        config, suite = self._config, self._test
        models = {"base": config.model, "warm": str(run.warm), "trained": str(run.adapter)}
        options, protocol = PolicyOptions(seed=config.seed), Protocol(limit=config.eval.limit, seed=config.seed)

        def evaluate_one(name: str) -> Evaluation:
            if name in models:
                policy, details = load_model_policy(models[name], config.record(), suite.domain, options)
            else:
                policy, details = load_policy(name, suite, options)
            details = {"policy": models.get(name, name), **details}
            return evaluate_loaded(policy, details, suite, protocol, run.answers / name, processes)

        ungated: dict[str, Any] = {}
        for name in (*models, "blind", "random", "planner"):
            if sibling and name in ("base", "warm", "blind"):
                known = from_sibling(run, sibling, name)
                ungated[name] = {**known, "policy": models.get(name, name), "seed": config.seed}
                continue
            log.info("Evaluating %s on %s, ungated", name, suite.name)
            evaluation = evaluate_one(name)
            if processes.rank == 0:
                write_text(run.traces(name), json_lines(evaluation.traces()))
            ungated[name] = evaluation.summary
        return ungated


def load_suites(config: TrainConfig) -> tuple[Suite, Suite]:
    with located("suite"):
        training = load_suite(config.suite, default_split="train", backend=config.backend)
    with located("eval.suite"):
        held_out = training.view("dev").view("test")
        if config.eval.suite:
            held_out = load_suite(config.eval.suite, backend=config.backend)
        held_out.starts(config.eval.limit)
    return training, held_out


def _load_reward(config: TrainConfig, suite: Suite) -> Reward:
    """The reward, tried on one state's calls so that a broken function fails now and not after the warm start."""
    reward = get_reward(
        config.reward, stall_guard=config.stall_guard, step_cost=config.step_cost, recovery_bonus=config.recovery_bonus
    )
    start = suite.starts()[0]
    unparsed = try_texts(suite.domain, [start], [""])  # a step with no call and no value
    for trial in chain(unparsed, *try_every_call(suite.domain, start).values()):
        reward(trial.step)
    return reward
