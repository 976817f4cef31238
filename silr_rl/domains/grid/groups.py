"""Groups: one lever for many elements. A part is the lever that one of those elements would have on its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from silr_rl.domains.fields import Array
from silr_rl.domains.grid.description import DeviceEntry
from silr_rl.domains.grid.devices import ENDINGS, SET_POINTS
from silr_rl.domains.power.levers import Device, Lever, shorthand
from silr_rl.domains.set_points import spaced_set_points
from silr_rl.errors import InputError, brief, located


class Grouping(NamedTuple):
    """`lever_of` has the place of each part's lever. Tables have a row for each part or lever."""

    parts: Sequence[Lever]
    levers: Sequence[Lever]
    lever_of: Array
    summing: sparse.csr_array

    def gather(self, table: Array) -> Array:
        return np.asarray(self.summing @ table)

    def spread(self, set_points: Array, resting: Array, least: Array, most: Array) -> Array:
        """From where it rests, every part of a lever goes the same share of the way that it can."""
        change = (set_points - self.gather(resting))[self.lever_of]
        room = np.where(change > 0, most - resting, resting - least)
        whole = self.gather(room)[self.lever_of]
        return np.asarray((resting + change * room / np.where(whole, whole, 1)).clip(least, most))


def group_levers(parts: Sequence[Lever], entries: Mapping[str, DeviceEntry]) -> Grouping:
    """`entries` has what marked each element, by its id."""
    members: dict[tuple[bool, str, str], list[int]] = {}
    for place, part in enumerate(parts):
        group = entries[str(part.device.id)].group
        members.setdefault((bool(group), (group or part.device.name).lower(), part.quantity), []).append(place)
    levers, lever_of, devices = [], np.zeros(len(parts), int), dict[str, Device]()
    for n, ((is_group, word, _), places) in enumerate(members.items()):
        lever_of[places], lever = n, parts[places[0]]
        if is_group:
            entry, alike = entries[str(lever.device.id)], [parts[place] for place in places]
            with located(f"devices: the group {brief(entry.group)}"):
                lever = _joined(devices.setdefault(word, _device(str(entry.group), alike)), alike, entry)
        levers.append(lever)
    summing = sparse.csr_array((np.ones(len(parts)), (lever_of, np.arange(len(parts)))), (len(levers), len(parts)))
    return Grouping(parts, levers, lever_of, summing)


def _device(name: str, parts: Sequence[Lever]) -> Device:
    buses = tuple(dict.fromkeys(part.device.bus for part in parts))
    return Device(id=name, name=name, kind=parts[0].device.kind, bus=buses[0], buses=buses)


def _joined(device: Device, parts: Sequence[Lever], entry: DeviceEntry) -> Lever:
    if len(kinds := sorted({device.kind, *(part.device.kind for part in parts)})) > 1:
        raise InputError(f"its members must be of one kind, and are {' and '.join(kinds)}")
    low, high, nominal = np.sum([(part.low, part.high, part.nominal) for part in parts], axis=0).round(9).tolist()
    lever = replace(
        parts[0],
        name=shorthand(device.name) + ENDINGS[parts[0].quantity],
        device=device,
        low=low,
        high=high,
        nominal=nominal,
        listed=spaced_set_points(low, high, SET_POINTS),
        top_varies=any(part.top_varies for part in parts),
    )
    with located("step_mw"):
        return lever.in_steps(entry.step_mw) if entry.step_mw and lever.quantity == "p_mw" else lever
