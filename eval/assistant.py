"""The tables of the assistant's model card, and of the comparison of rewards with a language model.

    python eval/assistant.py FOLDER                   # mines the suites that are not built in
    python eval/assistant.py FOLDER RUN [SECOND]      # runs of configs/assistant.yaml and assistant-orders.yaml
    python eval/assistant.py FOLDER COMPARISON        # a comparison from configs/rewards.yaml

FOLDER keeps the suites and the evaluations, so a command goes on where it stopped.
"""

import json
import logging
import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandapower as pp
import pandapower.networks as pn
from analyses import headlines
from ieee33 import with_outages
from joblib import Parallel, delayed
from scipy.stats import binomtest, wilcoxon

from silr_rl import evaluate

RESAMPLES = 5_000


def mined_cigre(folder, name, description, *options):
    if not (suite := folder / f"{name}.jsonl").is_file():
        folder.mkdir(parents=True, exist_ok=True)
        pp.to_json(pn.create_cigre_network_mv(with_der="all"), folder / "cigre.json")
        copied = shutil.copy(Path(__file__).with_name(description), folder)
        command = ["mine", f"grid:{copied}", "--train=0", "--dev=0", f"--out={suite}", *options]
        subprocess.run([sys.executable, "-m", "silr_rl", *command], check=True, stdout=sys.stderr)
    return str(suite)


def unseen_suites(folder):
    one_call = ("--seed=1", "--keep=single-action", "--test=100")
    return {
        **{name: name for name in ("anm-hard", "anm-dual", "ieee33")},
        "ieee33 with outages": with_outages(folder, train=0),
        "CIGRE": mined_cigre(folder, "cigre", "cigre.yaml"),
        "CIGRE with taps": mined_cigre(folder, "cigre-taps", "cigre-taps.yaml", "--seed=1"),
        "CIGRE with taps, one call": mined_cigre(folder, "cigre-taps-one-call", "cigre-taps.yaml", *one_call),
    }


def episodes_in(traces):
    """By scenario: whether it was recovered, its unsafe steps, its invalid calls, all its calls, and its cost."""
    rows = {}
    for trace in map(json.loads, traces.read_text().splitlines()):
        won, verdicts = trace["outcome"] == "recovered", [made["verdict"] for made in trace["proposals"]]
        counts = verdicts.count("FAIL"), verdicts.count("ERROR"), len(verdicts)
        rows[trace["network"], trace["scenario"]] = [won, *counts, trace["end"]["cost"] if won else np.nan]
    return rows


def table_of(traces):
    return np.array([*episodes_in(traces).values()], float)


def cost_ratio(table, opf):
    """Of the summed costs, over the scenarios that both recover. Leading axes are kept."""
    both = np.isfinite(table[..., -1] + opf[..., -1])
    with np.errstate(invalid="ignore"):
        return np.where(both, table[..., -1], 0).sum(-1) / np.where(both, opf[..., -1], 0).sum(-1)


def figures(table, opf):
    counts = dict(
        zip(("recovered", "unsafe_steps", "invalid_calls", "calls"), table.sum(axis=0).tolist(), strict=False)
    )
    ratio = float(cost_ratio(table, opf))
    return {
        "episodes": len(table),
        **{k: int(n) for k, n in counts.items()},
        "cost_ratio": ratio if ratio > 0 else None,
    }


def paired(first, second):
    """McNemar's exact test of recovery, and Wilcoxon's test of the costs' logarithms where both recover."""
    wins, losses = (int((a[:, 0] > b[:, 0]).sum()) for a, b in ((first, second), (second, first)))
    gaps = np.log(first[:, -1] / second[:, -1])
    gaps = gaps[np.isfinite(gaps)]
    return {
        "wins": wins,
        "losses": losses,
        "p": float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0,
        "cost_factor": float(np.exp(gaps.mean())),
        "cost_p": float(wilcoxon(gaps).pvalue) if gaps.any() else 1.0,
    }


def played(policy, suite, out, options):
    if not (out / "summary.json").is_file():
        evaluate(policy, suite, out=out, resume=True, beside_opf=False, **options)
    return table_of(out / "traces.jsonl")


def of_run(run, second, suites, folder):
    config = json.loads((run / "run_config.json").read_text())
    untrained = {"prompt": config["prompt"], "max_tokens": config["grpo"]["max_completion_length"]}
    policies = {name: (name, {}) for name in ("first", "thrifty", "rule", "opf")}
    policies |= {"warm": (run / "warm", {}), "trained": (run / "adapter", {}), "base": (config["model"], untrained)}
    policies |= {"second stage": (second / "adapter", {})} if second else {}
    last, rivals = "second stage" if second else "trained", ("warm", "trained", "first", "thrifty", "rule")
    jobs = [(name, suite) for name in policies for suite in suites]
    found = Parallel(-1, batch_size=1)(
        delayed(played)(policies[name][0], suites[suite], folder / name / suite, policies[name][1])
        for name, suite in jobs
    )
    tables = {suite: {name: found[jobs.index((name, suite))] for name in policies} for suite in suites}
    plain = [each for suite, each in tables.items() if "taps" not in suite]
    tables["all without taps"] = {name: np.vstack([each[name] for each in plain]) for name in policies}
    return {
        suite: {name: figures(table, each["opf"]) for name, table in each.items()}
        | {f"{last} against {name}": paired(each[last], each[name]) for name in rivals if name != last}
        | {"trained against warm": paired(each["trained"], each["warm"])}
        for suite, each in tables.items()
    }


def of_comparison(folder):
    """Intervals come from drawing seeds and scenarios anew, the same for all arms. They hold for these networks."""
    comparison, rng = json.loads((folder / "comparison.json").read_text()), np.random.default_rng(0)
    runs = {arm: [folder / run / "traces" for run in found["runs"]] for arm, found in comparison["arms"].items()}
    arms = {arm: np.array([table_of(traces / "trained.jsonl") for traces in seeds]) for arm, seeds in runs.items()}
    (shared, *others), *_ = runs.values()
    fixed = {name: table_of(shared / f"{name}.jsonl")[None] for name in comparison["baselines"]}
    networks = np.array([network for network, _ in episodes_in(shared / "opf.jsonl")])
    parts = [np.flatnonzero(networks == network) for network in dict.fromkeys(networks)]
    # The first draw is the sample itself.
    scenarios = [np.vstack([part, rng.choice(part, (RESAMPLES, len(part)))]) for part in parts]
    seeds = np.vstack([np.arange(count := len(others) + 1), rng.integers(count, size=(RESAMPLES, count))])

    def measured(tables):
        """Each figure is the mean over the networks and the seeds."""
        drawn = [
            (tables[seeds[..., None] % len(tables), part[:, None]], fixed["opf"][0, part[:, None]])
            for part in scenarios
        ]
        each = [[table[..., 0].mean(-1), table[..., 1].mean(-1), cost_ratio(table, opf)] for table, opf in drawn]
        return np.mean(each, axis=(0, 3))

    def with_intervals(draws):
        names = ("recovery", "unsafe_steps_per_episode", "cost_ratio")
        return {
            name: [row[0], *np.nanquantile(row[1:], [0.025, 0.975]).tolist()] if np.isfinite(row[0]) else None
            for name, row in zip(names, draws, strict=True)
        }

    draws = {name: measured(tables) for name, tables in (fixed | arms).items()}
    draws |= {f"{a} - {b}": draws[a] - draws[b] for a, b in combinations(arms, 2)}
    by_seed = {arm: tables[..., 0].mean(-1).tolist() for arm, tables in arms.items()}
    return {name: with_intervals(each) for name, each in draws.items()} | {"recovery by seed": by_seed}


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    folder, *sources = map(Path, sys.argv[1:])
    suites = unseen_suites(folder)
    if sources:
        source, second, *_ = *sources, None
        compared = (source / "comparison.json").is_file()
        results = of_comparison(source) if compared else of_run(source, second, suites, folder)
        print(json.dumps(headlines(results), indent=1))
