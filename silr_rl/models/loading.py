"""Models and tokenizers from the hub or a folder, with failures turned into plain errors."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import HFValidationError
from peft import PeftConfig, PeftModel
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from silr_rl.errors import InputError, first_line
from silr_rl.models.tailoring import is_tailored
from silr_rl.models.templates import accept_system_messages
from silr_rl.runtime.trust import FLAG, is_trusted
from silr_rl.store.runs import TAILORED

_FINDING_FILES = ("revision", "subfolder", "cache_dir", "local_files_only", "trust_remote_code")


def default_device(use_cpu: bool = False) -> torch.device:
    """This process's GPU if there is one, and otherwise the CPU."""
    if use_cpu or not torch.accelerator.is_available():
        return torch.device("cpu")
    return torch.device(str(torch.accelerator.current_accelerator()), torch.accelerator.current_device_index())


def loading_options(grpo: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `from_pretrained` that GRPOConfig fields stand for."""
    trust = {"trust_remote_code": True} if grpo.get("trust_remote_code") else {}
    return {**trust, **(grpo.get("model_init_kwargs") or {})}


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 where the hardware has instructions for it, and otherwise float32."""
    if name == "auto":
        name = "bfloat16" if _has_native_bfloat16(device) else "float32"
    dtype: torch.dtype = getattr(torch, name)
    return dtype


def _has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def load_model(
    source: str, device: torch.device, dtype: str = "auto", *, weights: bool = True, chat: bool = True, **options: Any
) -> tuple[Any, Any]:
    """A causal language model and its tokenizer. `options` go to `from_pretrained`.

    Without `weights`, none are downloaded or read, and the model has its shapes only.
    Without `chat`, it needs no chat template.
    """
    options = {"trust_remote_code": is_trusted(), **options}  # left unset, transformers would ask at the terminal
    with explained(source):
        if Path(source).is_dir() and not Path(source, "config.json").is_file():
            raise ValueError("the folder has no config.json, so it holds no model")
        shared = {key: value for key, value in options.items() if key in _FINDING_FILES}
        tokenizer = AutoTokenizer.from_pretrained(source, padding_side="left", **shared)
        if chat and not tokenizer.chat_template:
            raise ValueError("it is not a chat model, since it has no chat template; use an instruction-tuned one")
        if chat and not is_tailored(tokenizer):
            accept_system_messages(tokenizer)
        if not weights:
            config = AutoConfig.from_pretrained(source, **shared)
            with torch.device("meta"):
                trust = shared["trust_remote_code"]
                return AutoModelForCausalLM.from_config(config, trust_remote_code=trust), tokenizer
        model = AutoModelForCausalLM.from_pretrained(source, dtype=choose_dtype(dtype, device), **options)
    # On some CPUs, bitsandbytes repacks its weights at the first inference, after which no gradient passes them.
    for layer in (layer for layer in model.modules() if hasattr(layer, "support_avx512bf16_for_cpu")):
        layer.support_avx512bf16_for_cpu = False
    return model.to(device), tokenizer


def base_of(adapter: str) -> str:
    """The base model that a PEFT adapter names."""
    with explained(adapter):
        base: str = PeftConfig.from_pretrained(adapter).base_model_name_or_path
        beside = Path(adapter).resolve().with_name(TAILORED)
        return str(beside) if Path(base).name == TAILORED and beside.is_dir() else base  # the run may have moved


def load_adapted(adapter: str, device: torch.device, dtype: str = "auto", **options: Any) -> tuple[Any, Any]:
    """A PEFT adapter on its base model, for inference."""
    model, tokenizer = load_model(base_of(adapter), device, dtype, **options)
    # Merging makes each pass faster, but in fewer bits it would round the update away.
    exact = model.dtype == torch.float32 and not hasattr(model, "hf_quantizer")
    with explained(adapter):
        model = PeftModel.from_pretrained(model, adapter, torch_device=str(device))
        return merge(model) if exact else model, tokenizer


def load_merged(adapter: str, dtype: str, **options: Any) -> tuple[Any, Any]:
    """A plain model in float32: the adapter merged into its base's weights as `dtype` and `options` round them."""
    model, tokenizer = load_model(base_of(adapter), torch.device("cpu"), dtype, **options)
    try:
        if hasattr(model, "hf_quantizer"):
            if method := rewrites_base(PeftConfig.from_pretrained(adapter)):
                raise ValueError(f"{method} changes the quantised weights")
            model = model.dequantize()
        return merge(PeftModel.from_pretrained(model, adapter, torch_device="cpu").float()), tokenizer
    except Exception as error:  # each quantiser and each kind of adapter has its own way to refuse
        raise InputError(f"{adapter} cannot be merged into its model: {first_line(error)}") from error


def merge(adapted: Any) -> Any:
    """The plain model, which computes what `adapted` does. Weights in fewer bits than float32 round the update."""
    model = adapted.get_base_model()
    embeddings, head = model.get_input_embeddings(), model.get_output_embeddings()
    # Modules may share a matrix, as tied embeddings do with the head, and the update of one must not reach the other.
    users = Counter(weight.data_ptr() for _, weight in model.named_parameters(remove_duplicate=False))
    for module in model.modules():
        for name, weight in [*module.named_parameters(recurse=False)]:
            if users[weight.data_ptr()] > 1 and module not in (embeddings, head):  # an adapted one lies in a wrapper
                setattr(module, name, nn.Parameter(weight.detach().clone()))
    if embeddings.weight is not head.weight:
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False
    return adapted.merge_and_unload()


def rewrites_base(lora: Any) -> str | None:
    """The initialisation, if it is one that moves part of the base weights into the adapter."""
    name = str(lora.init_lora_weights)
    return name if name.startswith(("pissa", "olora", "loftq")) else None


def end_token_ids(model: Any, tokenizer: Any) -> list[int]:
    """The tokens that end a completion. The first is the one that the chat template puts after an answer."""
    declared = model.generation_config.eos_token_id
    ids = [_end_of_turn(tokenizer), tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])]
    return [token for token in dict.fromkeys(ids) if token is not None]


def _end_of_turn(tokenizer: Any) -> int | None:
    marker = "silr0answer"
    chat = [{"role": "user", "content": "?"}, {"role": "assistant", "content": marker}]
    tail = tokenizer.apply_chat_template(chat, tokenize=False).rpartition(marker)[2]
    special = {token for token, added in tokenizer.added_tokens_decoder.items() if added.special}
    return next((token for token in tokenizer.encode(tail, add_special_tokens=False) if token in special), None)


@contextmanager
def explained(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub, the file formats and the model classes each raise their own kinds
        cause = first_line(error)
        if "trust_remote_code=True" in str(error):
            cause = f"it comes with code of its own; if you trust that, add {FLAG}, or set grpo.trust_remote_code"
        # Other errors are about a model that was found.
        if not Path(source).exists() and isinstance(error, OSError | HFValidationError):
            looks_local = source.count("/") > 1 or source.startswith((".", "/", "~"))
            cause = "no such folder" + ("" if looks_local else f", and the hub did not supply it: {cause}")
        raise InputError(f"cannot load the model {source!r}: {cause}") from error
