"""States that `silr train` learns from in a second, under several settings, against the first release's."""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measuring import apart
from benchmarks.steps import matrix_rate, timed_steps
from silr_rl import load_config
from silr_rl.store.runs import RunFolder

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "565d380"
_READINGS = {"constrained": True, "prompt": "readings", "readings.skip": ["severity.*", "violated.*", "flow.*"]}
# Changes to the default run. All keep its model, with every layer.
SETTINGS = {"default": {}, "constrained": {"constrained": True}, "readings": _READINGS}
_IN_THE_RELEASE = """
import json, pathlib, sys
from benchmarks.steps import Work, _train
print(json.dumps(_train(Work(pathlib.Path(sys.argv[1]), int(sys.argv[2])), False, 1)["step_seconds"]))
"""


def throughput_row(run: Path, steps: int) -> dict[str, Any]:
    """`run` is a default one."""
    config, released = RunFolder(run).config, _release_seconds(run, steps)
    found = {name: apart(_train, config, changes, steps) for name, changes in SETTINGS.items()}
    found["readings_config"] = apart(_train, ROOT / "configs" / "readings.yaml", {}, 5 * steps)
    baseline, rate = found["default"]["states"] / released, apart(matrix_rate, found["default"]["dtype"])
    return {
        RELEASE: {"seconds": released, "states_per_second": baseline},
        **{
            name: {
                **side,
                "states_per_second": side["states"] / side["seconds"],
                "ratio": side["states"] / side["seconds"] / baseline,
                "share_of_matrix_rate": side["flops_per_step"] / side["seconds"] / rate,
            }
            for name, side in found.items()
        },
    }


def _train(path: Path, changes: Mapping[str, Any], steps: int) -> dict[str, Any]:
    from silr_rl.train.assembly import Training

    config = load_config(path, {**changes, "grpo.max_steps": steps, "grpo.save_strategy": "no", "dev.every": 0})
    with TemporaryDirectory() as folder:
        run, training = RunFolder(Path(folder)), Training(config)
        trainer, _ = training.make_trainer(run, args := training.arguments(run.path))
        training.learner.warm_up(trainer, run)
        timed = timed_steps(trainer)
    return {
        "states": args.generation_batch_size // args.num_generations,
        "seconds": fmean(timed.pop("step_seconds")[1:]),
        **timed,
    }


def _release_seconds(run: Path, steps: int) -> float:
    """A step by the release's own code and benchmark, which come from this clone's history."""
    with TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
        subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
        code = f"import sys; sys.path[:0] = ['.', 'eval']{_IN_THE_RELEASE}"
        command = [sys.executable, "-c", code, str(run.resolve()), str(steps)]
        printed = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
    return fmean(json.loads(printed.splitlines()[-1])[1:])
