"""A training run from start to finish. Everything that can be checked is checked before anything is written."""

import gc
import logging
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

from silr_rl.errors import InputError, Stopped
from silr_rl.eval.networks import compare_summaries
from silr_rl.models.sources import note_own_run
from silr_rl.runtime.processes import Processes, launched
from silr_rl.runtime.progress import log
from silr_rl.store.records import FORMAT
from silr_rl.store.runs import RunFolder, is_dev
from silr_rl.store.schemas import RunSummary
from silr_rl.store.writing import json_lines, keeping, write_bytes, write_json, write_text
from silr_rl.train.assembly import Training
from silr_rl.train.checkpoints import explaining_failed_writes, remove_unsealed, saved_whole, set_aside_damaged
from silr_rl.train.config import Configuration, TrainConfig, read_config, stored_run
from silr_rl.train.export import describe_adapter, save_policy_settings
from silr_rl.train.learner import Learner
from silr_rl.train.provenance import check_data, check_folder, claim
from silr_rl.train.registry import measures_of

if TYPE_CHECKING:  # it imports torch, which waits for the quick checks
    from silr_rl.train.recorder import Recorder

# These depend only on the model, the warm start and the data.
_ALIKE_IN_ALL_RUNS = ("base", "warm", "blind", "first", "thrifty", "rule", "opf", "planner")


def run_training(
    config: Configuration = None, out: str | Path | None = None, *, resume: bool = False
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
    return complete_run(run, read_config(config, stored_run(run, resume)), resume)


def dry_run(config: Configuration = None) -> dict[str, Any]:
    """What `silr train --dry-run --json` prints. Only the model's tokenizer and configuration are fetched."""
    training = Training(read_config(config, None))
    with TemporaryDirectory() as nowhere:
        task, args = training.task, training.arguments(Path(nowhere))
    return {
        "format": FORMAT,
        "config": training.config.record(),
        "train_suite": task.training.name,
        "train_scenarios": task.training.size,
        "eval_suite": task.evaluation.name,
        "eval_scenarios": task.evaluation.size,
        "processes": args.world_size,
        "groups_per_batch": args.generation_batch_size // args.num_generations,
        **training.learner.preview(args),
    }


def complete_run(
    run: RunFolder, config: TrainConfig, resume: bool, finished: RunFolder | None = None
) -> dict[str, Any] | None:
    """Take a run to its summary. Evaluations that would come out the same are copied from a `finished` run."""
    check_folder(run, config.record(), resume)
    if run.summary.is_file():
        log.info("%s has already finished", run.path)
        return dict(run.read_summary()) if launched().rank == 0 else None
    with run.claimed(resume, writes=launched().rank == 0):
        check_folder(run, config.record(), resume)  # again, now that no other run can take the folder
        return _train_and_evaluate(run, Training(config), finished)


def _train_and_evaluate(run: RunFolder, training: Training, finished: RunFolder | None) -> dict[str, Any] | None:
    began, resumed = time.monotonic(), run.is_run()
    task, record = training.task, training.config.record()
    check_data(run, task)
    if not task.held_out:
        log.warning("Training sees part of %s, so the final rates are not held out.", task.evaluation.name)
    elif not task.settings.eval.suite and is_dev(task.evaluation.name):
        log.warning("%s has no test split, so the final rates are those of its dev split.", record["suite"])

    args = training.arguments(run.path)
    processes = Processes(args.process_index, args.world_size)
    run = processes.gather([run])[0]  # the processes' clocks may have given different names
    args.output_dir = str(run.path)
    if processes.rank:
        log.setLevel(logging.ERROR)
    else:
        set_aside_damaged(run)
    processes.gather([None])  # every process must go on from the same checkpoint
    trainer, recorder = training.make_trainer(run, args)
    processes.gather([None])  # no process may still be checking that the folder is empty
    claim(run, training, args, trainer.model)
    if not resumed and processes.rank == 0:
        note_own_run(run)
    log.info("Run folder: %s", run.path)

    fit(run, training.learner, trainer, recorder)
    log.info("The adapter is in %s, and can be used while the run's evaluation goes on", run.adapter)
    facts = recorder.facts()
    trainer.accelerator.free_memory()
    del trainer, recorder
    trained_at = time.monotonic()
    ungated = _evaluate(run, training, processes, finished)
    if processes.rank:
        return None
    summary = {
        "format": FORMAT,
        "run": str(run.path),
        "model": record.get("model", record["policy"]),
        "reward": task.settings.reward_name(task.settings.reward),
        **{key: record[key] for key in ("task", "policy", *measures_of(record).settings, "seed") if key in record},
        "train_suite": task.training.name,
        "eval_suite": task.evaluation.name,
        "held_out": task.held_out,
        **facts,
        "resumed": resumed,
        "seconds": {"training": trained_at - began, "evaluation": time.monotonic() - trained_at},
        "ungated": ungated,
        "trained_minus": {
            name: compare_summaries(ungated["trained"], other) for name, other in ungated.items() if name != "trained"
        },
    }
    with keeping(summary):
        describe_adapter(run, cast(RunSummary, summary))
        write_json(run.summary, summary)
    shutil.rmtree(run.answers, ignore_errors=True)
    return summary


def fit(run: RunFolder, learner: Learner, trainer: Any, recorder: "Recorder") -> None:
    """The warm start, then GRPO, from wherever the folder has got to. Raises Stopped after a signal."""
    main = trainer.args.process_index == 0

    def stop_if_asked() -> None:
        if recorder.stop_requested():  # gathers, and so also waits for the first process's files
            message = f"saved after {recorder.facts()['steps']} GRPO steps; go on with --resume --out {run.path}"
            raise Stopped(message, recorder.stop_signal)

    with recorder.deferring_signals(), explaining_failed_writes(run, main):
        if main:
            remove_unsealed(run)
        if main and not run.warm.is_dir():
            learner.warm_up(trainer, run)
            with saved_whole(run.warm) as folder:
                trainer.save_policy(folder)
        stop_if_asked()
        trainer.load_policy(run.warm, reference=True)
        checkpoint, weights = run.last_checkpoint(), None
        if checkpoint and recorder.state["finished"]:
            trainer.load_policy(checkpoint)  # resumed at its last step, the trainer would take one more
        else:
            task = learner.task
            reward = task.settings.reward_name(task.settings.reward)
            log.info("GRPO with the %s reward on %s, on %s", reward, task.training.name, trainer.args.device)
            with _separate_wandb_run():
                trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
            if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:  # only training shards the model
                weights = trainer.accelerator.get_state_dict(trainer.model_wrapped)  # every process takes part
        if recorder.state["finished"]:
            if best := recorder.state.get("best"):
                stop_if_asked()
                trainer.load_policy(run.path / f"checkpoint-{best['step']}")
            if main and not run.adapter.is_dir():
                with saved_whole(run.adapter) as folder:
                    trainer.save_policy(folder, weights)
                    save_policy_settings(run, folder)
        stop_if_asked()


@contextmanager
def _separate_wandb_run() -> Iterator[None]:
    """The trainer leaves its Weights & Biases run open, so the next run of a comparison would log into it."""
    before = getattr(sys.modules.get("wandb"), "run", None)
    yield
    if (run := getattr(sys.modules.get("wandb"), "run", None)) and run is not before:
        run.finish()


def _evaluate(run: RunFolder, training: Training, processes: Processes, finished: RunFolder | None) -> dict[str, Any]:
    """Adapters are read back from the folder, so that the figures are those of the saved files."""
    task, models, results = training.task, training.models(run), {}
    for name in (*models, *task.baselines):
        policy = models[name].path if name in models else name
        if finished and name in _ALIKE_IN_ALL_RUNS and (known := finished.read_summary()["ungated"].get(name)):
            write_bytes(run.traces(name), finished.traces(name).read_bytes())
            results[name] = {**known, "policy": policy, **({"seed": task.seed} if "seed" in known else {})}
            continue
        log.info("Evaluating %s on %s", name, task.evaluation.name)
        if name in models:
            gc.collect()  # the last model lies in a cycle of references, and two large ones may not fit
        summary, traces = task.evaluate(models.get(name, name), run.answers / name, processes)
        if processes.rank == 0:
            write_text(run.traces(name), json_lines(traces))
        results[name] = {"policy": policy, **summary}
    return results
