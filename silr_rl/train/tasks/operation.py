"""The task of operating a timeline."""

import hashlib
import json
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import domain_digests
from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import Suite, load_suite, suite_digest
from silr_rl.env.prompts import Style
from silr_rl.env.rules import Env, Rules
from silr_rl.errors import InputError, located
from silr_rl.eval.proportions import rate_interval
from silr_rl.models.sources import ModelSource
from silr_rl.operation.operating import make_shielded
from silr_rl.operation.summary import summarize
from silr_rl.operation.ticks import play_ticks
from silr_rl.policies.baselines import random_call
from silr_rl.policies.loading import make_policy
from silr_rl.policies.options import PolicyOptions
from silr_rl.rewards import upkeep
from silr_rl.rewards.lookup import get_reward
from silr_rl.runtime.imports import function_digests
from silr_rl.runtime.processes import Processes, launched
from silr_rl.timelines.loading import ANM6EASY, TRAINING_STARTS, TimelineSplit, load_timeline, training_moments
from silr_rl.timelines.power import PowerTimeline
from silr_rl.timelines.ticks import TickRules, situate
from silr_rl.train.choices import moments_of_choice
from silr_rl.train.settings import ANY_CASE, IdleKeys
from silr_rl.train.task import Data, EpisodeSettings, EpisodeTask, Evaluated, Playout, Suites
from silr_rl.verifier import get_gate

if TYPE_CHECKING:  # these import torch, which waits for the quick checks
    from silr_rl.train.recorder import Recorder
    from silr_rl.train.rollouts import Rollouts

_UNREAD_UNDER = {"value": ("playout", "rehearse"), "playout": ("discount", "cost_weight", "safety_first")}


class OperationSettings(EpisodeSettings):
    """`suite` names a timeline."""

    suite: str = Field(default=ANM6EASY, min_length=1)
    reward: str | Callable[..., float] = upkeep.NAME
    credit: Annotated[Literal["value", "playout"], ANY_CASE] = "value"
    horizon: int = Field(default=96, ge=1, le=100_000)
    discount: float = Field(default=0.98, ge=0)
    calls_per_tick: int = Field(default=1, ge=1, le=100)
    max_proposals: int = Field(default=3, ge=1, le=1_000)
    cost_weight: float = Field(default=1.0, gt=0, le=1e6)
    safety_first: bool = True
    foresight: bool = False
    playout: Playout = Playout()
    rehearse: Suites | None = None

    @field_validator("discount")
    @classmethod
    def _sums_stay_finite(cls, discount: float) -> float:
        if discount >= 1:
            raise ValueError("a timeline has no end, so it must be below 1")
        return discount

    @staticmethod
    def reward_name(reward: Any) -> str:
        return upkeep.NAME if str(reward).lower() == upkeep.NAME else get_reward(reward).name

    @property
    def rules(self) -> Rules:
        return TickRules(get_gate("none"), self.calls_per_tick, self.max_proposals)

    def idle_keys(self) -> IdleKeys:
        for key in _UNREAD_UNDER[self.credit]:
            yield key, f"with `credit: {self.credit}`"
        if self.reward != upkeep.NAME:
            yield from [("reward", "with `credit: playout`")] * (self.credit == "playout")
            yield from ((key, "on another reward than upkeep") for key in ("cost_weight", "safety_first"))


class OperationTask(EpisodeTask):
    """`ends` has the ticks at which the data of a training episode stops."""

    settings_type = OperationSettings
    keeps_time = True
    # With a recovery's bonus, the policy settles before the critic has learned what a charged battery is worth.
    grpo: ClassVar[Mapping[str, Any]] = {"entropy_coef": 0.2}
    default_rewards = (upkeep.NAME, "geometric")
    unevaluated = ("base", "unconstrained")
    settings: OperationSettings

    def __init__(self, settings: OperationSettings, seed: int) -> None:
        super().__init__(settings, seed)
        if launched().count > 1:
            raise InputError("training on a timeline runs in one process")
        self.env = Env(settings.rules)
        with located("suite"):
            source = load_timeline(settings.suite, settings.foresight)
            source = replace(source, split=source.split or "train")
            if settings.credit == "value" and any(stretch.own for stretch in source.stretches(1)):
                raise InputError(f"the critic of `credit: value` takes one network, and {source.name} has many")
            self.suite = training_moments(source) if settings.credit == "value" else self._for_playouts(source)
        rehearsed = self._rehearse(settings.rehearse) if settings.rehearse else []
        stretches = source.stretches()
        self.ends = frozenset({s.start.tick + s.most for s in stretches} - {s.start.tick for s in stretches})
        with located("eval.suite"):
            named = settings.eval.suite
            self._test = test = load_timeline(named, settings.foresight) if named else source.view("test")
            self._stretches = test.stretches(settings.eval.limit)
        content = [(s.id, s.ticks, (s.own or test.timeline).dump(s.start)) for s in self._stretches]
        self.training = Data(source.name, suite_digest(self.suite), len(starts := self.suite.starts()))
        self.evaluation = Data(test.name, hashlib.sha256(json.dumps(content).encode()).hexdigest(), len(content))
        alike = test.timeline.name == source.timeline.name
        self.held_out = not alike or (source.timeline.held_out and test.split not in (None, source.split))
        self.baselines = ("hold", "rule") if "rule" in test.timeline.baselines else ("hold",)
        rng, starts = random.Random(0), starts[:TRAINING_STARTS]
        seen = [made.step.after for made in self.env.step(starts, [random_call(start, rng) for start in starts])]
        self.reward = (
            get_reward(upkeep.upkeep_for(seen, settings.cost_weight, settings.safety_first))
            if settings.reward == upkeep.NAME
            else get_reward(settings.reward, rank_by_cost=starts[0].violations.cost is not None)
        )
        self.files = source.files | {f"evaluation {role}": digest for role, digest in test.files.items()}
        self.files |= function_digests("reward", settings.reward) | domain_digests("rehearsed domain", *rehearsed)

    def _for_playouts(self, source: TimelineSplit) -> Suite:
        if not isinstance(source.timeline, PowerTimeline):
            raise InputError("`credit: playout` takes the timeline of a power grid, without orders")
        with located("playout.policy"):
            self._finisher = make_policy(self.settings.playout.policy, PolicyOptions(seed=self.seed), source.timeline)
        return moments_of_choice(source, self.env, self._finisher)

    def _rehearse(self, suites: Suites) -> Sequence[Domain[Any]]:
        """Frozen scenarios become a third of the starts, so that a model keeps what it learned on them."""
        with located("rehearse"):
            frozen = load_suite(suites, default_split="train")
            self.settings.playout.finisher(self.seed).check(self.env, frozen.starts())
        moments, scenarios = self.suite.everything, frozen.scenarios
        drawn = random.Random(0).sample(scenarios, min(len(scenarios), len(moments) // 2 or 1))
        self.suite = replace(self.suite, everything=(*moments, *(replace(s, id=f"rehearsed {s.id}") for s in drawn)))
        return frozen.domains

    def rollouts(self, recorder: "Recorder", args: Any, style: Style, log_every: int, score_once: bool) -> "Rollouts":
        from silr_rl.train.critic import ValueCredit
        from silr_rl.train.day_playouts import DayCredit, rehearsal
        from silr_rl.train.rollouts import Rollouts

        settings, starts, size = self.settings, self.suite.starts(), args.num_generations
        if settings.credit == "playout":
            playouts = DayCredit(
                self.reward,
                env=self.env,
                finisher=self._finisher,
                cost_weight=settings.playout.cost_weight,
                ticks=settings.horizon,
                rehearsal=rehearsal(settings.playout.finisher(self.seed), settings.playout.cost_weight),
            )
            return Rollouts(self.env, starts, style, playouts, recorder, args, log_every=0)
        safety_first = settings.safety_first and settings.reward == upkeep.NAME
        credit = ValueCredit(
            self.reward, starts, size, settings.discount, settings.horizon, self.ends, safety_first, self.seed
        )
        recorder.keep(credit.critic)
        return Rollouts(self.env, starts, style, credit, recorder, args, log_every=0)

    def status(self, metrics: Mapping[str, Any]) -> str:
        entropy = f"entropy {metrics['entropy'] or 0:.2f}"
        if self.settings.credit == "playout":
            return f"reward {metrics['reward']:+.2f}; regret {metrics['regret']:.2f}; {entropy}"
        return (
            f"reward {metrics['score']:+.2f}; violation ticks {metrics['violation_ticks']:.1%},"
            f" holds {metrics['holds']:.0%},"
            f" error {metrics['verdicts/error']:.0%}; {entropy}"
        )

    def evaluation_starts(self) -> Sequence[Situation]:
        timelines = [stretch.own or self._test.timeline for stretch in self._stretches]
        return situate(timelines, [s.id for s in self._stretches], [s.start for s in self._stretches])

    def evaluate(self, policy: str | ModelSource, store: Path, processes: Processes) -> Evaluated:
        timeline = self._test.timeline
        operator = make_shielded(policy, timeline, PolicyOptions(seed=self.seed))
        ticks = play_ticks(operator, timeline, self._stretches, store)
        # Ticks after a collapse count as violated. Those of one day are alike, which the intervals allow for.
        clean, days, numbers = dict[str, bool](), dict[str, int](), dict[tuple[str, int], int]()
        for stretch in self._stretches:
            for n in range(stretch.ticks):
                name, played = f"{stretch.id} {n:07}", ticks[stretch.id]
                clean[name] = n < len(played) and not played[n]["violated"]
                days[name] = numbers.setdefault((stretch.id, n // timeline.ticks_per_day), len(numbers))
        results = {
            **summarize(timeline, self._stretches, ticks),
            "timeline": self._test.name,
            "foresight": timeline.foresight,
            "clean_share": sum(clean.values()) / len(clean),
            "clean": sum(clean.values()),
            "ticks_due": len(clean),
            "ci95": list(rate_interval(clean, days)),
            "days": days,
            "outcomes": {name: "clean" if clean[name] else "violated" for name in sorted(clean)},
        }
        return results, (tick for played in ticks.values() for tick in played)
