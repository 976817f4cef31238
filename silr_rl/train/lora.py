"""Giving a model the adapter that the `lora` section and `adapted_layers` ask for."""

import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from peft import get_peft_model
from torch import nn
from transformers import Conv1D, set_seed

from silr_rl.errors import InputError, first_line, listing, unknown
from silr_rl.runtime.progress import log
from silr_rl.train.arguments import make_lora_config
from silr_rl.train.config import LORA_DEFAULTS, TrainConfig

# PEFT only warns of a setting that it ignores, or that it could not merge after the training.
_IGNORED = re.compile(r"ignored|no modules were excluded|no \w+ was matched|won't be possible|no tied modules")


def adapt(model: Any, config: TrainConfig, *, begun: bool = False) -> Any:
    """The model with a fresh adapter. A run that has `begun` may hold settings without an effect."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        lora = make_lora_config(config)
        lora.revision = (config.grpo.get("model_init_kwargs") or {}).get("revision")
        if config.lora["target_modules"] == LORA_DEFAULTS["target_modules"] and _absent(model, lora.target_modules):
            lora.target_modules = _linear_layers(model)
            log.info("This model has other modules than the default targets, so its linear layers are adapted")
        listed = not isinstance(lora.target_modules, str | None)
        if listed:
            _require_modules(model, "target_modules", lora.target_modules)
        if not begun:
            _require_modules(model, "modules_to_save", lora.modules_to_save or ())
        if listed and config.adapted_layers < 1 and lora.layers_to_transform is None:
            depth = model.config.get_text_config().num_hidden_layers
            lora.layers_to_transform = list(range(depth - math.ceil(config.adapted_layers * depth), depth))
        set_seed(config.seed)
        try:
            with plain_initialisation(lora) if model.device.type == "meta" else nullcontext():
                adapted = get_peft_model(model, lora)
        except (ValueError, TypeError, ImportError) as error:
            raise InputError(f"lora: {first_line(error)}") from error
    ignored = [f"lora: {first_line(note.message)}" for note in caught if _IGNORED.search(str(note.message))]  # type: ignore[arg-type]
    for problem in (*ignored, *_unreached(adapted, config)):
        if not begun:
            raise InputError(problem)
        log.warning("%s", problem)
    return adapted


@contextmanager
def plain_initialisation(lora: Any) -> Iterator[None]:
    """An adapter that is added inside neither reads the base weights nor, as PiSSA does, takes a part of them."""
    initialisation = lora.init_lora_weights
    lora.init_lora_weights = bool(initialisation)
    yield
    lora.init_lora_weights = initialisation


def _linear_layers(model: Any) -> set[str]:
    """Their names within a numbered layer, such as `conv.in_proj`, so that the head is not among them."""
    names = (name for name, module in model.get_decoder().named_modules() if isinstance(module, nn.Linear | Conv1D))
    within = {found[1] for name in names if (found := re.search(r"\.\d+\.(.+)", name))}
    # Mamba reads these two weights directly, and so would skip their adapters.
    return {name for name in within if not re.fullmatch(r"(mixer|mamba)\.(out|dt)_proj", name)}


def _matches(target: str, names: Iterable[str]) -> bool:
    return any(f".{name}".endswith(f".{target}") for name in names)


def _absent(model: Any, targets: Iterable[str]) -> list[str]:
    names = [name for name, _ in model.named_modules()]
    return sorted(target for target in targets if not _matches(target, names))


def _require_modules(model: Any, key: str, targets: Iterable[str]) -> None:
    """PEFT is content if any one matches, so a misspelt one would silently go untrained."""
    for target in _absent(model, targets):
        leaves = {name.rpartition(".")[2] for name, module in model.named_modules() if hasattr(module, "weight")}
        raise InputError(f"lora.{key}: {unknown('module', target, leaves)}")


def _unreached(model: Any, config: TrainConfig) -> Iterator[str]:
    """What the user asked to train, and is not trained."""
    given, lora, reached = config.lora, model.peft_config["default"], model.targeted_module_names
    if isinstance(given["target_modules"], list) and given["target_modules"] != LORA_DEFAULTS["target_modules"]:
        for target in (target for target in given["target_modules"] if not _matches(target, reached)):
            yield (
                f"lora.target_modules: no {target} gets an adapter, since each is excluded or lies outside the adapted"
                " layers; remove it, or set `adapted_layers: 1`"
            )
    if given.get("use_qalora") and getattr(model, "quantization_method", None) != "gptq":
        yield "lora.use_qalora has no effect on a model that is not quantised by GPTQ"
    if given.get("layers_to_transform") is not None:
        asked = {lora.layers_to_transform} if isinstance(lora.layers_to_transform, int) else {*lora.layers_to_transform}
        names = (*reached, *model.targeted_parameter_names)
        if (layers := {int(found[1]) for name in names if (found := re.search(r"\.(\d+)\.", name))}) != asked:
            yield (f"lora.layers_to_transform: only layers {listing(sorted(layers))} of these have a target module")
    trained = (name for name, weight in model.named_parameters() if weight.requires_grad)
    if lora.bias != "none" and not any(name.endswith("bias") for name in trained):
        yield "lora.bias has no effect, since there is no bias to train"
