"""A controller of your own is a function of an observation. docs/evaluation.md says what it is shown.

silr eval --policy eval/controller.py:act --suite anm
silr eval --policy eval/controller.py:all_at_once --suite anm --joint
python eval/controller.py [POLICY]
"""

import sys

from silr_rl import Call, evaluate, load_policy, observe

# Each line at the edge of the grid feeds one device that we control, and one load.
FEEDERS = {"1-3": ("2", "1"), "2-4": ("4", "3"), "2-5": ("6", "5")}
TARGET = 0.7  # of a line's rating


def relieve(line, fields):
    device, load = FEEDERS[line]
    room, demand = TARGET * fields["rating_mva"][line], -fields["load_mw"][load]
    p_mw = min(max(fields["p_mw"][device], demand - room), demand + room)
    return Call("set_power", {"device": int(device), "p_mw": min(p_mw, fields["potential_mw"].get(device, 50))})


def act(observation):
    worst = max(FEEDERS, key=lambda line: observation.violations.severity.get(f"loading/{line}", 0))
    return relieve(worst, observation.fields)


def all_at_once(observation):
    return [relieve(line, observation.fields) for line in FEEDERS]


if __name__ == "__main__":
    print("The controller recovers", evaluate(act, "anm:test").summary["recovery"])
    other = load_policy(sys.argv[1] if sys.argv[1:] else "planner")
    observation = observe("anm:test")
    print("On", observation.scenario, "it calls", act(observation), "and", other.name, other.act(observation))
