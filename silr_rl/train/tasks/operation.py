"""The task of operating a timeline, by a language model or by the numeric policy."""

import hashlib
import json
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from silr_rl.domains.suites import Suite, suite_digest
from silr_rl.env.numbers import layout_of, require_fit
from silr_rl.env.prompts import Style
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, located
from silr_rl.eval.cost_columns import COST_COLUMNS
from silr_rl.eval.proportions import rate_interval
from silr_rl.models.sources import ModelSource
from silr_rl.operation.operating import make_shielded
from silr_rl.operation.summary import summarize
from silr_rl.operation.ticks import play_ticks
from silr_rl.policies.baselines import random_call
from silr_rl.policies.options import PolicyOptions
from silr_rl.rewards import upkeep
from silr_rl.rewards.lookup import get_reward
from silr_rl.runtime.imports import function_digests
from silr_rl.runtime.processes import Processes, launched
from silr_rl.store.runs import RunFolder
from silr_rl.timelines import loading
from silr_rl.timelines.ticks import TickRules, situate
from silr_rl.train.tasks.base import LANGUAGE_MODEL_KEYS, Measures, Source, Task
from silr_rl.train.tasks.numeric import NumericTask
from silr_rl.train.tasks.recovery import RecoveryTask
from silr_rl.verifier import get_gate

if TYPE_CHECKING:
    from silr_rl.train.config import TrainConfig
    from silr_rl.train.recorder import Recorder
    from silr_rl.train.rollouts import Rollouts

# With a recovery's, the policy settles before the critic has learned what a charged battery is worth.
ENTROPY_BONUS = 0.2
_KEYS = ("horizon", "credit", "discount", "calls_per_tick", "max_proposals", "cost_weight", "safety_first", "foresight")


class OperationTask(RecoveryTask):
    """`suite` names a timeline."""

    defaults: ClassVar[Mapping[str, Any]] = {
        "suite": loading.ANM6EASY,
        "reward": upkeep.NAME,
        "credit": "value",
        "horizon": 96,
        "discount": 0.98,
        "safety_first": True,
    }
    former_defaults: ClassVar[Mapping[str, Any]] = {"safety_first": False}
    keys: ClassVar[Sequence[str]] = (*LANGUAGE_MODEL_KEYS, *_KEYS, "prompt", "readings", "constrained")
    shown: ClassVar[Sequence[str]] = ("policy", "calls_per_tick", "foresight", "discount", "prompt", "constrained")
    default_rewards = (upkeep.NAME, "geometric")
    credits = ("value",)
    logs = ()
    episodic = False
    measures = Measures(
        rate="clean_share",
        won="clean",
        total="ticks_due",
        unit="tick",
        heading="Ticks without a violation",
        axis="share of ticks without a violation",
        columns={"violation_ticks": ("violation ticks", ".0f"), **COST_COLUMNS},
        pooled=("violation_ticks",),
        curves={
            "violation_ticks": "share of ticks with a violation",
            "holds": "share of holds",
            "critic/error": "the critic's error",
        },
        purpose="on a simulator's timeline. It proposes tool calls that keep a system within its limits, at low cost",
        limits="No shield was used. `hold` does nothing, and `rule` is a fixed controller."
        " `silr operate --policy FOLDER` prompts the model as in training."
        " These results are from simulation: do not use it to operate real equipment.",
    )

    def __init__(self, config: "TrainConfig") -> None:
        Task.__init__(self, config)
        with located("suite"):
            source = _training_source(config)
            self.suite = loading.training_moments(source)
        stretches = source.stretches()
        self.ends = frozenset({own.start.tick + own.most for own in stretches} - {own.start.tick for own in stretches})
        with located("eval.suite"):
            self._held = held = (
                loading.load_timeline(config.eval.suite, config.foresight) if config.eval.suite else source.view("test")
            )
            self._stretches = held.stretches(config.eval.limit)
        if config.eval.suite and (config.prompt == "readings" or not self.uses_language_model):
            firsts = situate(held.timeline, [own.id for own in self._stretches], [own.start for own in self._stretches])
            with located("eval.suite"):
                require_fit(layout_of(self.suite), firsts)
        content = [(own.id, own.ticks, held.timeline.dump(own.start)) for own in self._stretches]
        self.training = Source(source.name, suite_digest(self.suite), len(starts := self.suite.starts()))
        self.evaluation = Source(held.name, hashlib.sha256(json.dumps(content).encode()).hexdigest(), len(content))
        alike = held.timeline.name == source.timeline.name
        self.held_out = not alike or (source.timeline.held_out and held.split not in (None, source.split))
        self.baselines = ("hold", *(["rule"] * ("rule" in held.timeline.baselines)))
        self.env, rng = Env(TickRules(get_gate("none"), config.calls_per_tick, config.max_proposals)), random.Random(0)
        seen = [made.step.after for made in self.env.step(starts, [random_call(own, rng) for own in starts])]
        priced = starts[0].violations.cost is not None
        self.reward = (
            get_reward(upkeep.upkeep_for(seen, config.cost_weight, config.safety_first))
            if config.reward == upkeep.NAME
            else get_reward(config.reward, rank_by_cost=priced)
        )
        self.files = source.files | {f"evaluation {role}": digest for role, digest in held.files.items()}
        self.files |= function_digests("reward", config.reward)

    @classmethod
    def grpo_defaults(cls, common: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**super().grpo_defaults(common), "entropy_coef": ENTROPY_BONUS}

    @staticmethod
    def reward_name(reward: Any) -> str:
        return upkeep.NAME if str(reward).lower() == upkeep.NAME else get_reward(reward).name

    @classmethod
    def check(cls, config: "TrainConfig") -> None:
        super().check(config)
        if config.discount == 1:
            raise InputError("discount: a timeline has no end, so it must be below 1")
        if config.cost_weight != 1 and config.reward != upkeep.NAME:
            raise InputError("cost_weight has no effect on another reward than upkeep")
        if launched().count > 1:
            raise InputError("training on a timeline runs in one process")

    @classmethod
    def idle_keys(cls, config: "TrainConfig") -> Iterable[tuple[str, str]]:
        yield from super().idle_keys(config)
        if config.reward != upkeep.NAME and config.names("safety_first"):
            yield "safety_first", "on another reward than upkeep"

    @staticmethod
    def training_suite(config: "TrainConfig") -> Suite:
        return loading.training_moments(_training_source(config))

    def make_rollouts(self, recorder: "Recorder", args: Any, style: Style, log_every: int) -> "Rollouts":
        from silr_rl.train.critic import ValueCredit
        from silr_rl.train.rollouts import Rollouts

        config, starts = self.config, self.suite.starts()
        safety_first = config.safety_first and config.reward == upkeep.NAME
        credit = ValueCredit(
            self.reward,
            starts,
            args.num_generations,
            config.discount,
            config.horizon,
            self.ends,
            safety_first,
            config.seed,
        )
        recorder.keep(credit.critic)
        return Rollouts(self.env, starts, style, credit, recorder, args, log_every=0)

    @staticmethod
    def status(metrics: Mapping[str, Any]) -> str:
        return (
            f"reward {metrics['score']:+.2f}; violation ticks {metrics['violation_ticks']:.1%},"
            f" holds {metrics['holds']:.0%},"
            f" error {metrics['verdicts/error']:.0%}; entropy {metrics['entropy'] or 0:.2f}"
        )

    def models(self, run: RunFolder) -> dict[str, ModelSource]:
        return {
            name: ModelSource(str(path), self.config.record())
            for name, path in (("warm", run.warm), ("trained", run.adapter))
        }

    def evaluate(
        self, policy: str | ModelSource, store: Path, processes: Processes
    ) -> tuple[Mapping[str, Any], Iterable[Mapping[str, Any]]]:
        timeline = self._held.timeline
        operator = make_shielded(policy, timeline, PolicyOptions(seed=self.config.seed))
        ticks = play_ticks(operator, timeline, self._stretches, store)
        # Ticks after a collapse count as violated. Those of one day are alike, which the intervals allow for.
        due = {f"{own.id} {n:07}": (own.id, n) for own in self._stretches for n in range(own.ticks)}
        clean = {name: n < len(ticks[own]) and not ticks[own][n]["violated"] for name, (own, n) in due.items()}
        numbers: dict[tuple[str, int], int] = {}
        days = {
            name: numbers.setdefault((own, n // timeline.ticks_per_day), len(numbers)) for name, (own, n) in due.items()
        }
        summary = summarize(timeline, self._stretches, ticks)
        results = {
            **summary,
            "timeline": self._held.name,
            "foresight": timeline.foresight,
            "clean_share": sum(clean.values()) / len(clean),
            "clean": sum(clean.values()),
            "ticks_due": len(clean),
            "ci95": list(rate_interval(clean, days)),
            "days": days,
            "outcomes": {name: "clean" if clean[name] else "violated" for name in sorted(clean)},
        }
        return results, (tick for played in ticks.values() for tick in played)


class NumericOperationTask(OperationTask, NumericTask):
    keys = (*_KEYS, "numeric")

    def models(self, run: RunFolder) -> dict[str, ModelSource]:
        return {{"warm": "untrained"}.get(name, name): own for name, own in super().models(run).items()}


def _training_source(config: "TrainConfig") -> loading.TimelineSplit:
    source = loading.load_timeline(config.suite, config.foresight)
    return replace(source, split=source.split or "train")
