"""`silr mine` on CIGRE's feeder with many devices, against an earlier release from this clone's history."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandapower as pp

from benchmarks.measuring import gib, timed

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "8be4095"
FACTOR = 10
DESCRIPTION = """\
network: cigre.json
voltage_band: [0.95, 1.05]
devices:
  - {kind: wind, name: "WKA 7", q_mvar: 0.5}
  - {kind: battery, name: "Battery *", mwh: 2}
  - {kind: shed, name: "Load R5", share: 0.5}
  - {kind: shed, name: "Load CI9", share: 0.5}
  - {kind: solar, name: "PV *"}
  - {kind: generator, name: "CHP diesel 1", q_mvar: 0.15}
  - {kind: shed, name: "Load R6", share: 0.5}
"""


def mining_row(scenarios: int) -> dict[str, Any]:
    """Whole commands, with their start-up. A peak is that of the largest process, and at least this one's own."""
    with TemporaryDirectory() as name:
        (release := (folder := Path(name)) / "release").mkdir()
        archive = subprocess.run(["git", "archive", RELEASE, "silr_rl"], cwd=ROOT, check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x"], cwd=release, input=archive.stdout, check=True)
        pp.to_json(pp.networks.create_cigre_network_mv(with_der="all"), str(folder / "cigre.json"))
        (folder / "feeder.yaml").write_text(DESCRIPTION)
        _mine(ROOT, folder, 1)  # the first use compiles
        (before, theirs), (now, ours) = (_mine(code, folder, scenarios) for code in (release, ROOT))
        larger, _ = _mine(ROOT, folder, FACTOR * scenarios)
    same = sum(one.partition(",")[2] == other.partition(",")[2] for one, other in zip(ours, theirs, strict=True))
    ratio = before["seconds"] / now["seconds"]
    return {
        "scenarios": scenarios,
        "same_scenarios": same,
        RELEASE: before,
        "ours": now,
        "ratio": ratio,
        "larger": larger,
    }


def _mine(code: Path, folder: Path, count: int) -> tuple[dict[str, float], list[str]]:
    """Also gives the file's lines, each of which begins with its format."""
    out = folder / f"{code.name}-{count}.jsonl"
    command = [sys.executable, "-m", "silr_rl", "mine", "grid:feeder.yaml", f"--train={count}", "--dev=0", "--test=0"]
    environment = {**os.environ, "PYTHONPATH": str(code)}
    process = subprocess.Popen([*command, f"--out={out}"], cwd=folder, env=environment, stdout=sys.stderr)
    seconds, (_, _, usage) = timed(lambda: os.wait4(process.pid, 0))
    return {"seconds": seconds, "peak_gib": gib(usage.ru_maxrss)}, out.read_text().splitlines()
