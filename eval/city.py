"""The CityLearn figures in docs/results.md: python eval/city.py SUITE FOLDER > eval/results/city-NAME.json

SUITE is `city`, or a file from `silr mine city:DATASET`. FOLDER is as for analyses.py.
"""

import logging
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from analyses import publish
from baselines import POLICIES, measure

from silr_rl import audit_rewards, evaluate, measure_fidelity, stress_gates


def family_sizes(suite: str) -> dict[str, list[float]]:
    """Quartiles over the start states of each family's summed severity, and of their ratio."""
    sums = []
    for trace in evaluate("random", suite, max_steps=1).traces():
        sums.append(by_family := Counter[str]())
        for element, sigma in trace["proposals"][0]["start"]["severity"].items():
            by_family[element.partition("/")[0]] += sigma
    feeder, soc = (np.array([each[family] for each in sums]) for family in ("feeder", "soc"))
    columns = {"feeder_kw": feeder, "soc_kwh": soc, "ratio": feeder / soc}
    return {name: np.percentile(values, [25, 50, 75]).tolist() for name, values in columns.items()}


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    suite, folder, *names = sys.argv[1:]
    analyses = {
        "baselines": lambda: {policy: measure(policy, suite) for policy in POLICIES},
        "family-sizes": partial(family_sizes, suite),
        "fidelity": partial(measure_fidelity, suite),
        "gates": partial(stress_gates, suite),
        "audit": partial(audit_rewards, suite),
    }
    publish({name: analyses[name] for name in names or analyses}, Path(folder))
