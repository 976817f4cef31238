"""Every override of a private GRPOTrainer method. They fit the pinned TRL and are tested against its results."""

from collections.abc import Callable
from typing import Any

import torch
from trl import GRPOTrainer
from trl.models import unwrap_model_for_generation
from trl.trainer.utils import split_tensor_dict

from silr_rl.models.decoding import Sampling, generate_shared
from silr_rl.models.scoring import score_shared
from silr_rl.models.sharing import Sharing
from silr_rl.progress import log

Rows = list[dict[str, Any]]


class SharedPromptTrainer(GRPOTrainer):  # type: ignore[misc]
    """GRPOTrainer with each group's prompt encoded once, in generation and in the loss.

    Args:
        share_prompts: False leaves generation and the loss to TRL.
        swap_rows: may replace this process's dataset rows just before completions are sampled for them. A dataset
            cannot supply fresh states itself, since the data loader reads ahead.
    """

    def __init__(
        self, *args: Any, share_prompts: bool = True, swap_rows: Callable[[Rows], Rows] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._swap_rows = swap_rows
        self._sampled: dict[str, Any] | None = None
        self.sharing = Sharing(self.model, self._obstacle()) if share_prompts else None
        args_ = self.args
        self._trl_generates = bool(
            args_.use_vllm
            or args_.use_transformers_continuous_batching
            or args_.generation_kwargs
            or args_.cache_implementation
            or args_.repetition_penalty != 1
        )
        if self._trl_generates and self._shares(0):
            log.warning("These generation settings need TRL's own sampler, so prompts are shared in the loss only.")

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """TRL's card would describe the run folder as a model, which it is not."""

    def _obstacle(self) -> str | None:
        if self._is_vlm:
            return "the model takes images"
        if self.aux_loss_enabled:
            return "the router loss of a mixture of experts counts every copy of a prompt"
        if self.is_fsdp_enabled or self.is_deepspeed_enabled:
            return "the model is sharded by FSDP or DeepSpeed"
        return None

    def _shares(self, length: int) -> bool:
        return self.sharing is not None and self.sharing.allows(length)

    def _generate_and_score_completions(self, inputs: Rows) -> dict[str, Any]:
        batch: dict[str, Any] = super()._generate_and_score_completions(
            self._swap_rows(inputs) if self._swap_rows else inputs
        )
        self._sampled = dict(batch)
        return batch

    def _prepare_inputs(self, generation_batch: Any) -> Any:
        """TRL shuffles rows over micro-batches, each of which would encode every prompt again. Keep groups whole."""
        inputs = super()._prepare_inputs(generation_batch)
        sampled, self._sampled = self._sampled, None
        parts = self.args.steps_per_generation
        # Where micro-batches feed different optimiser steps, the shuffle changes the result and must stay.
        one_update = self.args.gradient_accumulation_steps % parts == 0
        if sampled is None or not self.model.training or not one_update or not self._shares(0):
            return inputs
        self._buffered_inputs = split_tensor_dict(sampled, parts)
        return self._buffered_inputs[self._step % parts]

    def _generate_single_turn(self, prompt_ids: list[list[int]], *args: Any, **kwargs: Any) -> Any:
        if self._trl_generates or not self._shares(max(map(len, prompt_ids)) + self.max_completion_length):
            return super()._generate_single_turn(prompt_ids, *args, **kwargs)
        sampling = Sampling(
            self.max_completion_length, self.eos_token_ids, self.temperature, self.top_k, self.top_p, self.min_p
        )
        with unwrap_model_for_generation(
            self.model_wrapped, self.accelerator, gradient_checkpointing_kwargs=self.args.gradient_checkpointing_kwargs
        ) as model:
            return generate_shared(model, prompt_ids, sampling), None, None

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        compute_entropy: bool = False,
        **extras: Any,
    ) -> Any:
        if extras.get("sampling_mask") is not None or not self._shares(input_ids.size(1)):
            return super()._get_per_token_logps_and_entropies(
                model, input_ids, attention_mask, logits_to_keep, batch_size, compute_entropy, **extras
            )
        real = attention_mask.bool()
        prompts, completions = (
            [row[keep].tolist() for row, keep in zip(input_ids[:, part].cpu(), real[:, part].cpu(), strict=True)]
            for part in (slice(-logits_to_keep), slice(-logits_to_keep, None))
        )
        size = batch_size or len(prompts)
        with self.accelerator.autocast():
            scores = [
                score_shared(model, prompts[first : first + size], completions[first : first + size], self.temperature)
                for first in range(0, len(prompts), size)
            ]
        scored = real[:, -logits_to_keep:]
        log_probs, entropies = (
            torch.zeros(scored.shape, device=scored.device).masked_scatter(scored, torch.cat(values))
            for values in zip(*scores, strict=True)
        )
        return log_probs, entropies if compute_entropy else None, None
