"""A briefing shows a state in a few lines that mean the same on every network, and offers moves in place of numbers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from silr_rl.verifier import Call, InvalidCall

MOVE = "move"
ROWS = 4
# A device that a message mentions does not count against the rows, so there may be twice as many.
LETTERS = tuple("ABCDEFGH")
SIZES = ("full", "safe")


class Briefing(NamedTuple):
    """
    Attributes:
        calls: what each move stands for, by the letter of its lever and its size.
        nearest: from a state that some call leads to, the move that does most nearly the same, if any is like it.
        thrifty: the letter and the size that a fixed weighing of its words picks, for the baseline of that name.
        devices: by the letter of each lever, the names of the devices that it moves.
    """

    text: str
    calls: Mapping[tuple[str, str], Call]
    nearest: Callable[[Any], Call | None]
    thrifty: tuple[str, str]
    devices: Mapping[str, frozenset[str]] = {}

    @property
    def moves(self) -> list[Call]:
        return [move(letter, size) for letter, size in self.calls]

    def letters_of(self, names: Iterable[str]) -> list[str]:
        """Of the rows that move these devices, in the devices' order."""
        return [*dict.fromkeys(letter for name in names for letter, moved in self.devices.items() if name in moved)]

    def call_for(self, move: Call) -> Call:
        """Raises InvalidCall, whose message never repeats what a model wrote."""
        letter, size = str(move.arguments.get("lever")).upper(), str(move.arguments.get("size")).lower()
        if move.arguments.keys() != {"lever", "size"} or size not in SIZES:
            raise InvalidCall(f"a move takes a lever's letter, and the size {' or '.join(SIZES)}")
        if (letter, size) not in self.calls:
            raise InvalidCall("the briefing lists no such lever")
        return self.calls[letter, size]


def message(text: str) -> str:
    """An order or a note as a line of a prompt, which must not say which of the two it is."""
    return f"Message: {text}"


def move(letter: str, size: str) -> Call:
    return Call(MOVE, {"lever": letter, "size": size})
