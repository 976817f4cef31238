"""A rehearsal of a run on the hardware at hand: each part once, briefly and timed, in a folder that is then removed."""

import gc
import math
import platform
import resource
import shutil
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from tempfile import mkdtemp
from typing import Any

import torch
from transformers import TrainerCallback

from silr_rl.errors import Stopped, gist
from silr_rl.models.decoding import Sampling
from silr_rl.models.scoring import score_shared, score_unshared
from silr_rl.models.sharing import Sharing
from silr_rl.policies.base import Policy
from silr_rl.runtime.processes import Processes
from silr_rl.runtime.progress import log
from silr_rl.store.records import FORMAT
from silr_rl.store.runs import RunFolder, weights_digest
from silr_rl.train.arguments import make_grpo_config
from silr_rl.train.assembly import make_trainer
from silr_rl.train.config import TrainConfig
from silr_rl.train.fit import fit
from silr_rl.train.installation import EXTRAS, SHOWN, extras_needed, installed, unmet
from silr_rl.train.provenance import claim
from silr_rl.train.run import load_task
from silr_rl.train.tasks.base import Task

STEPS = 2  # before the checkpoint, and as many after it
WARM_STEPS = 10
# Shared steps get cheaper as a policy settles and its samples agree. Those after the resume stand for such steps.
SETTLED_TEMPERATURE = 0.1

Report = dict[str, Any]


class _Clock(TrainerCallback):  # type: ignore[misc]
    """Times the steps, and asks the run to stop as a signal would."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop, self.marks, self.first_step = stop, list[float](), 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.marks, self.first_step = [time.monotonic()], state.global_step

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == STEPS - 1:
            self._stop()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.marks.append(time.monotonic())


def examine(config: TrainConfig) -> Report:
    """What `silr doctor --json` prints. A bad configuration raises; any other failure is a finding."""
    extras = extras_needed(config)
    report: Report = {
        "format": FORMAT,
        "python": platform.python_version(),
        "system": platform.platform(),
        "packages": {name: installed(name) for name in (*SHOWN, *EXTRAS)},
        "checks": {"versions": _verdict(not (problems := unmet(extras)), "; ".join(problems) or "as required")},
    }
    if all(map(installed, extras)):
        whole, args = load_task(config), make_grpo_config(config, Path())
        processes = Processes(args.process_index, args.world_size)
        # In the working directory, which the processes of a cluster share.
        folder = processes.gather([None if processes.rank else mkdtemp(prefix=".silr-doctor-", dir=".")])[0]
        try:
            _rehearse(whole, args, RunFolder(Path(str(folder)).resolve()), processes, report)
        except Exception as error:  # the point is to report it
            log.error("The rehearsal failed: %s", gist(error))
            report["checks"]["rehearsal"] = _verdict(False, gist(error))
        finally:
            if not processes.rank:
                shutil.rmtree(str(folder), ignore_errors=True)
    return {**report, "passed": all(check["passed"] for check in report["checks"].values())}


def _rehearse(whole: Task, planned: Any, run: RunFolder, processes: Processes, report: Report) -> None:
    device, checks = planned.device, report["checks"]
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    report["hardware"] = f"{processes.count} × {device.type} ({name})"
    task = load_task(_shortened(whole, planned, processes))
    before, setup = _train(task, run, report)
    checks["steps"] = _verdict(len(before.marks) > STEPS, f"took {len(before.marks) - 1}")
    if not (saved := run.last_checkpoint()):
        raise OSError("no checkpoint was saved")
    after, _ = _train(task, run, report)
    resumed = after.first_step == len(before.marks) - 1 and bool(weights_digest(run.adapter))
    checks["resume"] = _verdict(resumed, f"saved {saved.name}, and went on from step {after.first_step}")
    # The first step after a start pays for allocations and kernels that later ones do not.
    step = fmean(end - start for clock in (before, after) for start, end in pairwise(clock.marks[1:] or clock.marks))
    if task.uses_language_model:
        checks["sharing"] = _compare_sharing(task, run, planned)
    evaluations = _time_evaluations(task, whole, run, processes)
    steps, dev = _planned_steps(whole, planned), whole.config.dev
    parts = {
        "warm_start": setup * max(1, whole.config.warm_start.steps / WARM_STEPS),
        "grpo": steps * step,
        "dev": evaluations["warm"] * math.ceil(steps / dev.every) if dev.every else 0.0,
        "evaluation": sum(evaluations.values()),
    }
    report |= {"steps": steps, "seconds_per_step": step, "projected_seconds": {**parts, "total": sum(parts.values())}}
    report["peak_gib"] = {kind: max(processes.gather([size])) / 2**30 for kind, size in _peak_bytes(device).items()}


def _shortened(whole: Task, planned: Any, processes: Processes) -> TrainConfig:
    config = whole.config
    # A checkpoint waits until the samples in hand are used up.
    reuse = math.ceil(planned.steps_per_generation * planned.num_iterations / planned.gradient_accumulation_steps)
    grpo = {**config.grpo, "max_steps": math.ceil(STEPS / reuse) * reuse + STEPS, "report_to": [], "push_to_hub": False}
    changes = {
        "grpo": grpo | {"save_total_limit": None},
        "warm_start": config.warm_start.model_copy(update={"steps": min(config.warm_start.steps, WARM_STEPS)}),
        "eval": config.eval.model_copy(
            update={"limit": min(whole.evaluation.size, Policy.block_size * processes.count)}
        ),
        "dev": config.dev.model_copy(update={"every": 0}),
    }
    return config.model_copy(update=changes)


def _train(task: Task, run: RunFolder, report: Report) -> tuple[_Clock, float]:
    """Go on from where the folder has got to. Also returns the seconds from the trainer to its first step."""
    args = make_grpo_config(task.config, run.path)
    trainer, recorder = make_trainer(run, task, args)
    if task.uses_language_model and run.last_checkpoint():
        trainer.temperature = SETTLED_TEMPERATURE
    Processes(args.process_index, args.world_size).gather([None])
    claim(run, task, args, trainer.model)
    sharding = "FSDP" if trainer.is_fsdp_enabled else "DeepSpeed" if trainer.is_deepspeed_enabled else "none"
    dtype = str(next(trainer.model.parameters()).dtype).removeprefix("torch.")
    report["training"] = f"{dtype} weights, autocast {trainer.accelerator.mixed_precision}, sharding {sharding}"
    trainer.add_callback(clock := _Clock(lambda: setattr(recorder.stop, "signal", -1)))
    began = time.monotonic()
    try:
        fit(run, task, trainer, recorder)
    except Stopped as stop:
        if stop.signal != -1:
            raise KeyboardInterrupt from None
    trainer.accelerator.free_memory()
    del trainer, recorder.trainer
    task.release()
    gc.collect()
    return clock, clock.marks[0] - began


@torch.no_grad()
def _compare_sharing(task: Task, run: RunFolder, args: Any) -> Report:
    model = task.models(run)["trained"].load()
    prompts = [prompt for prompt in task.prepare(model.network, model.tokenizer, args).tokens[:3] for _ in range(2)]
    task.release()
    if not (sharing := Sharing(model.network)).allows(max(map(len, prompts)) + 8):
        return _verdict(True, f"not used, since {sharing.obstacle}")
    completions, _ = model.sample(prompts, Sampling(8, model.end_tokens, 1.0), model.generator(0))
    shared, plain = (score(model.network, prompts, completions).log_probs for score in (score_shared, score_unshared))
    gap, allowed = float((shared - plain).abs().mean()), 1e-3 if model.network.dtype == torch.float32 else 0.1
    return _verdict(gap <= allowed, f"log-probabilities differ by {gap:.1e} on average; {allowed:g} is allowed")


def _time_evaluations(task: Task, whole: Task, run: RunFolder, processes: Processes) -> dict[str, float]:
    """Seconds for each policy on the whole suite. A trained model is taken to need as long as its warm start."""
    models, seconds = task.models(run), {}
    timed = {"warm": models.get("warm") or next(iter(models.values()))}
    if "base" in models and task.config.warm_start.steps:
        timed["base"] = models["base"]
    for name in (*timed, *task.baselines):
        log.info("Timing the evaluation of %s", name)
        began = time.monotonic()
        task.evaluate(timed.get(name, name), run.answers / name, processes)
        scale = 1 if name == "blind" else whole.evaluation.size / task.evaluation.size  # its time goes into the fit
        seconds[name] = (time.monotonic() - began) * scale
    return dict.fromkeys(models, seconds["warm"]) | seconds


def _planned_steps(task: Task, args: Any) -> int:
    if args.max_steps > 0:
        return int(args.max_steps)
    batches = args.num_train_epochs * max(1, task.training.size * args.num_generations // args.generation_batch_size)
    passes: float = batches * args.steps_per_generation * args.num_iterations
    return math.ceil(passes / int(args.gradient_accumulation_steps))


def _peak_bytes(device: torch.device) -> dict[str, int]:
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"host": host} | ({"device": torch.cuda.max_memory_reserved(device)} if device.type == "cuda" else {})


def _verdict(passed: bool, detail: str) -> Report:
    return {"passed": passed, "detail": detail}
