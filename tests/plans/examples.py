"""The three-stage example whose scores are worked by hand in docs/plans.md."""

from copy import deepcopy

VENTURE = {
    "id": "r1",
    "terminal_value": 1000,
    "evidence": "We must build a pilot.\nThen we  get the LICENCE and launch in May.",
    "states": {
        "now": {"product": "none", "licence": False},
        "built": {"product": "pilot", "licence": False},
        "cleared": {"product": "pilot", "licence": True},
        "vision": {"product": "shipping", "licence": True},
    },
    "transitions": [
        {"from": "now", "to": "built", "p": 0.8, "cost": 10, "work": "build a pilot", "delivers": {"product": "pilot"}},
        {
            "from": "built",
            "to": "cleared",
            "p": 0.5,
            "cost": 40,
            "work": "get the licence",
            "delivers": {"licence": True},
        },
        {
            "from": "cleared",
            "to": "vision",
            "p": 0.6,
            "cost": 100,
            "work": "launch",
            "delivers": {"product": "shipping"},
        },
    ],
}
TABLE = [
    {"field": "product", "from": "none", "to": "pilot", "cost": 10, "p": 0.8},
    {"field": "licence", "from": False, "to": True, "cost": 40, "p": 0.5},
    {"field": "product", "from": "pilot", "to": "shipping", "cost": 100, "p": 0.6},
]


def edited(k, name="r1", route=VENTURE, **changes):
    route = {**deepcopy(route), "id": name}
    route["transitions"][k].update(changes)
    return route


SPLICED = edited(0, "spliced", to="cleared")
del SPLICED["transitions"][1]
FORGED = edited(0, "forged", SPLICED, delivers={"product": "pilot", "licence": True})
