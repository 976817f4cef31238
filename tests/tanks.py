"""A second domain, small enough to work by hand: two overfull tanks, whose levels are in different units."""

from silr_rl.domains.protocol import Domain
from silr_rl.domains.suites import Scenario, Suite
from silr_rl.verifier import Call, InvalidCall, measure

# What each valve adds to the two levels. A level above 0 is a violation.
VALVES = {"hold": (0, 0), "big": (-100, 0), "half": (-50, 0), "small": (0, -1), "leak": (2, 0), "pour": (-60, 3)}


class Tanks(Domain):
    name = "tanks"
    instructions = "Empty the tanks."
    tools = ()

    def __init__(self, valves=tuple(VALVES)):
        self.valves, self.shorthands = valves, {}

    def apply(self, state, call):
        if call.name not in self.valves:
            raise InvalidCall("there is no such valve")
        return tuple(max(0, level + change) for level, change in zip(state, VALVES[call.name], strict=True))

    def read(self, states):
        return measure(["big/a", "small/x"], [[1 + level for level in state] for state in states], high=1, critical=500)

    def coarse_calls(self, state):
        return [Call(name, {}) for name in self.valves]

    def calls(self, state):
        return {"valve": self.coarse_calls(state)}

    def hold(self, state):
        return Call("hold", {})

    def describe(self, state, violations):
        return f"levels {state}"

    def features(self, states, readings):
        return [{"big": big, "small": small} for big, small in states]

    def load(self, fields):
        return tuple(fields["levels"])

    def dump(self, state):
        return {"levels": list(state)}


def tank_suite(*states, valves=tuple(VALVES)):
    domain = Tanks(valves)
    return Suite("tanks", None, tuple(Scenario(f"s{n}", domain, state, None, "") for n, state in enumerate(states)))
