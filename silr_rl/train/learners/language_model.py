"""A language model with a LoRA adapter, trained by TRL. agent.py and respondent.py say what it reads and writes."""

import math
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from silr_rl.errors import InputError, located
from silr_rl.models.sources import ModelSource, model_folder, template_options
from silr_rl.runtime.progress import log
from silr_rl.store.runs import RunFolder
from silr_rl.train.learner import Learner, saved_models
from silr_rl.train.learners.model_settings import ModelSettings

if TYPE_CHECKING:  # these import torch, which waits for the quick checks
    from silr_rl.models.local import LocalModel
    from silr_rl.train.recorder import Recorder


class Prompts(NamedTuple):
    """The training rows, their prompts' tokens, and the first prompt as the model reads it. `encoder` made them."""

    rows: list[dict[str, Any]]
    tokens: list[list[int]]
    style: str
    first: str
    encoder: Any


class LanguageModel(Learner):
    settings: ModelSettings

    def __init__(self, settings: ModelSettings, task: Any, seed: int) -> None:
        super().__init__(settings, task, seed)
        self.dtype, self.has_warm_start = settings.dtype, settings.warm_start.adapter is not None

    @abstractmethod
    def prompts(self, network: Any, tokenizer: Any, args: Any) -> Prompts:
        """Refuses those that the model has no room or no tokens for."""

    @abstractmethod
    def trainer_options(self, encoder: Any, recorder: "Recorder", args: Any) -> dict[str, Any]:
        """Further arguments of the trainer, with `reward_funcs` among them."""

    def make_trainer(self, run: RunFolder, recorder: "Recorder", args: Any) -> Any:
        from datasets import Dataset

        from silr_rl.train.learners.lora import plain_initialisation
        from silr_rl.train.learners.muon import use_muon
        from silr_rl.train.trainer import SharedPromptTrainer

        model, tokenizer = self.load_trainable(args, run)
        prompts = self.prompts(model, tokenizer, args)
        # TRL drops a batch that it cannot fill, so a small suite is repeated.
        copies = math.ceil(args.generation_batch_size / args.num_generations / len(prompts.rows))
        with plain_initialisation(model.peft_config["default"]):  # TRL adds a second adapter, as the KL reference
            trainer = SharedPromptTrainer(
                model=model,
                processing_class=tokenizer,
                args=args,
                train_dataset=Dataset.from_list(prompts.rows * copies),
                share_prompts=self.settings.share_prompts,
                **self.trainer_options(prompts.encoder, recorder, args),
            )
        if self.settings.optimizer:
            use_muon(trainer)
        return trainer

    def preview(self, args: Any) -> dict[str, Any]:
        model, tokenizer = self.load_trainable(args, weights=False)
        prompts, (trainable, total) = self.prompts(model, tokenizer, args), model.get_nb_trainable_parameters()
        return {
            "parameters": {"trainable": trainable, "total": total},
            "prompt": prompts.style,
            "longest_start_prompt": max(map(len, prompts.tokens)),
            "max_tokens": args.max_completion_length,
            "first_prompt": prompts.first,
        }

    def load_trainable(self, args: Any, run: RunFolder | None = None, *, weights: bool = True) -> tuple[Any, Any]:
        """The base model with a fresh adapter, and its tokenizer."""
        from silr_rl.train.arguments import make_lora_config
        from silr_rl.train.learners.lora import adapt, check_adapter

        settings = self.settings
        make_lora_config(settings.lora)  # its faults are found before the weights are downloaded
        model, tokenizer = self.load_base(args, run, weights)
        model, ignored = adapt(model, settings.lora, settings.adapted_layers, settings.revision, self.seed)
        for problem in ignored:
            if not (run and run.is_run()):  # what has been trained with must still resume
                raise InputError(problem)
            log.warning("%s", problem)
        if settings.warm_start.adapter and not (run and run.warm.is_dir()):
            with located("warm_start.adapter"):
                check_adapter(model, model_folder(settings.warm_start.adapter))
        return model, tokenizer

    def load_base(self, args: Any, run: RunFolder | None, weights: bool) -> tuple[Any, Any]:
        start = self.settings.warm_start.adapter
        origin = start and RunFolder(Path(start).expanduser().resolve().parent)
        if origin and origin.is_run() and origin.base.is_dir():
            raise InputError(f"warm_start.adapter: {start} needs `prompt: readings`")
        return self._load(self._full_model(), args, weights=weights)

    def _full_model(self) -> str:
        folder = Path(self.settings.model).expanduser()
        if (folder / "adapter_config.json").is_file() or RunFolder(folder).is_run():
            raise InputError(f"model: {self.settings.model} holds an adapter or a run; name a full model")
        # An absolute path, so that the adapter finds its base from any working directory.
        return str(folder.resolve()) if folder.is_dir() else self.settings.model

    def _load(self, source: str, args: Any, **options: Any) -> tuple[Any, Any]:
        from silr_rl.models.loading import load_model, loading_options

        return load_model(source, args.device, self.dtype, **options, **loading_options(self.settings.grpo))

    def _local(self, network: Any, tokenizer: Any, style: str | None = None) -> "LocalModel":
        from silr_rl.models.local import LocalModel

        return LocalModel(network, tokenizer, template_options(dict(self.settings), style))

    def warm_up(self, trainer: Any, run: RunFolder) -> None:
        if adapter := self.settings.warm_start.adapter:
            log.info("Warm start: the adapter in %s", adapter)
            trainer.load_policy(model_folder(adapter))

    def models(self, run: RunFolder) -> dict[str, ModelSource]:
        base, warm = run.base if run.base.is_dir() else self.settings.model, {"warm": run.warm}
        return saved_models(run, base=base, **(warm if self.has_warm_start else {}), trained=run.adapter)

    def revision(self) -> str | None:
        from huggingface_hub import try_to_load_from_cache

        if Path(self.settings.model).expanduser().is_dir():
            return None
        cache = (self.settings.grpo.get("model_init_kwargs") or {}).get("cache_dir")
        cached = try_to_load_from_cache(self.settings.model, "config.json", cache, self.settings.revision)
        return Path(cached).parent.name if isinstance(cached, str) else None

    def resolved(self, model: Any) -> dict[str, Any]:
        return {"lora": model.peft_config["default"].to_dict()}
