"""One episode from `silr serve`, through OpenEnv's client:  python train/openenv_client.py [URL]"""

import sys

from openenv import GenericEnvClient

ANSWERS = iter(["Let me think.", "battery(40)", "wind(22)", "battery(11)"])


def generate(messages):
    """Your model goes here."""
    return next(ANSWERS, "battery(0)")


with GenericEnvClient(sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000").sync() as env:
    result = env.reset(seed=0)  # give every rollout of a group the same seed, or the same scenario=ID
    while not result.done:
        text = generate(result.observation["messages"])
        result = env.step({"text": text})
        print(f"{text:<15} {result.observation['verdict']:<14} {result.reward:+.3f}")
    print(result.observation["scenario"], result.observation["outcome"])
