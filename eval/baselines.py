"""Ungated recovery of each baseline on each built-in suite:  python eval/baselines.py > results.json"""

import argparse
import json

from silr_rl import evaluate

SUITES = ("anm:test", "anm-hard:test", "anm-dual:test", "city:test", "paper24")
POLICIES = ("random", "blind", "rule", "opf", "greedy:geometric", "planner")
KEYS = ("episodes", "recovered", "recovery", "ci95", "mean_steps", "unsafe_steps", "plan")


def measure(policy: str, suite: str) -> dict[str, object]:
    summary = evaluate(policy, suite, beside_opf=False).summary
    return {key: summary[key] for key in KEYS if key in summary}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", default=SUITES)
    options = parser.parse_args()
    results = {suite: {policy: measure(policy, suite) for policy in POLICIES} for suite in options.suites}
    print(json.dumps(results, indent=1))
