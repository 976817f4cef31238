"""Builders that several test modules share."""

import json
from pathlib import Path

import pytest

from silr_rl.domains.suites import begin, read_scenario
from silr_rl.env.episodes import run_episodes
from silr_rl.env.rules import Env, Rules
from silr_rl.policies.base import Policy
from silr_rl.runtime.trust import remember
from silr_rl.verifier import Call, get_gate, measure, verify

ROOT = Path(__file__).parent.parent
STEP_CASES = ROOT / "tests" / "data" / "step_cases.jsonl"
SHARED = ROOT.parent / "shared" / "data"
PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
# What training adds to an arm, as docs/method.md lists it.
TERMS = {"stall_guard": True, "step_cost": 0.05, "recovery_bonus": 1, "refusal_slope": 1, "rank_by_cost": True}

# Two families whose units differ by orders of magnitude. Every limit is 10, and critical lies 20 beyond it.
ELEMENTS = ("big/a", "big/b", "big/c", "small/x", "small/y")

# Wind and solar both overload their lines, so recovery takes two calls.
WINDY = {
    "id": "windy",
    "domain": "anm",
    "load_mw": {"1": -0.5, "3": -5.0, "5": 0.0},
    "potential_mw": {"2": 30.0, "4": 40.0},
    "soc_mwh": {"6": 50.0},
}
CALM = {**WINDY, "id": "calm", "potential_mw": {"2": 5.0, "4": 5.0}}
# Absorbing all the reactive power that the three devices can leaves the grid without a solution.
COLLAPSING_CALLS = ("solar(0,-30)", "wind(0,-50)", "battery(-30,-50)")


def state_of(severity, **options):
    """The violation state with these severities; every other element reads half of its limit."""
    values = [10 + severity[name] if name in severity else 5 for name in ELEMENTS]
    return measure(ELEMENTS, [values], high=10, critical=20, **options)[0]


def step_between(before, after, start=None, **options):
    states = (state_of(severity, **options) for severity in (start or before, before, after))
    return verify(Call("act", {}), *states)


def start_of(fields, backend=None):
    scenario = read_scenario(fields, "test", backend)
    return scenario.domain, begin([scenario])[0]


class Script(Policy):
    """Gives these answers in turn, and then repeats the last."""

    def __init__(self, *texts):
        self.texts = texts

    def __call__(self, env, situations):
        return [self.texts[min(here.proposals, len(self.texts) - 1)] for here in situations]


def play(domain, start, gate, *texts, **rules):
    return run_episodes(Env(Rules(get_gate(gate), **rules)), Script(*texts), [start])[0]


def shared_file(name):
    """Published data that the repository may not hold."""
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is not under {SHARED}")
    return SHARED / name


def own_code(path, text):
    """Write a Python file that scenarios may name, as after `silr trust`."""
    path.write_text(text)
    remember(str(path.resolve()))
    return path


def no_warm_start(settings):
    """For a run that starts from an adapter or from nothing, where the warm start's keys would be refused."""
    return {key: value for key, value in settings.items() if not key.startswith("warm_start")}


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def edit_json(path, dotted_key, value):
    document = inner = json.loads(path.read_text())
    *outer, last = dotted_key.split(".")
    for key in outer:
        inner = inner[key]
    inner[last] = value
    path.write_text(json.dumps(document))
