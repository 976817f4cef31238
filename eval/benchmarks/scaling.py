"""Processor time on one thread, and memory, at the usual size and at ten times that.

The policy is a tiny random model. A real one's fixed cost for each token would hide any growth in our own code.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.measuring import apart, peak_gib
from silr_rl import evaluate, load_config, load_suite, read_steps, run_training, write_report

FACTOR = 10


def scaling_row(folder: Path, scenarios: int, steps: int) -> dict[str, Any]:
    """Training has five times as many scenarios as evaluation, as in the built-in suites."""
    model = apart(_save_tiny_model, folder / "tiny")
    sizes = []
    for factor in (1, FACTOR):
        run, played, suite = folder / f"run-{factor}", folder / f"played-{factor}", folder / f"suite-{factor}.jsonl"
        _write_suite(suite, {"train": 5 * scenarios * factor, "test": scenarios * factor})
        parts: dict[str, tuple[Any, ...]] = {
            "training": (_train, model, suite, steps * factor, run),
            "evaluation": (_evaluate, model, suite, played),
            "reading_traces": (_read, run, played),
        }
        sizes.append({name: apart(_measured, *work) for name, work in parts.items()})
    usual, larger = sizes
    return {
        name: {
            "usual": usual[name],
            "larger": larger[name],
            "time_ratio": larger[name]["seconds"] / usual[name]["seconds"],
            "memory_ratio": larger[name]["peak_gib"] / usual[name]["peak_gib"],
        }
        for name in usual
    }


def _measured(work: Callable[..., None], *arguments: Any) -> dict[str, float]:
    import torch

    import silr_rl.policies.local  # slow imports are a fixed cost, which would flatter the ratio
    import silr_rl.train.learners.lora
    import silr_rl.train.numeric  # noqa: F401

    torch.set_num_threads(1)
    load_suite("paper24")
    began = time.process_time()
    work(*arguments)
    return {"seconds": time.process_time() - began, "peak_gib": peak_gib()}


def _train(model: str, suite: Path, steps: int, run: Path) -> None:
    settings = {"model": model, "suite": suite, "grpo.max_steps": steps, "eval": {"suite": "paper24", "limit": 1}}
    run_training(load_config(overrides=settings), run)


def _evaluate(model: str, suite: Path, out: Path) -> None:
    evaluate(model, suite, out=out)


def _read(run: Path, played: Path) -> None:
    for _ in read_steps(run / "steps.jsonl"):
        pass
    write_report([run, played], run.with_suffix(".html"))


def _save_tiny_model(folder: Path) -> str:
    from tests.tiny import save_model

    return str(save_model(folder))


def _write_suite(path: Path, sizes: dict[str, int]) -> None:
    """The built-in scenarios over and over, each copy with a slightly different charge."""
    with path.open("w") as file:
        for split, size in sizes.items():
            suite = load_suite(f"anm:{split}")
            for number in range(size):
                copy, place = divmod(number, len(suite.scenarios))
                fields = suite.domains[0].dump(suite.scenarios[place].state)
                fields["soc_mwh"] = {key: soc * 0.999**copy for key, soc in fields["soc_mwh"].items()}
                print(json.dumps({"id": f"{split}-{number}", "domain": "anm", "split": split, **fields}), file=file)
