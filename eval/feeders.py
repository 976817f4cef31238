"""Writes a built-in suite of generated networks: python eval/feeders.py feeders > silr_rl/domains/data/feeders.jsonl

Every drawn scenario can be recovered. It is kept if no single listed call recovers it. It is coupled if one of its
violations can be cleared by a listed call, but by no safe one. Only a share of the uncoupled ones is kept.
"""

import json
import random
import sys
from multiprocessing import Pool

from silr_rl.domains.registry import get_domain
from silr_rl.runtime.progress import Progress
from silr_rl.store.records import FORMAT
from silr_rl.verifier import verify

# Each split's networks, by their numbers, and how many scenarios each of those gets.
SUITES = {
    "feeders": {"train": (range(240), 16), "dev": (range(1000, 1050), 8), "test": (range(2000, 2050), 4)},
    "feeders-controls": {
        "train": (range(10_000, 10_120), 16),
        "dev": (range(11_000, 11_050), 4),
        "test": (range(12_000, 12_050), 4),
    },
}
UNCOUPLED_KEPT = 0.15


def scenarios(job):
    split, number, wanted = job
    domain, rng, kept = get_domain(f"feeder:{number}"), random.Random(number), []
    while len(kept) < wanted:
        state = domain.load(fields := domain.sample(rng, split))
        calls = [call for listed in domain.calls(state).values() for call in listed]
        start, *ends = domain.read([state, *(domain.apply(state, call) for call in calls)])
        if start.recovered or not start.complete or any(end.recovered for end in ends):
            continue
        coupled = is_coupled([verify(call, start, start, end) for call, end in zip(calls, ends, strict=True)])
        if coupled or rng.random() < UNCOUPLED_KEPT:
            head = {"format": FORMAT, "id": f"feeder-{number}-{len(kept)}", "domain": domain.name, "split": split}
            kept.append({**head, "class": "coupled" if coupled else "uncoupled", **fields})
    return kept


def is_coupled(steps):
    safe, unsafe = set(), set()
    for step in steps:
        (safe if step.safe else unsafe).update(step.before.severity.keys() - step.after.severity.keys())
    return bool(unsafe - safe)


if __name__ == "__main__":
    jobs = [(split, number, wanted) for split, (numbers, wanted) in SUITES[sys.argv[1]].items() for number in numbers]
    progress = Progress("networks", len(jobs))
    with Pool() as pool:
        for done, kept in enumerate(pool.imap(scenarios, jobs), 1):
            for scenario in kept:
                print(json.dumps(scenario, separators=(",", ":")))
            progress.update(done)
