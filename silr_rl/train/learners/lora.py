"""Giving a model the adapter that the `lora` section and `adapted_layers` ask for."""

import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, load_peft_weights
from torch import nn
from transformers import Conv1D, set_seed

from silr_rl.errors import InputError, first_line, listing, unknown
from silr_rl.models.loading import rewrites_base
from silr_rl.runtime.progress import log
from silr_rl.store.runs import ADAPTER_WEIGHTS
from silr_rl.train.arguments import make_lora_config
from silr_rl.train.learners.model_settings import TARGET_MODULES

# PEFT only warns of a setting that it ignores, or that it could not merge after the training.
_IGNORED = re.compile(r"ignored|no modules were excluded|no \w+ was matched|won't be possible|no tied modules")


def adapt(
    model: Any, given: Mapping[str, Any], adapted_layers: float, revision: str | None, seed: int
) -> tuple[Any, list[str]]:
    """The model with a fresh adapter, and a sentence for each setting in the `given` section that has no effect."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        lora = make_lora_config(given)
        lora.revision = revision
        if given["target_modules"] == TARGET_MODULES and _absent(model, lora.target_modules):
            lora.target_modules = _linear_layers(model)
            log.info("This model has other modules than the default targets, so its linear layers are adapted")
        listed = not isinstance(lora.target_modules, str | None)
        for problem in _unknown_modules(model, "target_modules", lora.target_modules if listed else ()):
            raise InputError(problem)
        ignored = [*_unknown_modules(model, "modules_to_save", lora.modules_to_save or ())]
        if listed and adapted_layers < 1 and lora.layers_to_transform is None:
            depth = model.config.get_text_config().num_hidden_layers
            lora.layers_to_transform = list(range(depth - math.ceil(adapted_layers * depth), depth))
        set_seed(seed)
        try:
            with plain_initialisation(lora) if model.device.type == "meta" else nullcontext():
                adapted = get_peft_model(model, lora)
        except (ValueError, TypeError, ImportError) as error:
            raise InputError(f"lora: {first_line(error)}") from error
    ignored += [f"lora: {first_line(note.message)}" for note in caught if _IGNORED.search(str(note.message))]  # type: ignore[arg-type]
    return adapted, [*ignored, *_unreached(adapted, given)]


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


def _unknown_modules(model: Any, key: str, targets: Iterable[str]) -> Iterator[str]:
    """PEFT is content if any one matches, so a misspelt one would silently go untrained."""
    for target in _absent(model, targets):
        leaves = {name.rpartition(".")[2] for name, module in model.named_modules() if hasattr(module, "weight")}
        yield f"lora.{key}: {unknown('module', target, leaves)}"


def _unreached(model: Any, given: Mapping[str, Any]) -> Iterator[str]:
    """What the user asked to train, and is not trained."""
    lora, reached = model.peft_config["default"], model.targeted_module_names
    if isinstance(given["target_modules"], list) and given["target_modules"] != TARGET_MODULES:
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


def check_adapter(model: Any, folder: Path) -> None:
    """PEFT loads whichever weights fit and ignores the rest, so another run's adapter is compared first."""
    if not (folder / ADAPTER_WEIGHTS).is_file():
        raise InputError(f"{folder} holds no {ADAPTER_WEIGHTS}; name a run's `warm` or `adapter` folder")
    try:
        saved, settings = load_peft_weights(str(folder), device="cpu"), LoraConfig.from_pretrained(str(folder))
    except Exception as error:  # safetensors and PEFT raise types of their own
        raise InputError(f"{folder} cannot be read: {first_line(error)}") from error
    found, wanted = ({key: w.shape for key, w in held.items()} for held in (saved, get_peft_model_state_dict(model)))
    if found != wanted or _meaning(settings) != _meaning(model.peft_config["default"]):
        raise InputError(f"{folder} was made with another model, `lora` section or `adapted_layers`")


def _meaning(lora: Any) -> tuple[Any, ...]:
    """What decides the effect of an adapter's weights, beside their shapes."""
    return lora.lora_alpha, lora.alpha_pattern, lora.use_rslora, rewrites_base(lora)
