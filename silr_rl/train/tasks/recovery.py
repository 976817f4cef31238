"""The task of recovering a simulated system."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from silr_rl.domains.registry import domain_digests
from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import Suite, load_suite, suite_digest
from silr_rl.env.prompts import Style
from silr_rl.env.rules import Env, Rules
from silr_rl.errors import InputError, brief, located, one_of
from silr_rl.eval.evaluation import evaluate_loaded
from silr_rl.models.sources import ModelSource
from silr_rl.policies.base import Policy
from silr_rl.policies.baselines import baselines_of
from silr_rl.policies.loading import make_policy
from silr_rl.policies.options import PolicyOptions
from silr_rl.rewards.arms import RECOVERY_BONUS, REFUSAL_SLOPE, STEP_COST, SUMMABLE, is_stall
from silr_rl.rewards.lookup import TRAINING_TERMS, CostRanking, get_reward
from silr_rl.runtime.imports import function_digests
from silr_rl.runtime.processes import Processes
from silr_rl.runtime.progress import log
from silr_rl.store.runs import GROUPS, STEPS
from silr_rl.train.settings import ANY_CASE, IdleKeys, Settings
from silr_rl.train.task import Data, EpisodeSettings, EpisodeTask, Evaluated, FinalEvaluation, Playout, Suites
from silr_rl.verifier import get_gate

if TYPE_CHECKING:  # these import torch, which waits for the quick checks
    from silr_rl.train.recorder import Recorder
    from silr_rl.train.rollouts import Rollouts

# The kinds of credit that read each key.
_READ_UNDER = {
    "max_proposals": ("playout", "episode", "return_to_go", "episode_step"),
    "discount": ("return_to_go", "episode_step"),
    "step_weight": ("episode_step",),
    "playout": ("playout",),
}


class EvaluationOnSuites(FinalEvaluation):
    suite: Suites | None = None  # type: ignore[assignment]
    baselines: list[Annotated[str, ANY_CASE]] | None = None


class Dev(Settings):
    """Ungated evaluation on the dev split during training. `patience` counts evaluations without a new best."""

    every: int = Field(default=0, ge=0)
    limit: int | None = Field(default=None, ge=1)
    patience: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _needs_every(self) -> Self:
        if not self.every and (self.limit or self.patience):
            raise ValueError("limit and patience have no effect without dev.every")
        return self


class RecoverySettings(EpisodeSettings):
    suite: Suites = "anm"  # type: ignore[assignment]
    eval: EvaluationOnSuites = EvaluationOnSuites()
    backend: str | None = None
    stall_guard: bool = True
    step_cost: float = STEP_COST
    recovery_bonus: float = RECOVERY_BONUS
    refusal_slope: float = Field(default=REFUSAL_SLOPE, ge=0)
    rank_by_cost: Annotated[CostRanking, ANY_CASE] = "auto"
    gate: str = "structured"
    horizon: int = Field(default=4, ge=1, le=100_000)
    credit: Annotated[Literal["step", "playout", "episode", "return_to_go", "episode_step"], ANY_CASE] = "step"
    discount: float = Field(default=0.95, ge=0, le=1)
    step_weight: float = Field(default=1.0, ge=0)
    max_proposals: int = Field(default=3, ge=1, le=1_000)
    playout: Playout = Playout()
    joint: bool = False
    dev: Dev = Dev()

    @model_validator(mode="before")
    @classmethod
    def _reward_for_the_credit(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"reward": "geometric" if str(given.get("credit", "step")).lower() == "step" else SUMMABLE, **given}

    @field_validator("gate")
    @classmethod
    def _known_gate(cls, gate: str) -> str:
        return get_gate(gate).name

    @field_validator("rank_by_cost", mode="wrap")
    @classmethod
    def _in_one_message(cls, given: Any, convert: Callable[[Any], CostRanking]) -> CostRanking:
        try:
            return convert(given)
        except ValueError:
            raise ValueError(f"expected auto, true or false, not {brief(given)}") from None

    @property
    def rules(self) -> Rules:
        return Rules(get_gate(self.gate), self.horizon, self.max_proposals, self.joint)

    def idle_keys(self) -> IdleKeys:
        for key, credits in _READ_UNDER.items():
            if self.credit not in credits:
                yield key, f"with `credit: {self.credit}`; remove it, or use credit {' or '.join(credits)}"


class RecoveryTask(EpisodeTask):
    settings_type = RecoverySettings
    default_rewards = ("geometric", "count", "scalar")
    logs = (GROUPS, STEPS)
    settings: RecoverySettings

    def __init__(self, settings: RecoverySettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.suite, self._test = suite, test = load_suites(settings.suite, settings.eval.suite, settings.backend)
        self.training = Data(suite.name, suite_digest(suite), len(starts := suite.starts()))
        with located("eval.suite"):
            self.evaluation = Data(test.name, suite_digest(test), len(self.evaluation_starts()))
        self._dev, seen = suite.view("dev"), suite.scenarios
        if settings.dev.every:
            for part in suite.parts or [suite]:
                if part.view("dev").split != "dev" or part.split == "dev":
                    raise InputError(f"dev.every: {part.source} has no dev split beside the training scenarios")
            seen += self._dev.first(settings.dev.limit)  # they choose the checkpoint
        trained_on = {(s.domain.name, s.state) for s in seen}
        self.held_out = trained_on.isdisjoint((s.domain.name, s.state) for s in test.scenarios)
        self.baselines = offered = baselines_of(test)
        if settings.eval.baselines is not None:
            with located("eval.baselines"):
                self.baselines = [one_of("baseline", name, offered) for name in dict.fromkeys(settings.eval.baselines)]
        self.env, self._ungated = Env(settings.rules), Rules(get_gate("none"), joint=settings.joint)
        self.reward = get_reward(settings.reward, **settings.model_dump(include=set(TRAINING_TERMS)))
        self._try_reward(starts[0])
        self._finisher = settings.playout.finisher(seed)
        if settings.credit == "playout":
            with located("playout.policy"):
                self._finisher.check(self.env, starts)
        domains = domain_digests("training domain", *suite.domains) | domain_digests("domain", *test.domains)
        self.files = domains | function_digests("reward", settings.reward)

    def _try_reward(self, start: Situation) -> None:
        """A broken reward should fail now, and not after the warm start. The empty text has no call and no value."""
        tried = chain(self.env.step([start], [""]), *self.env.try_every_call(start).values())
        (invalid, _), *paid = ((self.reward(made.step), made.step) for made in tried)
        if any(invalid >= value for value, step in paid if step.safe and not is_stall(step)):
            log.warning(
                "The reward pays for an invalid call as much as for progress, so a model may learn to write noise."
            )

    def rollouts(self, recorder: "Recorder", args: Any, style: Style, log_every: int, score_once: bool) -> "Rollouts":
        from silr_rl.train.credit import Credit, EpisodeCredit, StepCredit
        from silr_rl.train.playouts import PlayoutCredit
        from silr_rl.train.rollouts import Rollouts

        settings = self.settings
        credit: Credit
        if settings.credit == "step":
            credit = StepCredit(self.reward, settings.advantage == "lexicographic", score_once)
        elif settings.credit == "playout":
            weight = settings.playout.cost_weight
            credit = PlayoutCredit(self.reward, env=self.env, finisher=self._finisher, cost_weight=weight)
        else:
            credit = EpisodeCredit(self.reward, settings.credit, settings.discount, settings.step_weight, score_once)
        return Rollouts(self.env, self.suite.starts(), style, credit, recorder, args, log_every)

    def status(self, metrics: Mapping[str, Any]) -> str:
        shares = ", ".join(f"{v} {metrics[f'verdicts/{v}']:.0%}" for v in ("pass", "safe_progress", "fail", "error"))
        recovered = f"recovered {metrics['episodes/recovered']:.0%}, " if "episodes/recovered" in metrics else ""
        return (
            f"{recovered}reward {metrics.get('score', metrics['reward']):+.2f}; {shares};"
            f" tied {metrics['groups/tied']:.0%}, distinct {metrics['groups/distinct_completions']:.1f},"
            f" entropy {metrics['entropy'] or 0:.2f}"
        )

    def watch(self, trainer: Any, recorder: "Recorder", policy: Callable[[], Policy]) -> None:
        from silr_rl.train.recorder import DevEvaluation

        dev, processes = self.settings.dev, Processes(trainer.args.process_index, trainer.args.world_size)
        if dev.every:
            evaluation = DevEvaluation(
                trainer, recorder, lambda: self.evaluate_on_dev(policy(), processes), dev.every, dev.patience
            )
            trainer.add_callback(evaluation)

    def evaluate_on_dev(self, policy: Policy, processes: Processes) -> Mapping[str, Any]:
        limit = self.settings.dev.limit
        found = evaluate_loaded(policy, self._dev, self._ungated, limit, self.seed, None, processes, beside_opf=False)
        return found.summary

    def evaluation_starts(self) -> Sequence[Situation]:
        return self._test.starts(self.settings.eval.limit)

    def evaluate(self, policy: str | ModelSource, store: Path, processes: Processes) -> Evaluated:
        loaded, limit = make_policy(policy, PolicyOptions(seed=self.seed)), self.settings.eval.limit
        evaluation = evaluate_loaded(loaded, self._test, self._ungated, limit, self.seed, store, processes)
        return evaluation.summary, evaluation.traces()


def load_suites(suite: Suites, eval_suite: Suites | None, backend: str | None) -> tuple[Suite, Suite]:
    """The one to train on, and the one to evaluate on."""
    with located("suite"):
        training = load_suite(suite, default_split="train", backend=backend)
    with located("eval.suite"):
        return training, load_suite(eval_suite, backend=backend) if eval_suite else training.view("dev").view("test")
