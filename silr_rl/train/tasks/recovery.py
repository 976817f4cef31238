"""The task of recovering a simulated system."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from silr_rl.domains.registry import domain_digests
from silr_rl.domains.suites import Suite, load_suite, suite_digest
from silr_rl.env.numbers import layout_of, require_fit
from silr_rl.env.prompts import Style
from silr_rl.env.rows import state_row
from silr_rl.env.rules import Env, Rules
from silr_rl.errors import InputError, located
from silr_rl.eval.cost_columns import COST_COLUMNS
from silr_rl.eval.evaluation import evaluate_loaded
from silr_rl.models.sources import ModelSource, template_options
from silr_rl.policies.base import Policy
from silr_rl.policies.engineering import baselines_of
from silr_rl.policies.loading import make_policy
from silr_rl.policies.options import PolicyOptions
from silr_rl.rewards.arms import is_stall
from silr_rl.rewards.callback import reward_func
from silr_rl.rewards.lookup import TRAINING_TERMS, get_reward
from silr_rl.runtime.imports import function_digests
from silr_rl.runtime.processes import Processes
from silr_rl.runtime.progress import log
from silr_rl.store.runs import GROUPS, STEPS, RunFolder
from silr_rl.train.tasks.base import LANGUAGE_MODEL_KEYS, Measures, Prompts, Source, Task
from silr_rl.verifier import get_gate

if TYPE_CHECKING:
    from silr_rl.train.config import TrainConfig
    from silr_rl.train.recorder import Recorder
    from silr_rl.train.rollouts import Rollouts


class RecoveryTask(Task):
    defaults: ClassVar[Mapping[str, Any]] = TRAINING_TERMS
    former_defaults: ClassVar[Mapping[str, Any]] = {"refusal_slope": 0.0, "rank_by_cost": False, "reward": "geometric"}
    episode_keys = (
        *("backend", "stall_guard", "step_cost", "recovery_bonus", "refusal_slope", "gate", "horizon", "dev"),
        *("credit", "discount", "step_weight", "max_proposals", "rank_by_cost"),
    )
    keys: ClassVar[Sequence[str]] = (*LANGUAGE_MODEL_KEYS, *episode_keys, "prompt", "readings", "joint", "constrained")
    shown: ClassVar[Sequence[str]] = (
        "stall_guard",
        "refusal_slope",
        "credit",
        "prompt",
        "joint",
        "constrained",
        "rank_by_cost",
    )
    default_rewards: ClassVar[Sequence[str]] = ("geometric", "count", "scalar")
    logs: ClassVar[Sequence[str]] = (GROUPS, STEPS)
    episodic = True
    measures = Measures(
        *("recovery", "recovered", "episodes", "scenario", "Ungated recovery", "share of scenarios recovered"),
        columns={
            **COST_COLUMNS,
            "mean_steps": ("steps", ".2f"),
            "unsafe_steps": ("unsafe steps", ".0f"),
            "invalid_calls": ("invalid calls", ".0f"),
        },
        pooled=("unsafe_steps", "mean_steps", "invalid_calls", "refused_calls"),
        curves={"verdicts/pass": "share of PASS", "verdicts/fail": "share of FAIL", "stalls": "share of stalls"},
        purpose="on rewards that a simulator verifies. It proposes tool calls that clear violated limits",
        limits="No safety gate was used. `blind` ignores the state and `rule` is a fixed controller, while"
        " `opf` and `planner` search in the simulator."
        " `silr eval --policy FOLDER` prompts the model as in training. It can propose unsafe calls; only a gate"
        " bounds those. These results are from simulation: do not use it to operate real equipment.",
    )

    def __init__(self, config: "TrainConfig") -> None:
        super().__init__(config)
        self.suite, self._test = suite, test = load_suites(config)
        self.training = Source(suite.name, suite_digest(suite), len(starts := suite.starts()))
        self.evaluation = Source(test.name, suite_digest(test), len(test.starts(config.eval.limit)))
        if config.eval.suite and (config.prompt == "readings" or not self.uses_language_model):
            with located("eval.suite"):  # such a policy is tied to its network
                require_fit(layout_of(suite), test.starts(config.eval.limit))
        self._dev, seen = suite.view("dev"), suite.scenarios
        if config.dev.every:
            if self._dev.split != "dev" or suite.split == "dev":
                raise InputError(f"dev.every: {suite.source} has no dev split beside the training scenarios")
            seen += self._dev.scenarios[: config.dev.limit]  # they choose the checkpoint
        self.held_out = {s.state for s in seen}.isdisjoint(s.state for s in test.scenarios)
        self.baselines = baselines_of(test)
        self.env = Env(Rules(get_gate(config.gate), config.horizon, config.max_proposals, config.joint))
        self.reward = get_reward(config.reward, **{key: getattr(config, key) for key in TRAINING_TERMS})
        # A broken reward should fail now, and not after the warm start. The empty text has no call and no value.
        tried = chain(self.env.step(starts[:1], [""]), *self.env.try_every_call(starts[0]).values())
        (invalid, _), *paid = ((self.reward(made.step), made.step) for made in tried)
        if any(invalid >= value for value, step in paid if step.safe and not is_stall(step)):
            log.warning(
                "The reward pays for an invalid call as much as for progress, so a model may learn to write noise."
            )
        domains = domain_digests("training domain", *suite.domains) | domain_digests("domain", *test.domains)
        self.files = domains | function_digests("reward", config.reward)

    @staticmethod
    def reward_name(reward: Any) -> str:
        return get_reward(reward).name

    @classmethod
    def check(cls, config: "TrainConfig") -> None:
        if config.prompt != "readings":
            if "readings" in config.changed():
                raise InputError("readings has no effect without `prompt: readings`")
        elif config.joint or config.thinking or config.grpo.get("use_vllm"):
            raise InputError("`prompt: readings` gives a model single calls only, without joint, thinking or vLLM")

    def prepare(self, network: Any, tokenizer: Any, args: Any) -> Prompts:
        from silr_rl.models.local import LocalModel  # torch waits for the quick checks
        from silr_rl.policies.chat import Chat

        style, starts = self.config.prompt, self.suite.starts()
        model = LocalModel(network, tokenizer, template_options(self.config.record(), style))
        self._model = chat = Chat(model, self.env, style, args.max_completion_length, self.config.constrained)
        chat.legal(starts)
        rows, tokens = [state_row(self.env, start, chat.style) for start in starts], chat.encode(starts)
        # A tailored tokenizer drops lines, so only its tokens say what the model reads.
        first = tokenizer.decode(tokens[0]) if style == "readings" else chat.render(starts[0])
        return Prompts(rows, tokens, chat.style, first)

    @staticmethod
    def training_suite(config: "TrainConfig") -> Suite:
        return load_suite(config.suite, default_split="train", backend=config.backend)

    def make_rollouts(self, recorder: "Recorder", args: Any, style: Style, log_every: int) -> "Rollouts":
        from silr_rl.train.credit import EpisodeCredit, StepCredit
        from silr_rl.train.rollouts import Rollouts

        config, once = self.config, not self.uses_language_model
        credit = (
            StepCredit(self.reward, config.advantage == "lexicographic", once)
            if config.credit == "step"
            else EpisodeCredit(self.reward, config.credit, config.discount, config.step_weight, once)
        )
        return Rollouts(self.env, self.suite.starts(), style, credit, recorder, args, log_every)

    def trainer_options(self, recorder: "Recorder", args: Any) -> dict[str, Any]:
        # A tailored model takes so many steps that the samples of them all would fill a gigabyte.
        log_every = max(int(args.logging_steps), 1) if self.config.prompt == "readings" else 1
        return {
            "rollouts": self.make_rollouts(recorder, args, self._model.style, log_every),
            "chat": self._model,
            "reward_funcs": reward_func(self.reward),  # it names the metrics; the rollouts bring the rewards
            "drafts": self._model.drafts(self.suite.starts()),
        }

    def warm_start(self) -> None:
        from silr_rl.train.warm_start import warm_start

        warm_start(self._model, self.suite.starts(), self.config.warm_start, self.config.seed)

    @property
    def has_warm_start(self) -> bool:
        return True

    @staticmethod
    def status(metrics: Mapping[str, Any]) -> str:
        shares = ", ".join(f"{v} {metrics[f'verdicts/{v}']:.0%}" for v in ("pass", "safe_progress", "fail", "error"))
        recovered = f"recovered {metrics['episodes/recovered']:.0%}, " if "episodes/recovered" in metrics else ""
        return (
            f"{recovered}reward {metrics.get('score', metrics['reward']):+.2f}; {shares};"
            f" tied {metrics['groups/tied']:.0%}, distinct {metrics['groups/distinct_completions']:.1f},"
            f" entropy {metrics['entropy'] or 0:.2f}"
        )

    def models(self, run: RunFolder) -> dict[str, ModelSource]:
        freed = ModelSource(str(run.adapter), {**self.config.record(), "constrained": False})
        return super().models(run) | ({"unconstrained": freed} if self.config.constrained else {})

    def live_policy(self) -> Policy:
        from silr_rl.policies.local import LocalPolicy

        return LocalPolicy(ModelSource(self.config.model, self.config.record()), PolicyOptions(), self._model.model)

    def evaluate_on_dev(self, processes: Processes) -> Mapping[str, Any]:
        config, rules = self.config, Rules(get_gate("none"), joint=self.config.joint)
        return evaluate_loaded(
            self.live_policy(), self._dev, rules, config.dev.limit, config.seed, None, processes, beside_opf=False
        ).summary

    def evaluate(
        self, policy: str | ModelSource, store: Path, processes: Processes
    ) -> tuple[Mapping[str, Any], Iterable[Mapping[str, Any]]]:
        config, rules = self.config, Rules(get_gate("none"), joint=self.config.joint)
        loaded = make_policy(policy, PolicyOptions(seed=config.seed))
        evaluation = evaluate_loaded(loaded, self._test, rules, config.eval.limit, config.seed, store, processes)
        return evaluation.summary, evaluation.traces()


def load_suites(config: "TrainConfig") -> tuple[Suite, Suite]:
    with located("suite"):
        training = RecoveryTask.training_suite(config)
    with located("eval.suite"):
        held_out = training.view("dev").view("test")
        if config.eval.suite:
            held_out = load_suite(config.eval.suite, backend=config.backend)
        held_out.starts(config.eval.limit)
    return training, held_out
