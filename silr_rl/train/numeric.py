"""GRPO for the numeric policy: the same rollouts and advantages, with a loss over one choice in place of tokens."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch.utils.data import DataLoader
from transformers import Trainer

from silr_rl.domains.situations import Situation, distinct_objects
from silr_rl.env.parsing import format_call
from silr_rl.env.rows import Row
from silr_rl.policies.numeric import NumericPolicy
from silr_rl.runtime.collector import collector_paused
from silr_rl.train.rollouts import Rollouts
from silr_rl.train.trainer import ResumableMetrics


class NumericTrainer(ResumableMetrics, Trainer):  # type: ignore[misc]
    """transformers' own trainer brings the optimiser, the schedule, checkpoints and dashboards."""

    sharing = None

    def __init__(
        self,
        policy: NumericPolicy,
        args: Any,
        rows: Sequence[Row],
        rollouts: Rollouts,
        exploration: float,
        **options: Any,
    ) -> None:
        super().__init__(policy.network, args, train_dataset=rows, **options)
        self._policy, self._rollouts, self._metrics = policy, rollouts, {"train": defaultdict(list)}
        self._exploration = exploration
        self._texts = [format_call(call, rollouts.starts[0].domain.shorthands) for call in policy.actions]

    def get_train_dataloader(self) -> Any:
        """Only the step's number, which seeds all that the step draws, so that a resumed run repeats it."""
        return DataLoader(range(self.args.max_steps), collate_fn=lambda steps: {"step": steps[0]})  # type: ignore[arg-type]

    def compute_loss(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> Any:
        args, generator = self.args, torch.Generator().manual_seed(self.args.seed * 0x9E3779B1 + inputs["step"])
        chosen, entropies, spreads = list[torch.Tensor](), list[torch.Tensor](), list[torch.Tensor]()

        def sample(situations: Sequence[Situation]) -> list[tuple[str, int]]:
            """Each text with the place of its log-probability among all that are drawn in this step."""
            distinct, places = distinct_objects(situations)
            log_probs = model(*self._policy.inputs(self._rollouts.env, distinct))[places]
            drawn, first = torch.multinomial(log_probs.detach().exp(), 1, generator=generator), sum(map(len, chosen))
            chosen.append(log_probs.gather(1, drawn)[:, 0])
            entropies.append(-(log_probs.exp() * log_probs).sum(dim=1))
            spreads.append(model.spread(log_probs))
            return [(self._texts[action], place) for place, action in enumerate(drawn[:, 0].tolist(), first)]

        groups = args.per_device_train_batch_size // args.num_generations
        starts = torch.randint(len(self.train_dataset), (groups,), generator=generator)
        rows = [self.train_dataset[n] for n in starts.repeat_interleave(args.num_generations).tolist()]
        with collector_paused():
            batch = self._rollouts(rows, sample)
        entropy = torch.cat(entropies).mean()
        self.add_metrics({**batch.metrics, "reward": fmean(map(fmean, batch.scores)), "entropy": entropy.item()})
        bonus = args.entropy_coef * entropy + self._exploration * torch.cat(spreads).mean()
        return -(torch.cat(chosen)[batch.samples] * torch.tensor(batch.advantages)).mean() - bonus

    def log(self, logs: dict[str, float], *args: Any) -> None:
        logs |= {key: fmean(values) for key, values in self._metrics["train"].items() if values}
        self._metrics["train"].clear()
        super().log(logs, *args)

    def save_model(self, output_dir: str, *args: Any, **kwargs: Any) -> None:
        super().save_model(output_dir, *args, **kwargs)
        self.save_policy(Path(output_dir))  # so that a checkpoint can be evaluated

    def save_policy(self, folder: Path, weights: Any = None) -> None:
        self._policy.save(folder)

    def load_policy(self, folder: Path, *, reference: bool = False) -> None:
        self._policy.load_weights(folder)
