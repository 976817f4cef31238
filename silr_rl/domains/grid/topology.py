"""A network as a graph, from which `Switchgear` tells what is supplied."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from silr_rl.domains.grid.controls import SWITCHED
from silr_rl.domains.grid.network import Network, Topology
from silr_rl.domains.power.switching import Link, Switchgear


def build_switchgear(network: Network, topology: Topology) -> Switchgear:
    """A branch is a node of its own, which each of its buses reaches through the switches at that end."""
    net, fixed, switches = network.under(topology), list[Link](), dict[int, Link]()
    levers = {each.id: n for n, control in network.controls.items() for each in control.elements}
    live = {*net.bus.index[net.bus.in_service]}

    def join(id_: str, link: Link, closed: bool) -> None:
        if id_ in levers:
            switches[levers[id_]] = link
        elif closed:
            fixed.append(link)

    at_ends: dict[tuple[str, int], list[tuple[str, bool]]] = defaultdict(list)
    for row in net.switch.itertuples():
        if row.et != "b":
            at_ends[f"{SWITCHED[row.et]}_{row.element}", row.bus].append((f"switch_{row.Index}", row.closed))
        elif {row.bus, row.element} <= live:
            join(f"switch_{row.Index}", (row.bus, row.element), row.closed)
    for branch in network.branches:
        is_switch = branch.table == "line" and branch.id in levers
        if branch.id == topology.outage or not (is_switch or net[branch.table].at[branch.row, "in_service"]):
            continue
        if is_switch:
            at_ends[branch.id, branch.buses[0]].append((branch.id, True))
        for bus in live.intersection(branch.buses):
            node: Hashable = bus
            for id_, closed in at_ends[branch.id, bus]:
                join(id_, (node, node := (id_, bus)), closed)
            fixed.append((node, branch.id))
    impedances: Any = net.impedance[net.impedance.in_service]
    fixed += [link for link in zip(impedances.from_bus, impedances.to_bus, strict=True) if {*link} <= live]
    return Switchgear(fixed, switches, network.buses, network.wiring.slacks, network.description.radial)
