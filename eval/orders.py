"""The tables of docs/orders.md.

    python eval/orders.py FOLDER        # mines pairs on networks that the assistant never saw
    python eval/orders.py FOLDER RUN    # a run of configs/assistant-orders.yaml, beside the baselines

FOLDER keeps the suites and the evaluations, so a command goes on where it stopped.
"""

import json
import logging
import subprocess
import sys
from pathlib import Path

from analyses import headlines
from assistant import unseen_suites
from joblib import Parallel, delayed
from scipy.stats import binomtest

from silr_rl import evaluate

PAIRS = 50
WORDINGS = {"seen": "train", "held out": "test"}


def mined_pairs(folder):
    """By wording and network, a file of pairs."""
    unseen = unseen_suites(folder)
    sources = {"ieee33": "ieee33", "CIGRE with taps": unseen["CIGRE with taps, one call"], "generated": "feeders"}
    files = {}
    for wordings, split in WORDINGS.items():
        for network, source in sources.items():
            files[wordings, network] = out = folder / "orders" / f"{network}, {wordings}.jsonl"
            if not out.is_file():
                options = [f"--from={source}", f"--wordings={split}", "--train=0", "--dev=0", f"--test={PAIRS}"]
                command = [sys.executable, "-m", "silr_rl", "mine", "--orders", *options, f"--out={out}"]
                subprocess.run(command, check=True, stdout=sys.stderr)
    return files


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def bound_devices(scenario):
    forms = (order[key] for order in scenario["orders"] for key in order.keys() - {"text", "enforced"})
    return {name for names in forms for name in ([names] if isinstance(names, str) else names)}


def played(policy, options, suite, out):
    """For each pair: whether the order was kept, each twin was recovered, and the note's device was moved."""
    if not (out / "summary.json").is_file():
        evaluate(policy, suite, out=out, resume=True, beside_opf=False, **options)
    scenarios, traces, rows = lines_of(suite), lines_of(out / "traces.jsonl"), []
    for order, note, ordered, noted in zip(scenarios[::2], scenarios[1::2], traces[::2], traces[1::2], strict=True):
        moved = {change["device"] for made in noted["proposals"] for change in made["shadow"]["changes"]}
        rows.append(
            {
                "kept": ordered["failure"] != "broke_order",
                "recovered under the order": ordered["outcome"] == "recovered",
                "recovered under the note": noted["outcome"] == "recovered",
                "used": bool(moved & (bound_devices(order) - bound_devices(note))),
            }
        )
    return rows


def share(flags):
    flags = [*flags]
    interval = binomtest(sum(flags), len(flags)).proportion_ci() if flags else None
    return {"count": sum(flags), "of": len(flags), "ci95": interval and [*interval]}


def figures(rows, without_text):
    """The last two are of the pairs in which the policy, without the text, breaks the order or uses the device."""
    both = [*zip(rows, without_text, strict=True)]
    return {
        **{key: share(row[key] for row in rows) for key in rows[0] if key != "used"},
        "kept where it would not have": share(row["kept"] for row, unread in both if not unread["kept"]),
        "still used": share(row["used"] for row, unread in both if unread["used"]),
    }


def results(policies, files, folder):
    """`policies` has each one's spec, its options, and the name of the one that stands for it without the text."""
    jobs = [(name, key) for name in policies for key in files]
    found = Parallel(-1, batch_size=1)(
        delayed(played)(*policies[name][:2], files[key], folder / "orders" / name / files[key].stem)
        for name, key in jobs
    )
    rows = dict(zip(jobs, found, strict=True))

    def pooled(name, keys):
        return [row for key in keys for row in rows[name, key]]

    groups = {f"{wordings}, {network}": [(wordings, network)] for wordings, network in files}
    groups |= {wordings: [key for key in files if key[0] == wordings] for wordings, _ in files}
    return {
        group: {name: figures(pooled(name, keys), pooled(unread, keys)) for name, (*_, unread) in policies.items()}
        for group, keys in groups.items()
    }


def policies_of(run):
    config = json.loads((run / "run_config.json").read_text())
    untrained = {"prompt": config["prompt"], "max_tokens": config["grpo"]["max_completion_length"]}
    return {
        "base": (config["model"], untrained, "base"),
        "warm": (run / "warm", {}, "warm without text"),
        "warm without text": (f"unread:{run / 'warm'}", {}, "warm without text"),
        "trained": (run / "adapter", {}, "without text"),
        "without text": (f"unread:{run / 'adapter'}", {}, "without text"),
        "keyword": ("keyword:rule", {}, "rule without forms"),
        "rule without forms": ("unread:rule", {}, "rule without forms"),
        "rule": ("rule", {}, "rule without forms"),
    }


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    folder, *runs = map(Path, sys.argv[1:])
    files = mined_pairs(folder)
    for run in runs:
        print(json.dumps(headlines(results(policies_of(run), files, folder)), indent=1))
