"""Drawing the orders and notes that say given things of given devices."""

import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from silr_rl.domains.orders.forms import Form, Order, dump_order
from silr_rl.domains.orders.wordings import Clause, call_by_kind, call_by_name, call_by_place, write_text
from silr_rl.domains.power.levers import Device

_BY_KIND, _BY_PLACE = 0.12, 0.16


class Subject(NamedTuple):
    """One device, or all of one kind. `form` is what an order would demand of it, if not a lock."""

    devices: tuple[Device, ...]
    form: Form | None = None

    @property
    def forms(self) -> tuple[Form, ...]:
        return (self.form,) if self.form else tuple(Form("lock", device.name) for device in self.devices)


def whole_kind(device: Device, devices: Sequence[Device]) -> Subject:
    """Or the device alone, if its kind has no word."""
    alike = tuple(other for other in devices if other.kind == device.kind)
    return Subject(alike if call_by_kind(device.kind, random.Random(0)) else (device,))


def draw_orders(
    subjects: Mapping[Subject, bool], devices: Sequence[Device], split: str, seed: float
) -> list[dict[str, Any]]:
    """A scenario's `orders`, from whether each subject is bound. With one seed, they have one shape whatever binds."""
    rng = random.Random(seed)
    said = [(subject, _clause(subject, binds, devices, rng)) for subject, binds in subjects.items()]
    shape, plain = rng.random(), all(subject.form is None and len(subject.devices) == 1 for subject in subjects)

    def order(part: Sequence[tuple[Subject, Clause]], clauses: Sequence[Clause] = ()) -> dict[str, Any]:
        text = write_text(clauses or [clause for _, clause in part], split, rng.random())
        return dump_order(
            Order(text, tuple(form for subject, clause in part if clause.binds for form in subject.forms))
        )

    if len(said) == 1 and plain and shape < 0.06 and split == "train":  # a later message overrules an earlier one
        [(_, clause)] = said
        return [order([], [clause._replace(binds=not clause.binds)]), order(said, [clause._replace(overrules=True)])]
    if len(said) > 2 or shape < 0.3:
        return [order([each]) for each in said]
    if len(said) == 2 and plain and shape < 0.55 and len({*subjects.values()}) == 1 and split == "train":
        (_, first), (_, second) = said
        return [order(said, [first._replace(called=f"{first.called} and {second.called}", plural=True)])]
    return [order(said)]


def _clause(subject: Subject, binds: bool, devices: Sequence[Device], rng: random.Random) -> Clause:
    """A device is called by its kind or its place only where that fits no other."""
    [device, *others], way = subject.devices, rng.random()
    called = None
    if others or (way < _BY_KIND and sum(other.kind == device.kind for other in devices) == 1):
        called = call_by_kind(device.kind, rng, plural=bool(others))
    elif (
        way > 1 - _BY_PLACE
        and device.kind
        and not device.branches
        and sum(other.bus == device.bus for other in devices) == 1
    ):
        called = call_by_place(device.kind, device.bus, rng)
    form = subject.forms[0]
    return Clause(called or call_by_name(device.name, rng), binds, form.kind, form.amount, bool(others))
