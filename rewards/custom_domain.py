"""A domain of your own: three services that share one host's memory. docs/own-simulator.md walks through it.

silr check-domain rewards/custom_domain.py:Services
silr mine rewards/custom_domain.py:Services --families 2 --out services.jsonl
"""

import math
from typing import NamedTuple

from silr_rl import Call, Domain, measure

NAMES = ("web", "api", "search")
REQUESTS_PER_REPLICA = (100, 60, 30)
GB_PER_REPLICA = (0.5, 1.0, 2.0)
ARGUMENTS = {"service": {"enum": list(NAMES)}, "replicas": {"type": "integer", "minimum": 1, "maximum": 9}}
PARAMETERS = {"type": "object", "properties": ARGUMENTS, "required": list(ARGUMENTS)}


class State(NamedTuple):
    requests: tuple[float, ...]
    replicas: tuple[int, ...]
    memory_gb: float


class Services(Domain[State]):
    instructions = "Keep each service under 80% busy and the host within its memory. Answer like scale(web,3)."
    tools = ({"name": "scale", "description": "Set a service's replicas.", "parameters": PARAMETERS},)

    def load(self, fields):
        requests = tuple(float(fields["requests"][name]) for name in NAMES)
        return State(requests, tuple(int(fields["replicas"][name]) for name in NAMES), float(fields["memory_gb"]))

    def dump(self, state):
        tables = {key: dict(zip(NAMES, getattr(state, key), strict=True)) for key in ("requests", "replicas")}
        return {**tables, "memory_gb": state.memory_gb}

    def apply(self, state, call):  # the call has already met its schema
        replicas = list(state.replicas)
        replicas[NAMES.index(call.arguments["service"])] = int(call.arguments["replicas"])
        return state._replace(replicas=tuple(replicas))

    def read(self, states):
        rows = []
        for state in states:
            busy = [100 * state.requests[i] / (state.replicas[i] * REQUESTS_PER_REPLICA[i]) for i in range(3)]
            rows.append([*busy, sum(state.replicas[i] * GB_PER_REPLICA[i] for i in range(3))])
        elements = [f"busy/{name}" for name in NAMES] + ["memory/host"]
        limits = [[80, 80, 80, state.memory_gb] for state in states]
        return measure(elements, rows, high=limits, critical=[20, 20, 20, 4])

    def calls(self, state):
        return {name: [Call("scale", {"service": name, "replicas": n}) for n in range(1, 10)] for name in NAMES}

    def hold(self, state):
        return Call("scale", {"service": "web", "replicas": state.replicas[0]})

    def rule(self, state):  # optional: give each service just the replicas that it needs, and free memory first
        needed = [min(9, math.ceil(state.requests[i] / (0.8 * REQUESTS_PER_REPLICA[i])) or 1) for i in range(3)]
        i = min(range(3), key=lambda i: (needed[i] == state.replicas[i], needed[i] - state.replicas[i]))
        return Call("scale", {"service": NAMES[i], "replicas": needed[i]})

    def sample(self, rng, split):
        requests = tuple(rng.randint(10, 5 * capacity) for capacity in REQUESTS_PER_REPLICA)
        return self.dump(State(requests, tuple(rng.randint(1, 9) for _ in NAMES), rng.randint(10, 20)))
