"""The speed figures in docs/results.md:  python eval/benchmark.py FOLDER [ROW...] > eval/results/benchmark.json

Run it on a quiet machine, with the extra `benchmark` installed and with `llama-server` on the path. FOLDER keeps each
finished row, so that the same command goes on where it stopped.
"""

import argparse
import json
import logging
import os
import platform
import shutil
import sys
from pathlib import Path
from typing import Any

from benchmarks.measuring import apart

from silr_rl.store.writing import write_json

ROWS = ("verdicts", "opf", "mining", "step", "evaluation", "scaling")


def measure(row: str, folder: Path) -> dict[str, Any]:
    """Each imports only what it needs, which would otherwise count in its memory."""
    match row:
        case "verdicts":
            from benchmarks.grids import grid_rows

            return grid_rows(calls=10_000, slow_calls=20)
        case "opf":
            from benchmarks.optimum import optimum_rows

            return optimum_rows(scenarios=20)
        case "mining":
            from benchmarks.mining import mining_row

            return mining_row(scenarios=300)
        case "step":
            from benchmarks.steps import step_row

            return step_row(steps=11, changes={})
        case "evaluation":
            from benchmarks.episodes import evaluation_row

            return evaluation_row(scenarios=64)
    from benchmarks.scaling import scaling_row

    shutil.rmtree(folder / "scaling", ignore_errors=True)
    return scaling_row(folder / "scaling", scenarios=50, steps=40)


def machine() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.is_file() else []
    name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), None)
    return {"cpu": name or platform.processor(), "cores": os.cpu_count(), "threads": os.environ.get("OMP_NUM_THREADS")}


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[1]))  # for the tests' tiny model and server
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all: {', '.join(ROWS)}")
    options = parser.parse_args()
    if misspelt := [row for row in options.rows if row not in ROWS]:
        parser.error(f"unknown row {misspelt[0]!r}; the rows are {', '.join(ROWS)}")
    wanted = set(options.rows or ROWS)

    # The rows replace their own subfolders, so the folder must be this command's, on this machine.
    plan_file = options.folder / "benchmark_plan.json"
    plan = {"machine": machine()}
    if not any(options.folder.glob("*")):
        write_json(plan_file, plan)
    if not plan_file.is_file() or json.loads(plan_file.read_text()) != plan:
        parser.error(f"{options.folder} holds other files, or another machine's benchmark; choose a new folder")
    results = dict(plan)
    for row in (row for row in ROWS if row in wanted):
        if not (saved := options.folder / f"{row}.json").is_file():
            logging.info("Measuring %s", row)
            write_json(saved, apart(measure, row, options.folder))
        results[row] = json.loads(saved.read_text())
    print(json.dumps(results, indent=1))
