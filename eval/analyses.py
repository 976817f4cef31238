"""The reward analyses behind docs/results.md: python eval/analyses.py FOLDER > eval/results/analyses.json

Each whole result is saved in FOLDER, where `silr report` can read it and a second call finds it.
"""

import json
import logging
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from silr_rl import audit_rewards, measure_fidelity, run_regimes, stress_gates

MINED = ("anm", "anm-hard", "anm-dual")
ANALYSES: dict[str, Callable[[], dict[str, Any]]] = {
    **{f"fidelity-{suite}": partial(measure_fidelity, suite) for suite in ("paper24", "anm-dual")},
    **{f"audit-{suite}": partial(audit_rewards, suite) for suite in ("paper24", *MINED)},
    "gates-paper24": stress_gates,
    "regimes-linear": partial(run_regimes, sweeps=True),
    "regimes-mlp": partial(run_regimes, policy="mlp"),
    **{
        f"audit-{suite}-{split}": partial(audit_rewards, f"{suite}:{split}", ["geometric_potential"])
        for split in ("dev", "train")
        for suite in MINED
    },
}
BULKY = ("points", "worst", "levels", "misordered", "defined_at", "decisions", "candidates", "networks")


def headlines(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: headlines(inner) for key, inner in value.items() if key not in BULKY}
    if isinstance(value, list):
        return [headlines(inner) for inner in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value


def publish(analyses: dict[str, Callable[[], dict[str, Any]]], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for name, analyse in analyses.items():
        if not (saved := folder / f"{name}.json").is_file():
            logging.info("%s", name)
            unfinished = saved.with_suffix(".partial")
            unfinished.write_text(json.dumps(analyse()))
            unfinished.rename(saved)
        lines.append(f'"{name}": {json.dumps(headlines(json.loads(saved.read_text())))}')
    print("{\n" + ",\n".join(lines) + "\n}")


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    publish({name: ANALYSES[name] for name in sys.argv[2:] or ANALYSES}, Path(sys.argv[1]))
