"""The second half of a GRPO step, after rollouts.py: a batch becomes the inputs of TRL's loss.

Every override of a private GRPOTrainer method is here. They fit the pinned TRL and are tested against its results.
"""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import compress
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object, send_to_device
from peft import load_peft_weights, set_peft_model_state_dict
from torch.utils.data import Sampler
from trl import GRPOTrainer
from trl.models import unwrap_model_for_generation
from trl.models.utils import disable_gradient_checkpointing
from trl.trainer.utils import split_tensor_dict, use_adapter

from silr_rl.domains.situations import Situation
from silr_rl.errors import InputError
from silr_rl.models.decoding import Drafts, Sampling, complete, prefill
from silr_rl.models.prefix_tree import Encoded, without_cudnn_attention
from silr_rl.models.scoring import score_shared
from silr_rl.models.sharing import Sharing
from silr_rl.policies.chat import Chat
from silr_rl.runtime.progress import log
from silr_rl.train.batches import Batch, Sample, loss_inputs, trl_metrics, with_listed
from silr_rl.train.rollouts import Rollouts

Rows = list[dict[str, Any]]

# TRL is handed a loaded model and says that `model_init_kwargs` are ignored, but we loaded it with them.
logging.getLogger(GRPOTrainer.__module__).addFilter(lambda record: "`model_init_kwargs`" not in record.getMessage())


class _ResumableOrder(Sampler[int]):
    """TRL's sampler shuffles anew for each epoch, but after a resume begins again with the first epoch's order."""

    def __init__(self, repeating: Any, epoch: Callable[[], int]) -> None:
        self._repeating, self._epoch, self._shuffles = repeating, epoch, 0

    def __iter__(self) -> Iterator[int]:
        for _ in range(self._shuffles, self._epoch()):
            next(iter(self._repeating))
        self._shuffles = self._epoch() + 1
        yield from self._repeating

    def __len__(self) -> int:
        return len(self._repeating)


class ResumableMetrics:
    """For a trainer that keeps its metrics as TRL's does."""

    args: Any
    _metrics: Any
    _tr_loss: Any
    _globalstep_last_logged: int

    def add_metrics(self, metrics: Mapping[str, float]) -> None:
        for key, value in metrics.items():
            self._metrics["train"][key].append(value)

    def unlogged(self) -> dict[str, Any]:
        """What has been measured since the last line of the log, which the trainer's checkpoint leaves out."""
        metrics = {key: [v for v in values if math.isfinite(v)] for key, values in self._metrics["train"].items()}
        losses = gather_object([self._tr_loss.nan_to_num().item()])
        return {"metrics": metrics, "losses": losses, "since": self._globalstep_last_logged}

    def restore_unlogged(self, saved: Mapping[str, Any]) -> None:
        self._metrics["train"].update(saved["metrics"])
        self._tr_loss.fill_(saved["losses"][self.args.process_index])
        self._globalstep_last_logged = saved["since"]


class SharedPromptTrainer(ResumableMetrics, GRPOTrainer):  # type: ignore[misc]
    """GRPOTrainer with each group's prompt encoded once for generation and, where it can be, not again for the loss.

    Args:
        share_prompts: False leaves generation and the loss to TRL.
        rollouts: plays and rewards each batch, in place of TRL's one completion a row and its reward callback.
        chat: with `rollouts`, turns its situations into tokens, and tokens into its proposals.
        encode: without `rollouts`, turns prompts into tokens, in place of TRL's own call of the chat template.
        drafts: how completions are likely to go on, which makes sampling faster and changes no probability.
        exploration: with `chat`, the weight of a bonus on the mean log-probability of the calls that it offers.
    """

    def __init__(
        self,
        *args: Any,
        share_prompts: bool = True,
        rollouts: Rollouts | None = None,
        chat: Chat | None = None,
        encode: Callable[[Any], list[list[int]]] | None = None,
        drafts: Drafts | None = None,
        exploration: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._rollouts, self._encode, self._drafts = rollouts, encode, drafts or {}
        self.chat, self._constrained, self._explores = chat, bool(chat and chat.constrained), True
        self._exploration, self._listed = exploration, dict[tuple[int, ...], list[list[int]]]()
        self._single_turn = rollouts is None or rollouts.credit.single_turn
        self._prompts_for_loss: Encoded | None = None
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
        if self._constrained and (self._trl_generates or self.top_k or self.top_p < 1 or self.min_p):
            raise ValueError("`constrained` needs our own sampler, without vLLM, top_k, top_p, min_p or a penalty")
        if self._constrained and not self._shares(0):
            raise ValueError("`constrained` needs shared prompts")
        if self._trl_generates and self._shares(0):
            log.warning("These generation settings need TRL's own sampler, so prompts are shared in the loss only.")

    def training_step(self, *args: Any, **kwargs: Any) -> Any:
        with without_cudnn_attention() if self._shares(0) else nullcontext():
            return super().training_step(*args, **kwargs)

    def _generate_and_score_completions(self, rows: Rows) -> dict[str, Any]:
        if self._rollouts is None:
            inputs: dict[str, Any] = super()._generate_and_score_completions(rows)
        else:
            inputs = self._loss_inputs(self._rollouts(rows, self._sample))
        self._sampled = dict(inputs)
        return inputs

    def _sample(self, situations: Sequence[Situation]) -> list[tuple[str, Sample]]:
        assert self.chat is not None
        prompts, legal = self.chat.encode(situations), self.chat.legal(situations)
        if self._exploration:
            asked = dict(zip(map(tuple, prompts), situations, strict=True))
            self._listed |= {prompt: self.chat.listed_answers(here) for prompt, here in asked.items()}
        copies = self.num_generations if self._single_turn else 1
        columns = (
            self._generate_shared(prompts, legal) if legal else self._generate_single_turn(prompts, None, {}, copies)
        )
        samples = map(Sample, prompts, *(column or [None] * len(prompts) for column in columns))
        return list(zip(self.chat.decode(columns[0]), samples, strict=True))

    def _loss_inputs(self, batch: Batch) -> dict[str, Any]:
        """What TRL makes of its own completions, made of the batch's proposals."""
        args, pad = self.args, self._tokenizer.pad_token_id
        ends, everyone = [*self.eos_token_ids, pad], gather_object([batch])
        self._log_batch(everyone, ends)
        self._explores = batch.explores
        if not batch.explores and batch.metrics["groups/tied"] == 1:
            # What is left of these advantages is rounding, which Adam would scale up to whole steps.
            batch = batch._replace(advantages=[0.0] * len(batch.advantages))
        if self._exploration:
            batch, self._listed = with_listed(batch, self._listed, self._exploration), {}
            everyone = gather_object([batch])
        most = max(len(other.samples) for other in everyone)
        inputs = loss_inputs(batch, args.steps_per_generation, most, pad, self.pad_to_multiple_of)
        inputs = send_to_device(inputs, self.accelerator.device)
        tokens, mask = inputs["completion_ids"], inputs["completion_mask"]
        if self.mask_truncated_completions:
            mask *= torch.isin(tokens.gather(1, (mask.sum(1, keepdim=True) - 1).clamp(min=0)), tokens.new_tensor(ends))
        inputs["num_items_in_batch"] = self.accelerator.gather(mask.sum()).sum()

        def log_probs() -> Any:
            ids, attended = torch.cat([inputs["prompt_ids"], tokens], 1), torch.cat([inputs["prompt_mask"], mask], 1)
            rows = len(ids) // args.steps_per_generation
            return self._get_per_token_logps_and_entropies(
                self.model, ids, attended, tokens.size(1), rows, sampling_mask=inputs.get("sampling_mask")
            )[0]

        with torch.no_grad(), disable_gradient_checkpointing(self.model, args.gradient_checkpointing_kwargs):
            if args.gradient_accumulation_steps % (args.steps_per_generation * self.num_iterations):
                inputs["old_per_token_logps"] = log_probs()
            if self.beta:
                model = self.accelerator.unwrap_model(self.model)
                with use_adapter(model, adapter_name="ref" if "ref" in model.peft_config else None):
                    inputs["ref_per_token_logps"] = log_probs()
        return dict(inputs)

    def _log_batch(self, everyone: list[Batch], ends: list[int]) -> None:
        samples, [name] = [sample for batch in everyone for sample in batch.samples], self.reward_func_names
        lengths = [(len(sample.completion), sample.completion[-1] not in ends) for sample in samples]
        self.add_metrics(trl_metrics(everyone[0], lengths, name, float(self.reward_weights[0])) | everyone[0].metrics)
        self.state.num_input_tokens_seen += sum(len(sample.prompt) + len(sample.completion) for sample in samples)
        self._metrics["train"]["num_tokens"] = [self.state.num_input_tokens_seen]
        if self.log_completions:
            for part in ("prompt", "completion"):
                tokens = [getattr(sample, part) for sample in samples]
                self._logs[part] += self._tokenizer.batch_decode(tokens, skip_special_tokens=True)
            self._logs["rewards"][name] += [score for group in everyone[0].scores for score in group]
            self._logs["advantages"] += [advantage for batch in everyone for advantage in batch.advantages]

    def _tokenize_prompts(self, prompts: Any) -> Any:
        return (self._encode(prompts), None, {}) if self._encode else super()._tokenize_prompts(prompts)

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
        return self._generate_shared(prompt_ids)

    def _generate_shared(self, prompt_ids: list[list[int]], legal: Sequence[Drafts] = ()) -> Any:
        if legal and not self._shares(max(map(len, prompt_ids)) + self.max_completion_length):
            raise InputError("`constrained` needs shared prompts, and this one is too long for that")
        filters = (self.temperature, self.top_k, self.top_p, self.min_p)
        sampling = Sampling(self.max_completion_length, self.eos_token_ids, *filters, self._drafts, legal)
        keep_graph = self._loss_follows()
        with unwrap_model_for_generation(
            self.model_wrapped, self.accelerator, gradient_checkpointing_kwargs=self.args.gradient_checkpointing_kwargs
        ) as model:
            with torch.set_grad_enabled(keep_graph):
                begun = prefill(model, prompt_ids)
            self._prompts_for_loss = begun.forest.encoded() if keep_graph else None
            completions = complete(model, begun, sampling)
        pairs = zip(completions, legal, strict=False)
        support = [[allowed[tuple(done[:n])] for n in range(len(done))] for done, allowed in pairs]
        return completions, None, support or None

    def _loss_follows(self) -> bool:
        """Whether one backward pass will take all of these prompts, under these weights, and may hold their graph."""
        one_pass = self.args.steps_per_generation == 1 and self._single_turn
        return one_pass and self.model.training and not self.model.is_activation_checkpointing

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
        support = extras.get("sampling_mask")
        if not self._constrained and (support is not None or not self._shares(input_ids.size(1))):
            log_probs, entropies, *rest = super()._get_per_token_logps_and_entropies(
                model, input_ids, attention_mask, logits_to_keep, batch_size, compute_entropy, **extras
            )
            return log_probs, entropies if self._explores or entropies is None else entropies.detach(), *rest
        real = attention_mask.bool()
        prompts, completions = (
            [*map(list, map(compress, input_ids[:, part].tolist(), real[:, part].tolist()))]
            for part in (slice(-logits_to_keep), slice(-logits_to_keep, None))
        )
        size, known = batch_size or len(prompts), None
        if torch.is_grad_enabled():  # otherwise these are the reference's or the old log-probabilities
            known, self._prompts_for_loss = self._prompts_for_loss, None
        scored, scores = real[:, -logits_to_keep:], []
        with self.accelerator.autocast():
            for first in range(0, len(prompts), size):
                part = slice(first, first + size)
                among = None if support is None else support[part][scored[part]]
                scores.append(score_shared(model, prompts[part], completions[part], self.temperature, known, among))
        log_probs, entropies = (
            torch.zeros(scored.shape, device=scored.device).masked_scatter(scored, torch.cat(values))
            for values in zip(*scores, strict=True)
        )
        entropies = entropies if self._explores else entropies.detach()
        return log_probs, entropies if compute_entropy else None, None

    def save_policy(self, folder: Path, weights: Any = None) -> None:
        self.model.save_pretrained(str(folder), state_dict=weights, selected_adapters=["default"])

    def load_policy(self, folder: Path, *, reference: bool = False) -> None:
        """With beta > 0 there is a second adapter, the KL `reference`."""
        for name in self.model.peft_config if reference else ["default"]:
            load_adapter(self.model, folder, name)

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """TRL's card would describe the run folder as a model, which it is not."""

    def _get_train_sampler(self, dataset: Any = None) -> Sampler[int]:
        return _ResumableOrder(super()._get_train_sampler(dataset), lambda: int(self.state.epoch or 0))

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


def load_adapter(model: Any, folder: Path, name: str = "default") -> None:
    set_peft_model_state_dict(model, load_peft_weights(str(folder), device=str(model.device)), name)
