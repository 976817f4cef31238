"""Buses that closed switches join are one node, with one voltage."""

from typing import Any


def holds_alone(net: Any, gen: int) -> bool:
    """Whether no other generator and no external grid holds the voltage of this generator's node."""
    switches, live = net.switch, net.bus.index[net.bus.in_service]
    joins = switches[(switches.et == "b") & switches.closed & ~(switches.z_ohm > 0)]
    joins = joins[joins.bus.isin(live) & joins.element.isin(live)]
    node = {net.gen.bus[gen]}
    while len(leaving := joins[joins.bus.isin(node) != joins.element.isin(node)]):
        node |= {*leaving.bus, *leaving.element}
    return bool(sum((table.in_service & table.bus.isin(node)).sum() for table in (net.gen, net.ext_grid)) == 1)
