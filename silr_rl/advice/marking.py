"""For a network without devices: what could be marked, and a description that marks it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from silr_rl.domains.grid.controls import Element, has_tap_range, steps_of
from silr_rl.domains.grid.devices import Injector, cell
from silr_rl.domains.grid.network import Network
from silr_rl.errors import InputError

# Of more elements than this, the description marks all at once, or only these first ones.
_LISTED = 12


class Candidates(NamedTuple):
    """Elements of one sort, and the items of `devices` for them. Items that are a `guess` need the user's figures."""

    sort: str
    names: Sequence[str]
    items: Sequence[dict[str, Any]]
    guess: bool = False


def could_mark(network: Network, source: str | None) -> dict[str, Any]:
    """`source` names the network, unless it is in memory."""
    found = [each for each in (*_controls(network), *_injectors(network)) if each.names]
    lines = [f"network: {json.dumps(source, ensure_ascii=False)}"] if source else []
    lines += ["radial: true"] * any(each.items[0]["kind"] == "switch" for each in found) + ["devices:"]
    for each in sorted(found, key=lambda each: each.guess):
        lines += [f"  # {each.sort}: put in the true figures"] * each.guess
        lines += [f"  {'# ' * each.guess}- {_flow(item)}" for item in each.items[:_LISTED]]
    return {"elements": {each.sort: [*each.names] for each in found}, "description": "\n".join(lines)}


def _flow(item: dict[str, Any]) -> str:
    pairs = (
        f"{key}: {json.dumps(value, ensure_ascii=False) if key == 'name' else value}" for key, value in item.items()
    )
    return f"{{{', '.join(pairs)}}}"


def _each(sort: str, named: Sequence[Element | Injector], guess: bool = False, **keys: Any) -> Candidates:
    items = [{"kind": keys["kind"], "name": each.name} | keys for each in named]
    return Candidates(sort, [each.name for each in named], items, guess)


def _controls(network: Network) -> Iterator[Candidates]:
    def works(element: Element) -> bool:
        try:
            return bool(steps_of(network.net, element))
        except InputError:
            return False

    tables: dict[str, list[Element]] = {table: [] for table in ("trafo", "shunt", "switch", "line")}
    for element in (element for element in network.elements if not element.obstacle):
        tables[element.table.removesuffix("3w")].append(element)
    yield _each("transformers with a tap changer", [*filter(works, tables["trafo"])], kind="tap")
    bare = [trafo for trafo in tables["trafo"] if not has_tap_range(network.net, trafo)]
    yield _each("transformers without data on taps", bare, guess=True, kind="tap", steps=9, step_percent=1.25)
    yield _each("shunts", [*filter(works, tables["shunt"])], kind="capacitor")
    switches = tables["switch"] or tables["line"]
    if not all(network.net[each.table]["closed" if tables["switch"] else "in_service"][each.row] for each in switches):
        sort = "switches" if tables["switch"] else "lines to switch"
        yield Candidates(sort, [each.name for each in switches], [{"kind": "switch", "name": "*"}])


def _injectors(network: Network) -> Iterator[Candidates]:
    running = [
        each for each in network.injectors if each.power.real > 0 and each.table in ("sgen", "gen") and not each.slack
    ]
    if len(small := [each for each in running if each.table == "sgen"]) > _LISTED:
        items = [{"kind": "solar", "name": "*", "group": "generation"}]
        yield Candidates("static generators, curtailed together", [each.name for each in small], items)
        running = [each for each in running if each.table == "gen"]
    for weather, sort in (("solar", "solar plants"), ("wind", "wind plants"), ("", "other generators")):
        yield _each(sort, [each for each in running if each.weather == weather], kind=weather or "generator")
    rows = {row.Index: row for row in network.net.storage.itertuples()}
    stores = [each for each in network.injectors if each.table == "storage"]
    sized = [each for each in stores if cell(rows[each.row], "max_e_mwh", 0) and (each.rating or each.unscaled.real)]
    yield _each("batteries", sized, kind="battery")
    unsized = [each for each in stores if each not in sized]
    yield _each("batteries without a size", unsized, guess=True, kind="battery", p_mw=1, mwh=2)
    loads = [each.name for each in network.injectors if each.table == "load" and each.power.real < 0]
    yield Candidates("loads", loads, [{"kind": "shed", "name": "*", "share": 0.3, "group": "all loads"}])
