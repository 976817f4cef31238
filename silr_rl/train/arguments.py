"""The `grpo` and `lora` sections, checked against TRL's and PEFT's own classes and turned into them."""

import dataclasses
import math
import os
import re
import sys
from collections.abc import Mapping
from copy import deepcopy
from enum import Enum
from pathlib import Path
from typing import Any, get_type_hints

import torch
from peft import LoraConfig
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from transformers import GenerationConfig, get_scheduler
from trl import GRPOConfig

from silr_rl.errors import InputError, brief, first_line, located, unknown
from silr_rl.models.loading import choose_dtype, default_device
from silr_rl.runtime.processes import LONGEST_WAIT, joined
from silr_rl.runtime.progress import log
from silr_rl.train.settings import MAX_SAMPLES

_RESERVED = {
    "grpo.output_dir": "use --out",
    "grpo.seed": "set `seed` at the top level",
    "grpo.resume_from_checkpoint": "use --resume",
    "grpo.hub_token": "it would be saved in the run folder; set HF_TOKEN in the environment",
    "grpo.model_init_kwargs.token": "it would be saved in the run folder; set HF_TOKEN in the environment",
    "grpo.model_init_kwargs.dtype": "set `dtype` at the top level",
    "grpo.eval_strategy": "evaluate a checkpoint with `silr eval`",
    "grpo.eval_on_start": "evaluate a checkpoint with `silr eval`",
    "grpo.remove_unused_columns": "the reward needs the `state` column",
    "lora.base_model_name_or_path": "set `model` at the top level",
    "lora.revision": "set grpo.model_init_kwargs.revision",
    "lora.inference_mode": "the adapter is to be trained",
    "lora.alora_invocation_tokens": "such an adapter cannot be merged, or run on shared prompts",
    "lora.arrow_config": "it routes among adapters that are already trained",
}
# TRL accepts any value for these, and fails only once training is under way.
_CHOICES = {
    "loss_type": ("grpo", "bnpo", "dr_grpo", "dapo", "cispo", "sapo", "luspo", "vespo"),
    "scale_rewards": ("group", "batch", "none"),
    "importance_sampling_level": ("token", "sequence"),
    "multi_objective_aggregation": ("sum_then_normalize", "normalize_then_sum"),
}
_POSITIVE = (
    "learning_rate",
    "temperature",
    "top_p",
    "max_completion_length",
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "num_generations",
    "num_iterations",
    "repetition_penalty",
    "r",
    "lora_alpha",
)
_NOT_NEGATIVE = ("beta", "entropy_coef", "epsilon", "top_k", "min_p", "weight_decay", "warmup_steps", "lora_dropout")
_AT_MOST = {
    **dict.fromkeys(("top_p", "min_p", "lora_dropout"), 1),
    **dict.fromkeys(("per_device_train_batch_size", "num_generations", "gradient_accumulation_steps"), MAX_SAMPLES),
    **dict.fromkeys(("steps_per_generation", "num_iterations"), MAX_SAMPLES),
    "max_completion_length": 2**20,
    "pad_to_multiple_of": 4_096,
    "dataloader_num_workers": 256,
    "r": 4_096,
}
# PEFT makes these from statistics that a pass over a data set must first collect.
_NEED_DATA = ("eva", "corda", "astra", "lora_ga")
# Short names from other tools, which spelling alone would not lead to.
_ALSO_CALLED = {"lr": "learning_rate", "steps": "max_steps", "rank": "r", "alpha": "lora_alpha"}


def make_grpo_config(grpo: Mapping[str, Any], out: Path, seed: int = 0, dtype: str = "auto") -> GRPOConfig:
    fields = _checked_fields("grpo", GRPOConfig, grpo)
    if fields["max_steps"] == 0:
        raise InputError("grpo.max_steps: must be above 0, or -1 to go by grpo.num_train_epochs")
    device = default_device(fields.get("use_cpu", False))
    by_hardware = {
        "use_cpu": device.type == "cpu",
        "bf16": choose_dtype(dtype, device) == torch.bfloat16 and not fields.get("fp16"),
        "dataloader_pin_memory": False,
        "disable_tqdm": True,
        "ddp_find_unused_parameters": False,
        "ddp_timeout": int(LONGEST_WAIT.total_seconds()),
    }
    # The launcher's precision would apply wherever ours is neither of the half ones.
    if (launcher := os.environ.pop("ACCELERATE_MIXED_PRECISION", "no")) != "no" and not by_hardware["bf16"]:
        log.warning("The launcher's mixed_precision of %s gives way to `dtype`, grpo.bf16 and grpo.fp16.", launcher)
    args = _construct("grpo", GRPOConfig, {**by_hardware, **fields, "output_dir": str(out), "seed": seed})
    for key, choices in _CHOICES.items():
        if getattr(args, key) not in choices:
            raise InputError(f"grpo.{key}: {unknown('value', getattr(args, key), choices)}")
    if not args.use_vllm:  # a misspelt key would be stored and never read
        known = [key for key in GenerationConfig().to_dict() if not key.startswith("_")]
        for key in args.generation_kwargs or ():
            if key not in known:
                raise InputError(f"grpo.generation_kwargs: {unknown('key', key, known)}")
    _check_batches(args)
    if args.n_gpu > 1:
        raise InputError("one process sees several GPUs; use `accelerate launch`, or set CUDA_VISIBLE_DEVICES=0")
    joined(args.world_size)
    return args


def _check_batches(args: GRPOConfig) -> None:
    batch = "grpo.per_device_train_batch_size"
    sizes = {
        f"{batch} × grpo.gradient_accumulation_steps": args.train_batch_size * args.gradient_accumulation_steps,
        f"grpo.generation_batch_size, or {batch} × grpo.steps_per_generation,": args.generation_batch_size
        // args.world_size,
    }
    for keys, size in sizes.items():
        if size > MAX_SAMPLES:
            raise InputError(f"{keys} asks a process for {size:,} samples at once, and the most is {MAX_SAMPLES:,}")


def check_optimizer(trainer: Any) -> None:
    """The trainer builds its optimiser and schedule only once training begins, so try them now."""
    args = trainer.args
    trainer.get_optimizer_cls_and_kwargs(args, trainer.model)
    stand_in = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=args.learning_rate)
    steps = max(args.max_steps, 1)
    get_scheduler(args.lr_scheduler_type, stand_in, args.get_warmup_steps(steps), steps, args.lr_scheduler_kwargs)


def make_lora_config(lora: Mapping[str, Any]) -> LoraConfig:
    given = deepcopy(dict(lora))  # PEFT edits the lists
    if re.fullmatch(r"pissa_niter_\d+", initialisation := str(given.get("init_lora_weights"))):
        # PEFT repeats the SVD at each load. The fast one is random, and would put the adapter on other base weights.
        given["init_lora_weights"] = "pissa"
    elif initialisation in _NEED_DATA:
        raise InputError(f"lora.init_lora_weights: {initialisation} needs a pass over a data set, which no run makes")
    fields = _checked_fields("lora", LoraConfig, given)
    if fields["task_type"] != "CAUSAL_LM":
        raise InputError("lora.task_type: a policy is a CAUSAL_LM")
    if isinstance(targets := fields["target_modules"], str) and "," in targets:
        raise InputError(f"lora.target_modules: put a list in brackets, as in [{targets}]")
    return _construct("lora", LoraConfig, fields)


def _construct(section: str, kind: Any, fields: Mapping[str, Any]) -> Any:
    try:
        return kind(**fields)
    except (ValueError, TypeError, ImportError) as error:
        raise InputError(f"{section}: {first_line(error)}") from error


def _checked_fields(section: str, kind: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    types = {field.name: field.type for field in dataclasses.fields(kind) if field.init}
    fields = {}
    for key, value in given.items():
        name = f"{section}.{key}"
        if key not in types:
            if _ALSO_CALLED.get(key) in types:
                raise InputError(f"unknown key {name!r}; did you mean '{section}.{_ALSO_CALLED[key]}'?")
            raise unknown("key", name, (f"{section}.{known}" for known in types))
        for path in [name, *(f"{name}.{inner}" for inner in (value if isinstance(value, dict) else ()))]:
            if path in _RESERVED:
                raise InputError(f"{path} cannot be set: {_RESERVED[path]}")
        with located(name):
            fields[key] = _convert(value, types[key], kind)
            _check_range(key, fields[key])
    return fields


def _check_range(key: str, value: Any) -> None:
    if key in _POSITIVE and not (value or 0) > 0:
        raise InputError(f"must be above 0, not {value}")
    if key in _NOT_NEGATIVE and (value or 0) < 0:
        raise InputError(f"must be at least 0, not {value}")
    if key in _AT_MOST and (value or 0) > _AT_MOST[key]:
        raise InputError(f"must be at most {_AT_MOST[key]:,}, not {value:,}")
    if key == "rank_pattern":
        for rank in (value or {}).values():
            _check_range("r", _convert(rank, int, LoraConfig))


def _convert(value: Any, annotation: Any, owner: Any) -> Any:
    """The value as the field's declared type. Dataclasses check no types, so a wrong one would surface mid-run."""
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"must be a finite number, not {value}")
    try:
        if isinstance(annotation, str):
            probe = type("Probe", (), {"__annotations__": {"field": annotation}})
            annotation = get_type_hints(probe, vars(sys.modules[owner.__module__]))["field"]
        adapter = TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))
    except (NameError, PydanticUserError):
        return value  # a type that only the library can check
    try:
        converted = adapter.validate_python(value)
    except ValidationError as error:
        if isinstance(value, bool) and annotation is str:
            return value  # TRL documents true and false for some text fields
        message = error.errors()[0]["msg"]
        raise InputError(f"{message[0].lower()}{message[1:]}, not {brief(value)}") from error
    if isinstance(value, bool) and not isinstance(converted, bool):
        raise InputError(f"expected a number, not {str(value).lower()}")
    # A number or an enum's name that was already right stays as written: for warmup_steps, 10 and 10.0 may differ.
    return value if isinstance(converted, Enum) or (converted == value and not isinstance(value, float)) else converted
