"""A user's domain in which time moves, simple enough to work out by hand."""

from tests.support import own_code, write_lines

TANK = """
from silr_rl import Call, Domain, measure

class Tank(Domain):
    '''Each tick adds 3 to the level, less what the pump takes, at a price of 1 for each. It overflows above 10.'''

    instructions = "Keep the level down."
    tools = [{"name": "pump", "description": "", "parameters": {
        "properties": {"rate": {"type": "integer", "minimum": 0, "maximum": 5}}, "required": ["rate"]}}]
    load = staticmethod(lambda fields: (fields["level"], fields.get("rate", 0)))
    dump = staticmethod(lambda state: {"level": state[0], "rate": state[1]})
    apply = staticmethod(lambda state, call: (state[0], call.arguments["rate"]))
    calls = staticmethod(lambda state: {"pump": [Call("pump", {"rate": rate}) for rate in range(6)]})
    hold = staticmethod(lambda state: Call("pump", {"rate": state[1]}))

    def read(self, states):
        return measure(["level/tank"], [level - rate for level, rate in states], high=10, critical=5,
                       cost=[rate for _, rate in states])

    def advance(self, state):
        return max(0, state[0] + 3 - state[1]), state[1]
"""


def write_tank(folder, levels=(5,)):
    own_code(folder / "tank.py", TANK)
    scenarios = [{"id": f"at-{level}", "domain": "tank.py:Tank", "level": level} for level in levels]
    return write_lines(folder / "tank.jsonl", scenarios)
