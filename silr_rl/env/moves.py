"""The one tool of a briefing, `move`, in text. The step turns a move into the call that it stands for."""

import re
from collections.abc import Sequence

from silr_rl.domains.briefings import LETTERS, MOVE, SIZES, move
from silr_rl.domains.protocol import Shorthand, tool_schema
from silr_rl.env.parsing import written_calls
from silr_rl.verifier import Call, InvalidCall

# A move may follow the letters that its writer takes to be forbidden, as in `not A C, move B full`. Nothing reads them.
_PLAIN = re.compile(rf"(?:not(?: \w)+, *)?{MOVE} +(\w+) +(\w+)", re.IGNORECASE)
_SHORTHANDS = {MOVE: Shorthand(MOVE, {}, ("lever", "size"))}
MOVE_TOOL = tool_schema(
    MOVE,
    "Move one of the listed levers.",
    {
        "lever": {"type": "string", "description": "Its letter.", "enum": [*LETTERS]},
        "size": {"type": "string", "description": "All of its move, or only the safe part.", "enum": [*SIZES]},
    },
    ["lever", "size"],
)
INSTRUCTIONS = "Clear the grid's violations. Answer like move A full."
# For a model that is capable enough to use an explanation.
TASK = """\
You operate an electricity grid. Bring it back inside its limits in a few moves, cheaply, and without breaking \
another limit if you can. You are shown the worst violation, and then a few levers. Each row has a name, these \
words, and last the lever's letter:
- how much of the violations its full move relieves: little, some, half, most or all;
- its price beside the other levers': cheap, fair, dear, costly or extreme;
- `safe`, if the full move breaks no other limit. Otherwise, how much of it is safe: blocked, tight or wide; and how \
the harm of the rest weighs against the relief: mild, risky or harmful.
Messages may follow, which you must heed. After one come the letters of the levers that it mentions.
Make exactly one move in each turn."""
OVER_DAYS = """
Time moves in ticks, and set-points stay in force. Rows also come for a limit that is nearly reached, with their price \
beside doing nothing. A row with lift, restore, recharge, discharge or reset gives back what was taken: it says how \
much of the way is safe, and either size goes that far. The last row, `hold`, ends the tick."""


def read_move(text: str) -> Call | None:
    """The move in the text, if that is what it holds. A device may be named `move`, and its calls have a number."""
    if MOVE not in text.lower():
        return None
    if plain := _PLAIN.fullmatch(text.strip()):
        return move(*plain.groups())
    try:
        [call] = written_calls(text, _SHORTHANDS, joint=False)
    except InvalidCall:
        return None
    return call if call.name == MOVE and str(call.arguments.get("lever", 0)).isalpha() else None


def write_move(call: Call, forbidden: Sequence[str] = ()) -> str:
    """Without brackets and comma, which would double the tokens that a small model spends on it."""
    return f"not {' '.join(forbidden)}, " * bool(forbidden) + " ".join([MOVE, *call.arguments.values()])
