"""Runs side by side, each in a process with one thread."""

import logging
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout

from joblib import Parallel, delayed, parallel_config

from silr_rl.errors import Stopped
from silr_rl.runtime.progress import Progress, log
from silr_rl.runtime.trust import is_trusted, trust_code
from silr_rl.store.runs import RunFolder
from silr_rl.train.config import TrainConfig
from silr_rl.train.run import complete_run
from silr_rl.train.signals import handling

# Each run's configuration, and the runs whose baselines it may copy once one of them has finished.
Jobs = Mapping[RunFolder, tuple[TrainConfig, list[RunFolder]]]


def complete_runs(jobs: Jobs, workers: int) -> None:
    left = {run: job for run, job in jobs.items() if not run.summary.is_file()}
    if (workers := min(workers, len(left))) < 2:
        for number, (run, job) in enumerate(left.items(), len(jobs) - len(left) + 1):
            log.info("Run %d/%d: %s", number, len(jobs), run.path.name)
            _complete(run, *job)
        return
    log.info("Training %d runs, %d at a time", len(left), workers)
    progress = Progress("runs finished:", len(jobs), done := len(jobs) - len(left))
    with handling([signal.SIGTERM], _stop), parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(workers, return_as="generator_unordered", batch_size=1)
        for number, name in enumerate(
            pool(delayed(_in_worker)(os.getcwd(), is_trusted(), run, *job) for run, job in left.items()), 1
        ):
            progress.update(done + number, name)


def _complete(run: RunFolder, config: TrainConfig, alike: list[RunFolder]) -> None:
    complete_run(run, config, True, next((other for other in alike if other.summary.is_file()), None))


def _in_worker(folder: str, trusted: bool, run: RunFolder, config: TrainConfig, alike: list[RunFolder]) -> str:
    os.chdir(folder)  # a worker outlives the comparison that started it
    log.setLevel(logging.ERROR)  # the comparison repeats each run's warnings
    with redirect_stdout(sys.stderr), trust_code() if trusted else nullcontext():
        _complete(run, config, alike)
    return run.path.name


def _stop(number: int, _: object) -> None:
    """An exception makes joblib end its workers. Dying would leave them running, with their folders locked."""
    raise Stopped("repeat the command to go on from each run's last checkpoint", number)
