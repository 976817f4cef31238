"""The gated evaluation of a finished run. It is kept in the comparison's folder, and the run's is left as it was."""

import hashlib
import json
from pathlib import Path
from typing import Any

from silr_rl.compare.arms import FinishedRun
from silr_rl.domains.registry import domain_digests
from silr_rl.domains.suites import suite_digest
from silr_rl.errors import InputError, located
from silr_rl.eval.evaluation import evaluate
from silr_rl.runtime.progress import log
from silr_rl.runtime.trust import opening
from silr_rl.store.records import changed_files, read_record
from silr_rl.store.runs import weights_digest
from silr_rl.store.writing import json_lines, write_json, write_text
from silr_rl.train.tasks.recovery import load_suites

GATE = "structured"
_DECISIVE = ("model", "dtype", "seed", "eval.suite", "eval.limit", "prompt", "thinking", "grpo.max_completion_length")


def gated_evaluation(run: FinishedRun, folder: Path) -> tuple[dict[str, Any], Path]:
    """Its summary and its traces. The files are named by what decides the result, so none is ever out of date."""
    modes = [key for key in ("joint", "constrained") if run.settings.get(key)]
    identity = json.dumps([weights_digest(run.folder.adapter), [run.settings.get(key) for key in _DECISIVE], *modes])
    stored = folder / "gated" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
    traces = stored.with_suffix(".jsonl")
    if not stored.is_file():
        place = f"the gated evaluation of {run.folder.path} (run it where training was run, or pass --no-gated)"
        with located(place), opening(run.folder.path):
            config = run.folder.read_config()
            _, suite = load_suites(config["suite"], config["eval"]["suite"], config["backend"])
            edited = changed_files(run.files, domain_digests("domain", *suite.domains))
            if edited or not suite_digest(suite).startswith(run.settings["eval.suite"]):
                raise InputError(f"{suite.name} or its domain has changed since the run")
            log.info("Evaluating %s on %s, gated", run.folder.path, suite.name)
            evaluation = evaluate(
                run.folder.path.absolute(), suite, gate=GATE, limit=config["eval"]["limit"], seed=run.seed
            )
        write_text(traces, json_lines(evaluation.traces()))
        write_json(stored, evaluation.summary)
    with located("remove this file to evaluate again"):
        return read_record(stored, dict), traces
