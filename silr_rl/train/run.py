"""A training run from start to finish. Everything that can be checked is checked before anything is written."""

import gc
import logging
import shutil
import time
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from silr_rl.errors import InputError
from silr_rl.eval.proportions import paired_comparison
from silr_rl.models.sources import note_own_run
from silr_rl.runtime.processes import Processes, launched
from silr_rl.runtime.progress import log
from silr_rl.store.records import FORMAT
from silr_rl.store.runs import RunFolder, is_dev, successes
from silr_rl.store.schemas import RunSummary
from silr_rl.store.writing import json_lines, keeping, write_bytes, write_json, write_text
from silr_rl.train.checkpoints import set_aside_damaged
from silr_rl.train.config import TrainConfig, read_config
from silr_rl.train.export import describe_adapter
from silr_rl.train.provenance import check_data, check_folder, claim
from silr_rl.train.tasks import task_of
from silr_rl.train.tasks.base import Task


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
    if resume and config is None:
        config = run.config
    if not isinstance(config, TrainConfig):
        config = read_config(config, {}, begun=resume and run.is_run())
    return complete_run(run, config.as_begun(run.read_config()) if resume and run.is_run() else config, resume)


def complete_run(
    run: RunFolder, config: TrainConfig, resume: bool, finished: RunFolder | None = None
) -> dict[str, Any] | None:
    """Take a run to its summary. What depends only on model, warm start and data is copied from a `finished` run."""
    check_folder(run, config, resume)
    if run.summary.is_file():
        log.info("%s has already finished", run.path)
        return dict(run.read_summary()) if launched().rank == 0 else None
    with run.claimed(resume, writes=launched().rank == 0):
        check_folder(run, config, resume)
        return _train_and_evaluate(run, config, finished)


def _train_and_evaluate(run: RunFolder, config: TrainConfig, finished: RunFolder | None) -> dict[str, Any] | None:
    began, resumed = time.monotonic(), run.is_run()
    task = load_task(config)
    check_data(run, task)
    if not task.held_out:
        log.warning("Training sees part of %s, so the final rates are not held out.", task.evaluation.name)
    elif not config.eval.suite and is_dev(task.evaluation.name):
        log.warning("%s has no test split, so the final rates are those of its dev split.", config.suite)

    from silr_rl.train.arguments import make_grpo_config  # slow imports wait for the quick checks
    from silr_rl.train.assembly import make_trainer
    from silr_rl.train.fit import fit

    args = make_grpo_config(config, run.path)
    processes = Processes(args.process_index, args.world_size)
    run = processes.gather([run])[0]  # the processes' clocks may have given different names
    args.output_dir = str(run.path)
    if processes.rank:
        log.setLevel(logging.ERROR)
    else:
        set_aside_damaged(run)
    processes.gather([None])  # every process must go on from the same checkpoint
    trainer, recorder = make_trainer(run, task, args)
    processes.gather([None])  # no process may still be checking that the folder is empty
    claim(run, task, args, trainer.model)
    if not resumed and processes.rank == 0:
        note_own_run(run)
    log.info("Run folder: %s", run.path)

    fit(run, task, trainer, recorder)
    facts = recorder.facts()
    trainer.accelerator.free_memory()
    del trainer, recorder
    task.release()
    gc.collect()  # the evaluation loads models of its own
    trained_at = time.monotonic()
    ungated = _evaluate(run, task, processes, finished)
    if processes.rank:
        return None
    others = {name: successes(results) for name, results in ungated.items()}
    trained = others.pop("trained")
    summary = {
        "format": FORMAT,
        "run": str(run.path),
        "model": config.model if task.uses_language_model else config.policy,
        "task": config.task,
        "reward": task.reward_name(config.reward),
        **{key: value for key, value in config.record().items() if key in task.shown},
        "seed": config.seed,
        "train_suite": task.training.name,
        "eval_suite": task.evaluation.name,
        "held_out": task.held_out,
        **facts,
        "resumed": resumed,
        "seconds": {"training": trained_at - began, "evaluation": time.monotonic() - trained_at},
        "ungated": ungated,
        "trained_minus": {
            name: paired_comparison(trained, other, ungated["trained"].get("days")) for name, other in others.items()
        },
    }
    with keeping(summary):
        describe_adapter(run, cast(RunSummary, summary))
        write_json(run.summary, summary)
    shutil.rmtree(run.answers, ignore_errors=True)
    return summary


def _evaluate(run: RunFolder, task: Task, processes: Processes, finished: RunFolder | None) -> dict[str, Any]:
    """Adapters are read back from the folder, so that the figures are those of the saved files."""
    config, models, results = task.config, task.models(run), {}
    for name in (*models, *task.baselines):
        policy = models[name].path if name in models else name
        if (
            finished
            and name in ("base", "warm", "blind", "rule", "opf", "planner")
            and name in finished.read_summary()["ungated"]
        ):
            write_bytes(run.traces(name), finished.traces(name).read_bytes())
            known = finished.read_summary()["ungated"][name]
            results[name] = {**known, "policy": policy, **({"seed": config.seed} if "seed" in known else {})}
            continue
        log.info("Evaluating %s on %s", name, task.evaluation.name)
        summary, traces = task.evaluate(models.get(name, name), run.answers / name, processes)
        if processes.rank == 0:
            write_text(run.traces(name), json_lines(traces))
        results[name] = {"policy": policy, **summary}
    return results


def load_task(config: TrainConfig) -> Task:
    return task_of(dict(config))(config)
