"""A training run from start to finish. Everything that can be checked is checked before anything is written."""

import gc
import logging
import shutil
import time
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError
from silr_rl.eval.statistics import paired_comparison
from silr_rl.files import write_json
from silr_rl.locks import locked
from silr_rl.processes import Processes, launched
from silr_rl.progress import log
from silr_rl.records import FORMAT
from silr_rl.runs import RunFolder, read_record, successes
from silr_rl.train.answering import AnsweringTask
from silr_rl.train.config import TrainConfig, load_config
from silr_rl.train.export import describe_adapter
from silr_rl.train.provenance import check_folder, claim
from silr_rl.train.recovery import RecoveryTask
from silr_rl.train.tasks import Task


def run_training(
    config: TrainConfig | str | Path | None = None, out: str | Path | None = None, *, resume: bool = False
) -> dict[str, Any] | None:
    """Warm-start, train with GRPO, evaluate ungated, and return the summary.

    Args:
        config: from `load_config`, or a file for it. None is the defaults or, with `resume`, the run's own.
        out: the run folder, which must be new or empty. None makes one under `runs/`.
        resume: continue the run in `out` from its last whole checkpoint, or start it if it never got going.

    Under `accelerate launch`, processes other than the first return None. After SIGTERM or Ctrl-C it saves, and then
    raises KeyboardInterrupt.
    """
    if resume and out is None:
        raise InputError("to resume, name the run's folder with --out")
    run = RunFolder(Path(out or f"runs/{datetime.now():%Y%m%d-%H%M%S}").expanduser())
    if resume and config is None and not run.is_run():
        raise InputError(f"{run.path} holds no run to resume; to start one there, give its configuration too")
    if not isinstance(config, TrainConfig):
        config = load_config(run.config if config is None and resume else config)
    return complete_run(run, config, resume)


def complete_run(
    run: RunFolder, config: TrainConfig, resume: bool, sibling: RunFolder | None = None
) -> dict[str, Any] | None:
    """Take a run to its summary. `Task.evaluate` says what a sibling is."""
    check_folder(run, config, resume)
    if run.summary.is_file():
        log.info("%s has already finished", run.path)
        return read_record(run.summary) if launched().rank == 0 else None
    with locked(run.path) if launched().rank == 0 else nullcontext():
        check_folder(run, config, resume)  # again, now that no other run can take the folder
        return _train_and_evaluate(run, config, sibling)


def _train_and_evaluate(run: RunFolder, config: TrainConfig, sibling: RunFolder | None) -> dict[str, Any] | None:
    began, resumed = time.monotonic(), run.is_run()
    task = load_task(config)
    if not task.held_out:
        log.warning("Training sees part of %s, so the final rates are not held out.", task.evaluation.name)

    from silr_rl.train.arguments import make_grpo_config, make_lora_config  # slow imports wait for the quick checks
    from silr_rl.train.assembly import make_trainer
    from silr_rl.train.fit import fit

    lora, args = make_lora_config(config), make_grpo_config(config, run.path)
    processes = Processes(args.process_index, args.world_size)
    run = processes.gather([run])[0]  # the processes' clocks may have given different names
    args.output_dir = str(run.path)
    if processes.rank:
        log.setLevel(logging.ERROR)
    assembly = make_trainer(run, config, args, lora, task)
    processes.gather([None])  # no process may still be checking that the folder is empty
    claim(run, config, args, assembly.trainer.model, {"train": task.training, "eval": task.evaluation})
    log.info("Run folder: %s", run.path)

    fit(run, config, assembly, task.training.name)
    facts = assembly.recorder.facts()
    assembly.trainer.accelerator.free_memory()
    del assembly
    gc.collect()  # the evaluation loads models of its own
    trained_at = time.monotonic()
    ungated = task.evaluate(run, processes, sibling)
    if processes.rank:
        return None
    others = {name: successes(results) for name, results in ungated.items()}
    trained = others.pop("trained")
    summary = {
        "format": FORMAT,
        "run": str(run.path),
        "model": config.model,
        "task": config.task,
        "reward": task.reward_name,
        **({"stall_guard": config.stall_guard, "credit": config.credit} if config.task == "recovery" else {}),
        "seed": config.seed,
        "train_suite": task.training.name,
        "eval_suite": task.evaluation.name,
        "held_out": task.held_out,
        **facts,
        "resumed": resumed,
        "seconds": {"training": trained_at - began, "evaluation": time.monotonic() - trained_at},
        "ungated": ungated,
        "trained_minus": {name: paired_comparison(trained, other) for name, other in others.items()},
    }
    describe_adapter(run, summary)
    write_json(run.summary, summary)
    shutil.rmtree(run.answers, ignore_errors=True)
    return summary


def load_task(config: TrainConfig) -> Task:
    return AnsweringTask(config) if config.task == "answers" else RecoveryTask(config)
