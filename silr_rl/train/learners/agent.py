"""A language model that is shown situations and writes tool calls."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, ValidationInfo, model_validator

from silr_rl.env.prompts import BRIEFINGS, Style, default_max_tokens
from silr_rl.env.rows import state_row
from silr_rl.errors import InputError, located
from silr_rl.models.sources import ModelSource
from silr_rl.policies.base import Policy
from silr_rl.policies.options import PolicyOptions
from silr_rl.rewards.callback import reward_func
from silr_rl.store.runs import RunFolder
from silr_rl.train.checkpoints import saved_whole
from silr_rl.train.learners.language_model import LanguageModel, Prompts
from silr_rl.train.learners.model_settings import Drills, ModelSettings, Readings
from silr_rl.train.learners.teacher import Teacher, load_teacher
from silr_rl.train.settings import ANY_CASE, IdleKeys
from silr_rl.train.task import EpisodeTask

if TYPE_CHECKING:  # it imports torch, which waits for the quick checks
    from silr_rl.train.recorder import Recorder


class AgentSettings(ModelSettings):
    prompt: Annotated[Style, ANY_CASE] = "compact"
    readings: Readings = Readings()
    drills: Drills = Drills()
    constrained: bool = False
    exploration: float = Field(default=0.0, ge=0)

    @model_validator(mode="after")
    def _fits_the_task(self, info: ValidationInfo) -> Self:
        joint = info.context is not None and info.context.rules.joint
        if self.prompt == "readings" and (joint or self.thinking or self.grpo.get("use_vllm")):
            raise ValueError("`prompt: readings` gives a model single calls only, without joint, thinking or vLLM")
        if self.prompt in BRIEFINGS and joint:
            raise ValueError("a briefing offers one move at a time, so it does not go with `joint`")
        if self.exploration and (
            self.prompt not in BRIEFINGS or self.constrained or self.thinking or self.grpo.get("use_vllm")
        ):
            raise ValueError("`exploration` is for a briefing's moves, without constrained, thinking or vLLM")
        if self.drills.steps and (self.prompt != "briefing" or self.constrained or self.thinking):
            raise ValueError("`drills` are for `prompt: briefing`, without constrained or thinking")
        if self.grpo["max_completion_length"] is None:
            self.grpo["max_completion_length"] = default_max_tokens(self.prompt, self.thinking, joint)
        return self

    def idle_keys(self) -> IdleKeys:
        yield from super().idle_keys()
        if not self.drills.steps:
            yield "drills", "with drills.steps at 0"
        if self.prompt != "readings":
            yield "readings", "without `prompt: readings`"


class Agent(LanguageModel):
    """With `prompt: readings` its base is a tailored model, which the run saves."""

    settings_type = AgentSettings
    trains_for = EpisodeTask
    settings: AgentSettings
    task: EpisodeTask

    def __init__(self, settings: AgentSettings, task: EpisodeTask, seed: int) -> None:
        super().__init__(settings, task, seed)
        self.has_warm_start, self._tailored = True, settings.prompt == "readings"
        if self._tailored:
            task.layout_for("`prompt: readings`")
        if task.keeps_time and (settings.drills.steps or settings.warm_start.teacher):
            raise InputError("drills and a teacher are for `task: recovery`; remove them, or that task")
        if settings.prompt in BRIEFINGS:
            for key, start in (("suite", task.suite.starts), ("eval.suite", task.evaluation_starts)):
                with located(key):
                    task.env.prompts([here for here in start() if not here.domain.briefs], settings.prompt)
        self._teacher: Teacher | None = None

    def prompts(self, network: Any, tokenizer: Any, args: Any) -> Prompts:
        from silr_rl.policies.chat import Chat

        style, env, starts = self.settings.prompt, self.task.env, self.task.suite.starts()
        model = self._local(network, tokenizer, style)
        chat = Chat(model, env, style, args.max_completion_length, self.settings.constrained)
        chat.legal(starts)
        rows = [state_row(env, start, chat.style) for start in starts]
        # Briefings are all of about one length, and each takes a batch of power flows.
        tokens = chat.encode(starts[:: len(starts) // 256 + 1] if style in BRIEFINGS else starts)
        # A tailored tokenizer drops lines, so only its tokens say what the model reads.
        first = tokenizer.decode(tokens[0]) if self._tailored else chat.render(starts[0])
        return Prompts(rows, tokens, chat.style, first, chat)

    def trainer_options(self, encoder: Any, recorder: "Recorder", args: Any) -> dict[str, Any]:
        # A tailored model takes so many steps that the samples of them all would fill a gigabyte.
        log_every = max(int(args.logging_steps), 1) if self._tailored else 1
        return {
            "rollouts": self.task.rollouts(recorder, args, encoder.style, log_every, score_once=False),
            "chat": encoder,
            "exploration": self.settings.exploration,
            "reward_funcs": reward_func(self.task.reward),  # it names the metrics; the rollouts bring the rewards
            "drafts": encoder.drafts(self.task.suite.starts()),
        }

    def make_trainer(self, run: RunFolder, recorder: "Recorder", args: Any) -> Any:
        if not run.warm.is_dir():
            self._teacher = self._load_teacher()
        trainer = super().make_trainer(run, recorder, args)
        self.task.watch(trainer, recorder, lambda: self._as_policy(trainer))
        return trainer

    def _as_policy(self, trainer: Any) -> Policy:
        from silr_rl.policies.local import LocalPolicy

        source = ModelSource(self.settings.model, {**self.settings.model_dump(), "joint": self.task.env.rules.joint})
        return LocalPolicy(source, PolicyOptions(), trainer.chat.model)

    def preview(self, args: Any) -> dict[str, Any]:
        self._load_teacher()
        return super().preview(args)

    def _load_teacher(self) -> Teacher | None:
        settings, task = self.settings.warm_start, self.task
        if not settings.teacher or settings.adapter:
            return None
        with located("warm_start.teacher"):
            held_out = task.evaluation_starts() if task.held_out else ()
            return load_teacher(
                settings.teacher, task.env, task.suite.starts(), held_out, self.settings.prompt, self.seed
            )

    def load_base(self, args: Any, run: RunFolder | None, weights: bool) -> tuple[Any, Any]:
        """A tailored model that is stored with the run or with its warm start is used again."""
        from silr_rl.models.loading import base_of, loading_options
        from silr_rl.train.learners.readings import check_inherited, tailor_to

        if not self._tailored:
            return super().load_base(args, run, weights)
        source, settings = self._full_model(), self.settings
        if "quantization_config" in loading_options(settings.grpo):
            raise InputError("`prompt: readings` saves a model of its own, and takes no quantization_config")
        if run and run.base.is_dir():
            model, tokenizer = self._load(str(run.base), args, weights=weights)
        elif start := settings.warm_start.adapter:
            with located("warm_start.adapter"):
                model, tokenizer = self._load(base_of(str(Path(start).expanduser())), args, weights=weights)
                check_inherited(model, tokenizer, settings.readings, self.task.suite)
        else:
            model, _ = self._load(source, args, weights=weights, chat=False)
            tokenizer = tailor_to(self.task.suite, model, settings.readings)
        if run:
            model.name_or_path = str(run.base.resolve())
        return model, tokenizer

    def warm_up(self, trainer: Any, run: RunFolder) -> None:
        import torch

        from silr_rl.train.learners.warm_start import checkpointing, drill, warm_start

        super().warm_up(trainer, run)
        settings = self.settings.warm_start
        # GRPO must draw the same samples if it is resumed from the saved warm start, so neither part may use up any.
        if self._tailored and not run.base.is_dir():
            with torch.random.fork_rng([]), saved_whole(run.base) as folder:
                # Loaded anew, since the trainer's model holds an adapter.
                model, tokenizer = self.load_base(trainer.args, None, weights=True)
                model.save_pretrained(folder)
                tokenizer.save_pretrained(folder)
        if settings.steps and not settings.adapter:
            with torch.random.fork_rng([]), checkpointing(trainer.model, trainer.args):
                warm_start(trainer.chat, self.task.suite.starts(), self.settings, self.seed, self._teacher)
        if (drills := self.settings.drills).steps:
            with torch.random.fork_rng([]), checkpointing(trainer.model, trainer.args):
                drill(
                    trainer.chat, self._as_policy(trainer), self.task.suite.starts(), self.settings, drills, self.seed
                )

    def models(self, run: RunFolder) -> dict[str, ModelSource]:
        freed = ModelSource(str(run.adapter), {**run.read_config(), "constrained": False})
        return super().models(run) | ({"unconstrained": freed} if self.settings.constrained else {})
