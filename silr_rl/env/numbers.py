"""States and calls as arrays of a fixed size, for policies that read no text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from silr_rl.domains.fields import as_table
from silr_rl.domains.registry import network_names
from silr_rl.domains.situations import Situation, by_domain, features_of
from silr_rl.domains.suites import Suite, begin
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, listing
from silr_rl.verifier import Call, dump_call

FEATURE_LIMIT = 1e6
_EPISODE = ("episode.steps", "episode.refusals")


@dataclass(frozen=True)
class Layout:
    """The place of each feature, and each actuator's listed calls at their fullest.

    Attributes:
        sparse: whether some states leave out a feature or an actuator that others have.
    """

    features: Sequence[str]
    calls: Mapping[str, Sequence[Call]]
    sparse: bool

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        calls = {name: [Call(c["name"], c["arguments"]) for c in listed] for name, listed in record["calls"].items()}
        return cls(record["features"], calls, record["sparse"])

    def record(self) -> dict[str, Any]:
        calls = {actuator: [*map(dump_call, listed)] for actuator, listed in self.calls.items()}
        return {"features": self.features, "calls": calls, "sparse": self.sparse}

    @property
    def actions(self) -> list[Call]:
        return [call for listed in self.calls.values() for call in listed]

    def timeless(self) -> "Layout":
        """Without the steps used, since training and evaluation may allow different numbers of them."""
        return replace(self, features=[name for name in self.features if name not in _EPISODE])

    def encode(self, env: Env, situations: Sequence[Situation]) -> NDArray[np.float32]:
        rows = []
        for here, named in zip(situations, features_of(situations), strict=True):
            used = (here.steps / env.rules.max_steps, len(here.refusals) / env.rules.max_proposals)
            rows.append({**named, _EPISODE[0]: used[0], _EPISODE[1]: used[1]})
        return feature_table(self.features, rows)

    def masks(self, here: Situation) -> list[NDArray[np.bool_]]:
        """For each actuator, which of its calls this state lists."""
        listed = here.domain.calls(here.state)
        return [np.arange(len(calls)) < len(listed.get(actuator, ())) for actuator, calls in self.calls.items()]


def feature_table(names: Sequence[str], rows: Sequence[Mapping[str, float]]) -> NDArray[np.float32]:
    """A feature that a row lacks, or that is not a number, reads as 0."""
    zeros = [0.0] * len(names)
    table = as_table([tuple(map(row.get, names, zeros)) for row in rows])
    return np.asarray(np.nan_to_num(table).clip(-FEATURE_LIMIT, FEATURE_LIMIT), np.float32)


def layout_of(suite: Suite, policy: str = "the policy") -> Layout:
    """From every split, so that a policy trained on one fits the others. `policy` is what a refusal calls it."""
    if len(names := [*suite.networks.values()]) > 1:
        raise InputError(f"{policy} is tied to one network, and this suite has {len(names)}: {listing(names, 5)}")
    layout = layout_at(begin(list(suite.everything)))
    if not layout.actions:
        raise InputError(f"{suite.name}: the domain lists no call in any scenario, so there is no action to take")
    return replace(layout, calls={actuator: listed for actuator, listed in layout.calls.items() if listed})


def layout_at(situations: Sequence[Situation]) -> Layout:
    rows, offers = features_of(situations), [here.domain.calls(here.state) for here in situations]
    calls = dict[str, Sequence[Call]]()
    for offer in offers:
        calls |= {actuator: max(calls.get(actuator, ()), listed, key=len) for actuator, listed in offer.items()}
    names = {name for row in rows for name in row}
    sparse = min(map(len, rows)) < len(names) or min(map(len, offers)) < len(calls)
    return Layout((*sorted(names), *_EPISODE), calls, sparse)


def require_fit(trained: Layout, situations: Sequence[Situation], policy: str = "the policy") -> None:
    """Refuse a network on which a policy would miss an input, ignore one, or mean something else by a call."""
    networks = by_domain([here.domain for here in situations], situations)
    for domain, batch in networks.items():
        if found := _differences(trained, layout_at(batch)):
            name = network_names(domain.name for domain in networks)[domain.name]
            raise InputError(
                f"{policy} is tied to the network that it trained on, and {name} differs ({'; '.join(found)});"
                " train a policy on that one"
            )


def _differences(trained: Layout, offered: Layout) -> list[str]:
    known, present = ({*layout.timeless().features} for layout in (trained, offered))
    complete = not trained.sparse
    differences = {
        "missing features": known - present if complete else set(),
        "new features": present - known,
        "missing actuators": trained.calls.keys() - offered.calls.keys() if complete else set(),
        "new actuators": {name for name, listed in offered.calls.items() if listed and name not in trained.calls},
        "actuators with other calls": {
            name
            for name, listed in offered.calls.items()
            if any(ours != theirs for ours, theirs in zip(trained.calls.get(name, ()), listed, strict=False))
        },
    }
    return [f"{kind}: {listing(sorted(names), 8)}" for kind, names in differences.items() if names]
