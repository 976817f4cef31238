"""The speed figures in docs/results.md:  python eval/benchmark.py FOLDER [ROW...] > eval/results/benchmark.json

Run it on a quiet machine. FOLDER keeps the runs that the rows use, and each finished row, so that the same
command goes on where it stopped.
"""

import argparse
import json
import logging
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.episodes import evaluation_row
from benchmarks.grids import grid_rows
from benchmarks.measuring import apart, timed
from benchmarks.scaling import scaling_row
from benchmarks.steps import Work, step_row
from benchmarks.throughput import ROOT, throughput_row
from benchmarks.tool_prompts import tool_prompts_row
from benchmarks.verdicts import verdict_rows

from silr_rl.store.writing import write_json

ROWS = (
    *("readings", "default_run", "step", "long_prompt_step", "tool_prompts", "throughput"),
    *("verdicts", "grids", "evaluation", "scaling"),
)
SIZES = {"calls": 10_000, "baseline_calls": 200, "scenarios": 200, "steps": 160, "timed_steps": 21, "prompt": 1_000}
TRIAL_SIZES = {"calls": 50, "baseline_calls": 2, "scenarios": 2, "steps": 1, "timed_steps": 2, "prompt": 200}


def run_row(run: Path, assignments: list[str], *config: str) -> dict[str, Any]:
    """`silr train` as a user starts it. An interrupted run has no honest time, so it starts again."""
    shutil.rmtree(run, ignore_errors=True)
    command = [sys.executable, "-m", "silr_rl", "train", *config, "--json", f"--out={run}"]
    command += [f"--set={assignment}" for assignment in assignments]
    seconds, printed = timed(lambda: subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    summary = json.loads(printed)
    return {
        "seconds_to_the_adapter": seconds - summary["seconds"]["evaluation"],
        "seconds": seconds,
        "recovery": {policy: report["recovery"] for policy, report in summary["ungated"].items()},
    }


def measure(row: str, folder: Path, sizes: dict[str, int], assignments: list[str]) -> dict[str, Any]:
    run, short = folder / "default", folder / "short"
    if row in ("step", "long_prompt_step", "throughput") and not (short / "summary.json").is_file():
        run_row(short, [*assignments, "grpo.max_steps=1", "eval.limit=1"])  # for its settings and its warm start
    match row:
        case "readings":
            return run_row(folder / "readings", [], str(ROOT / "configs" / "readings.yaml"))
        case "default_run":
            return run_row(run, assignments)
        case "throughput":
            return throughput_row(short, sizes["timed_steps"])
        case "step":
            return step_row(Work(short, sizes["timed_steps"]))
        case "long_prompt_step":
            return step_row(
                Work(short, sizes["timed_steps"] // 4 + 2, states=1, group=8, prompt_tokens=sizes["prompt"])
            )
        case "tool_prompts":
            return apart(tool_prompts_row, sizes["timed_steps"])
        case "verdicts":
            return apart(verdict_rows, sizes["calls"], sizes["baseline_calls"])
        case "grids":
            return apart(grid_rows, sizes["calls"], sizes["baseline_calls"])
        case "evaluation":
            return evaluation_row(run, sizes["scenarios"])
    shutil.rmtree(folder / "scaling", ignore_errors=True)
    return scaling_row(folder / "scaling", sizes["scenarios"], sizes["steps"])


def machine() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.is_file() else []
    name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), None)
    return {"cpu": name or platform.processor(), "cores": os.cpu_count(), "threads": os.environ.get("OMP_NUM_THREADS")}


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[1]))  # for the tests' tiny model
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all: {', '.join(ROWS)}")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change the default run")
    parser.add_argument("--trial", action="store_true", help="tiny sizes, which only show that the rows run")
    options = parser.parse_args()
    if misspelt := [row for row in options.rows if row not in ROWS]:
        parser.error(f"unknown row {misspelt[0]!r}; the rows are {', '.join(ROWS)}")
    wanted = set(options.rows or ROWS)
    if "evaluation" in wanted:
        wanted.add("default_run")

    # The rows replace their own subfolders, so the folder must be this command's, with these settings.
    plan_file = options.folder / "benchmark_plan.json"
    plan = {"format": 1, "machine": machine(), "set": options.set, "trial": options.trial}
    if not any(options.folder.glob("*")):
        write_json(plan_file, plan)
    if not plan_file.is_file() or json.loads(plan_file.read_text()) != plan:
        parser.error(f"{options.folder} holds other files, or a benchmark with other settings; choose a new folder")
    results = dict(plan)
    for row in (row for row in ROWS if row in wanted):
        if not (saved := options.folder / f"{row}.json").is_file():
            logging.info("Measuring %s", row)
            write_json(saved, measure(row, options.folder, TRIAL_SIZES if options.trial else SIZES, options.set))
        results[row] = json.loads(saved.read_text())
    print(json.dumps(results, indent=1))
