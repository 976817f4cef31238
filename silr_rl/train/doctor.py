"""A rehearsal of a run on the hardware at hand: each part once, briefly and timed, in a folder that is then removed."""

import gc
import math
import os
import platform
import resource
import shutil
import sys
import time
from collections.abc import Collection, Mapping
from importlib.metadata import PackageNotFoundError, requires, version
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from tempfile import mkdtemp
from typing import Any

import torch
from packaging.requirements import Requirement
from transformers import TrainerCallback

from silr_rl.errors import Stopped, gist
from silr_rl.models.decoding import Sampling
from silr_rl.models.scoring import score_shared, score_unshared
from silr_rl.models.sharing import Sharing
from silr_rl.policies.base import Policy
from silr_rl.runtime.processes import Processes
from silr_rl.runtime.progress import log
from silr_rl.store.records import FORMAT, flatten
from silr_rl.store.runs import RunFolder, weights_digest
from silr_rl.train.assembly import Training
from silr_rl.train.config import TrainConfig
from silr_rl.train.learners.language_model import LanguageModel
from silr_rl.train.provenance import claim
from silr_rl.train.recorder import Recorder
from silr_rl.train.run import fit
from silr_rl.train.task import Task

STEPS = 2  # before the checkpoint, and as many after it
WARM_STEPS = 10
# Shared steps get cheaper as a policy settles and its samples agree. Those after the resume stand for such steps.
SETTLED_TEMPERATURE = 0.1
_NO_REAL_SIGNAL = -1
_SHOWN = ("silr-rl", "torch", "transformers", "trl", "peft", "accelerate", "numpy")
_EXTRAS = ("vllm", "deepspeed", "tensorboard", "wandb")  # each is named after what it installs

Report = dict[str, Any]


class _Clock(TrainerCallback):  # type: ignore[misc]
    """Times the steps, and asks the run to stop as a signal would."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self.marks, self.first_step = recorder, list[float](), 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.marks, self.first_step = [time.monotonic()], state.global_step

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == STEPS - 1:
            self._recorder.stop_signal = _NO_REAL_SIGNAL

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.marks.append(time.monotonic())


def examine(config: TrainConfig) -> Report:
    """What `silr doctor --json` prints. A bad configuration raises; any other failure is a finding."""
    extras = _extras_needed(config.learner.grpo)
    report: Report = {
        "format": FORMAT,
        "python": platform.python_version(),
        "system": platform.platform(),
        "packages": {name: _installed(name) for name in (*_SHOWN, *_EXTRAS)},
        "checks": {"versions": _verdict(not (problems := _unmet(extras)), "; ".join(problems) or "as required")},
    }
    if all(map(_installed, extras)):
        args = (whole := Training(config)).arguments(Path())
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


def _rehearse(whole: Training, planned: Any, run: RunFolder, processes: Processes, report: Report) -> None:
    device, checks = planned.device, report["checks"]
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    report["hardware"] = f"{processes.count} × {device.type} ({name})"
    short = Training(_shortened(whole, planned, processes))
    before, setup = _train(short, run, report)
    checks["steps"] = _verdict(len(before.marks) > STEPS, f"took {len(before.marks) - 1}")
    if not (saved := run.last_checkpoint()):
        raise OSError("no checkpoint was saved")
    after, _ = _train(short, run, report)
    resumed = after.first_step == len(before.marks) - 1 and bool(weights_digest(run.adapter))
    checks["resume"] = _verdict(resumed, f"saved {saved.name}, and went on from step {after.first_step}")
    # The first step after a start pays for allocations and kernels that later ones do not.
    step = fmean(end - start for clock in (before, after) for start, end in pairwise(clock.marks[1:] or clock.marks))
    if isinstance(short.learner, LanguageModel):
        checks["sharing"] = _compare_sharing(short.learner, run, planned)
    evaluations = _time_evaluations(short, whole.task, run, processes)
    steps, keys = _planned_steps(whole.task, planned), flatten(whole.config.record())
    parts = {
        "warm_start": setup * max(1, keys.get("warm_start.steps", 0) / WARM_STEPS),
        "grpo": steps * step,
        "dev": evaluations["warm"] * math.ceil(steps / every) if (every := keys.get("dev.every")) else 0.0,
        "evaluation": sum(evaluations.values()),
    }
    report |= {"steps": steps, "seconds_per_step": step, "projected_seconds": {**parts, "total": sum(parts.values())}}
    report["peak_gib"] = {kind: max(processes.gather([size])) / 2**30 for kind, size in _peak_bytes(device).items()}


def _shortened(whole: Training, planned: Any, processes: Processes) -> TrainConfig:
    # A checkpoint waits until the samples in hand are used up.
    reuse = math.ceil(planned.steps_per_generation * planned.num_iterations / planned.gradient_accumulation_steps)
    steps, keys = math.ceil(STEPS / reuse) * reuse + STEPS, flatten(whole.config.record())
    where_present = {
        "grpo.push_to_hub": False,
        "warm_start.steps": min(keys.get("warm_start.steps", 0), WARM_STEPS),
        **{"dev.every": 0, "dev.limit": None, "dev.patience": None},
    }
    changes = {
        "grpo": {"max_steps": steps, "report_to": [], "save_total_limit": None},
        "eval.limit": min(whole.task.evaluation.size, Policy.block_size * processes.count),
    }
    return whole.config.changed(changes | {key: value for key, value in where_present.items() if key in keys})


def _train(training: Training, run: RunFolder, report: Report) -> tuple[_Clock, float]:
    """Go on from where the folder has got to. Also returns the seconds from the trainer to its first step."""
    args = training.arguments(run.path)
    trainer, recorder = training.make_trainer(run, args)
    if run.last_checkpoint():
        trainer.temperature = SETTLED_TEMPERATURE
    Processes(args.process_index, args.world_size).gather([None])
    claim(run, training, args, trainer.model)
    sharding = "FSDP" if trainer.is_fsdp_enabled else "DeepSpeed" if trainer.is_deepspeed_enabled else "none"
    dtype = str(next(trainer.model.parameters()).dtype).removeprefix("torch.")
    report["training"] = f"{dtype} weights, autocast {trainer.accelerator.mixed_precision}, sharding {sharding}"
    trainer.add_callback(clock := _Clock(recorder))
    began = time.monotonic()
    try:
        fit(run, training.learner, trainer, recorder)
    except Stopped as stop:
        if stop.signal != _NO_REAL_SIGNAL:
            raise KeyboardInterrupt from None
    trainer.accelerator.free_memory()
    del trainer, recorder.trainer
    gc.collect()
    return clock, clock.marks[0] - began


@torch.no_grad()
def _compare_sharing(learner: LanguageModel, run: RunFolder, args: Any) -> Report:
    model = learner.models(run)["trained"].load()
    prompts = [prompt for prompt in learner.prompts(model.network, model.tokenizer, args).tokens[:3] for _ in range(2)]
    if not (sharing := Sharing(model.network)).allows(max(map(len, prompts)) + 8):
        return _verdict(True, f"not used, since {sharing.obstacle}")
    completions, _ = model.sample(prompts, Sampling(8, model.end_tokens, 1.0), model.generator(0))
    shared, plain = (score(model.network, prompts, completions).log_probs for score in (score_shared, score_unshared))
    gap, allowed = float((shared - plain).abs().mean()), 1e-3 if model.network.dtype == torch.float32 else 0.1
    return _verdict(gap <= allowed, f"log-probabilities differ by {gap:.1e} on average; {allowed:g} is allowed")


def _time_evaluations(short: Training, whole: Task, run: RunFolder, processes: Processes) -> dict[str, float]:
    """Seconds for each policy on the whole suite. A trained model is taken to need as long as its warm start."""
    task, models, seconds = short.task, short.models(run), {}
    timed = {"warm": models.get("warm") or next(iter(models.values()))}
    if "base" in models and short.config.record()["warm_start"]["steps"]:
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


def _installed(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def _extras_needed(grpo: Mapping[str, Any]) -> list[str]:
    asked = {
        "vllm": grpo.get("use_vllm"),
        "deepspeed": grpo.get("deepspeed") or os.environ.get("ACCELERATE_USE_DEEPSPEED", "").lower() == "true",
    }
    return [extra for extra in _EXTRAS if asked.get(extra) or extra in (grpo.get("report_to") or ())]


def _unmet(extras: Collection[str]) -> list[str]:
    """A sentence for each package that is missing, or at a release that is not asked for."""
    problems = [f"{extra} is missing: pip install '.[{extra}]'" for extra in extras if not _installed(extra)]
    for needed in map(Requirement, requires("silr-rl") or ()):
        if not needed.marker and not needed.specifier.contains(found := _installed(needed.name) or "0", True):
            problems.append(f"{needed} is needed, and {'none' if found == '0' else found} is installed")
    return problems
