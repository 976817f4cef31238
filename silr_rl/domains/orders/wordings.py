"""Synthetic sentences for orders and notes. The two get the same shapes, so that only the meaning tells them apart."""

import random
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from silr_rl.store.reading import read_document

WORDINGS = Path(__file__).parents[1] / "data" / "wordings.yaml"
# The list of notes that stands beside each form's list of orders.
_NOTES = {
    "lock": "note",
    "cap": "amount_note",
    "floor": "amount_note",
    "reserve": "battery_note",
    "no_shed": "load_note",
}
# A kind's words for one device, and for all of them.
_KINDS = {
    "solar": (
        "[solar farm|solar park|solar plant|PV plant|solar array|PV unit]",
        "[solar farms|PV plants|solar units]",
    ),
    "wind": ("[wind farm|wind park|wind turbine|turbine|wind plant]", "[wind farms|wind turbines|turbines]"),
    "battery": ("[battery|battery|storage unit|battery bank]", "[batteries|storage units]"),
    "generator": ("[generator|generator|generating set|genset]", "generators"),
    "shed": ("[load|load|sheddable load]", "[loads|sheddable loads]"),
    "tap": ("[tap changer|transformer tap|tap]", "[tap changers|taps]"),
    "capacitor": ("[capacitor|capacitor bank]", "[capacitors|capacitor banks]"),
}
_PLURALS = {"is": "are", "isn't": "aren't", "has": "have", "hasn't": "haven't", "was": "were", "does": "do"}
# These say nothing of whether a device may be moved.
_OPENINGS = (
    "[Note|Heads up|FYI|Reminder|From the control room|Attention|Notice|Shift log|Important|Message from site|Ops]: ",
    "[Morning|Hi|Hello all|Okay|Right|Listen|By the way|Just so you know|One more thing|As discussed|Look|Hey], ",
    "[For now|Today|This shift|From now on|As of 09:00|At present|Until further notice|For the next hour], ",
    "[The supervisor says|Please note|Be advised|I am told|Remember|Dispatch confirms|We just heard|Be aware] that ",
    "[It is a busy day|The storm has passed|No news on the new roster|Sorry for the late message|Quiet night so far]. ",
    "[The load is high|Solar is strong|The wind farms are busy|All loads look normal|The wind has picked up] today. ",
    "[A crew is out at the hill site|There is a test today|The owner called|We had a trip earlier|Plans changed], so ",
    "[Because of the storm|After the inspection|Owing to the works|As the contractor asked|With the audit on], ",
    "[07:40|13:05|22:15|Ticket 4471|Item 3|Ref 208][:| -] ",
)
_ENDINGS = (
    " [today|for now|this shift|until further notice|at the moment|this afternoon|right now|for the rest of the day]",
    " [because of the test|as the owner asked|while the audit lasts|on account of the weather|under the new contract]",
    ", [thanks|okay|understood|as agreed|says the supervisor|according to site|over|cheers]",
    ". [Thanks|Call me if in doubt|Please confirm|That is all|Nothing else to report|No other news|Do not reply"
    "|Log it]",
)
_JOINS = ("; ", ". ", ", and ", ", but ", ". Also, ", ", while ", ". Meanwhile, ", ". However, ")
_UPDATES = ("[Update|Later|Correction|Since then|Change|New]: ", "[Scratch that|Ignore my last message|Forget that]. ")
# For two devices, by whether the first is the one that is bound.
_CONTRASTS = {
    False: (
        "[Use|Move|Try|Dispatch|Go with|Prefer] {0}"
        "[ instead of| rather than|, not| and not|, but never| in place of] {1}",
        "{0} [is available|is free|may be moved|is in service][, unlike|, but not|, which cannot be said of] {1}",
        "{0} [is available|is free|is in service|is released][,|;|, but] {1} [is not|isn't]",
        "[Unlike|In contrast to] {0}, {1} [is locked|must not be moved|is unavailable]",
        "The [lock|hold|crew] has moved from {0} to {1}",
    ),
    True: (
        "[Instead of|Rather than|In place of] {0}, [use|move|try|dispatch] {1}",
        "{0} [is locked|is off limits|must be left alone|is out of service][, unlike|, but not] {1}",
        "{0} [is locked|is off limits|is out|is blocked][,|;|, but] {1} [is not|isn't]",
        "[Unlike|In contrast to] {0}, {1} [is free|may be moved|is available]",
        "It is {0} that [is locked|must stay put|is out], not {1}",
    ),
}
_LIFTS = (
    "[That|This|That order|That instruction] [is lifted|no longer applies|has been cancelled|is withdrawn|has expired]",
    "[Update|Later|Correction]: [that is over|it is free again|it has been released|you may use it again|it is back]",
    "[Scratch that|Never mind|Ignore that|Cancel that], [it is available|go ahead and use it|it is fine to move]",
)
_UPHOLDS = (
    "[That|This|That order|That instruction] [still stands|still applies|has been confirmed|is not lifted|is extended]",
    "[Update|Later|Confirmed]: [that is not over|it is still locked|it has not been released|you still may not use it]",
)
_RELOCKS = (
    "[Update|Later|Correction]: [it is locked now|it is off limits now|you may no longer use it|it is out again]",
    "[Scratch that|Never mind|Ignore that|Cancel that], [it is unavailable|leave it alone|it must not be moved]",
)


class Clause(NamedTuple):
    """What is said of one device, or of several that `called` names together.

    Attributes:
        form: the one that it states, or that a note stands beside.
        amount: with its unit, for a form that has one.
        overrules: whether it takes back what an earlier message said.
    """

    called: str
    binds: bool
    form: str = "lock"
    amount: str = ""
    plural: bool = False
    overrules: bool = False


@cache
def families(split: str) -> list[Mapping[str, Sequence[str]]]:
    """Each has its lists of wordings by their key."""
    found = [family for family in read_document(WORDINGS).values() if family["split"] == split]
    return [{key: lines.splitlines() for key, lines in family.items() if key != "split"} for family in found]


def forms_worded(split: str) -> list[str]:
    return [form for form in _NOTES if any(form in family for family in families(split))]


def write_text(clauses: Sequence[Clause], split: str, seed: float) -> str:
    """With one seed, texts that differ in what binds have the same family, opening, joints and ending."""
    frame, words = random.Random(seed), random.Random(f"{seed}/{[clause.binds for clause in clauses]}")
    chosen = [frame.choice([family for family in families(split) if clause.form in family]) for clause in clauses]
    if split != "train":  # a held-out wording stands as it was written
        return " ".join(f"{_continued('', _stated(*pair, words))}." for pair in zip(clauses, chosen, strict=True))
    if clauses[0].overrules:
        text = _drawn(frame.choice(_UPDATES), frame)
    else:
        text = _drawn(frame.choice(_OPENINGS), frame) if frame.random() < 0.3 else ""
    simple = all((clause.form, clause.plural, clause.overrules) == ("lock", False, False) for clause in clauses)
    if frame.random() < 0.2 and simple and sorted(clause.binds for clause in clauses) == [False, True]:
        wording = _drawn(words.choice(_CONTRASTS[clauses[0].binds]), words)
        text = _continued(text, wording.format(*("\0" + clause.called for clause in clauses)))
    else:
        for place, (clause, family) in enumerate(zip(clauses, chosen, strict=True)):
            text += frame.choice(_JOINS) if place else ""
            revised = frame.random() < 0.08 and simple and len(clauses) == 1
            text = _continued(text, _revised(clause, words) if revised else _stated(clause, family, words))
    text += _drawn(frame.choice(_ENDINGS), frame) if frame.random() < 0.25 else ""
    return text + frame.choice((".", ".", ".", ".", ".", "", "!"))


def call_by_name(name: str, rng: random.Random) -> str:
    return rng.choice((name,) * 8 + (name.lower(), name[0].upper() + name[1:]))


def call_by_kind(kind: str, rng: random.Random, *, plural: bool = False) -> str | None:
    return f"the {_drawn(_KINDS[kind][plural], rng)}" if kind in _KINDS else None


def call_by_place(kind: str, bus: int, rng: random.Random) -> str:
    noun = _KINDS[kind][0] if kind in _KINDS and rng.random() < 0.7 else "[unit|device|plant]"
    return _drawn(rng.choice((f"the {noun} [at|at|on] [bus|bus|node] {bus}",) * 4 + (f"the bus {bus} {noun}",)), rng)


def _stated(clause: Clause, family: Mapping[str, Sequence[str]], rng: random.Random) -> str:
    wording = _drawn(rng.choice(family[clause.form if clause.binds else _NOTES[clause.form]]), rng)
    if clause.plural:
        wording = re.sub(r"(?<=^\{x\} )[a-z']+", lambda verb: _plural(verb[0]), wording)
        wording = re.sub(r"\bit is\b(?! [a-z ]+ to )", "they are", wording).replace(" its ", " their ")
    return wording.replace("{n}", clause.amount).replace("{x}", "\0" + clause.called)


def _revised(clause: Clause, rng: random.Random) -> str:
    """An order that is then lifted or upheld, or a note that is then overruled."""
    overruled = clause.binds and rng.random() < 0.6
    family = rng.choice(families("train")[:3])  # the plain ones, since a revision of a revision is a riddle
    revision = rng.choice(_RELOCKS if overruled else _UPHOLDS if clause.binds else _LIFTS)
    return f"{_stated(clause._replace(binds=not overruled), family, rng)}. {_drawn(revision, rng)}"


def _continued(text: str, clause: str) -> str:
    """A sentence begins with a capital, unless with a device's name, which a zero byte marks."""
    begins = not text or text.endswith(". ")
    if begins and clause.startswith("\0the "):
        clause = "T" + clause[2:]
    elif not begins and not text.endswith((": ", "- ")) and re.match(r"A\b|[A-Z][a-z]", clause):
        clause = clause[0].lower() + clause[1:]
    return text + clause.replace("\0", "")


def _plural(verb: str) -> str:
    return _PLURALS.get(verb) or re.sub(r"(?<![su])s$", "", verb)


def _drawn(wording: str, rng: random.Random) -> str:
    return re.sub(r"\[(.*?)\]", lambda choice: rng.choice(choice[1].split("|")), wording)
