"""Scenarios as a planning study makes them: scaled load and generation, hours of a time series, and single outages."""

import random
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from silr_rl.domains.days import days_of
from silr_rl.domains.grid.network import Branch, Topology
from silr_rl.domains.power.levers import RENEWABLE
from silr_rl.errors import InputError, located

if TYPE_CHECKING:
    from silr_rl.domains.grid.domain import GridDomain

LOAD_SCALE = (0.2, 1.5)
# Most operating points are healthy, so this many are screened for one that is not.
SCREENED, _SCREENED_FIRST = 32, 6
_WIDER = np.geomspace(1.05, 20, 60)


class Sampler:
    def __init__(self, domain: "GridDomain") -> None:
        self._domain, self._states, self._network = domain, domain.states, domain.network
        self._settings = settings = self._network.description.scenarios
        named = [self._network.find_branch(name) for name in settings.outage_of or ()]
        with located("scenarios: load_factors"):
            self._factors = domain.scenarios.by_name("load_factors", settings.load_factors)
        self._exposed = named or [branch for branch in self._network.branches if not branch.open]
        self._restorations: Callable[[Branch], list[Topology]] = cache(self._find_restorations)

    def __call__(self, rng: random.Random, split: str) -> dict[str, Any]:
        topology = self._outage(rng) if rng.random() < self._settings.outages else {}
        drawn = [self._operating_point(rng, split) | topology for _ in range(SCREENED)]
        for part in (drawn[:_SCREENED_FIRST], drawn[_SCREENED_FIRST:]):
            for fields, read in zip(part, self._domain.read([*map(self._domain.scenarios.load, part)]), strict=True):
                if read.complete and read.severity:
                    return fields
        return drawn[0]

    def wider_ranges(self) -> str:
        """Advice on the range at whose end, with all else as saved, limits are passed."""
        load, advice = self._settings.load_scale or ((1, 1) if self._network.series else LOAD_SCALE), []
        generation = self._settings.generation_scale or (0, 1)
        for key, (low, high), others in (
            ("load_scale", load, {"generation_scale": generation[0]}),
            ("generation_scale", generation, {"load_scale": load[0]}),
        ):
            scales = np.unique((max(high, 0.1) * _WIDER).round(2)).tolist()
            readings = self._domain.read([self._domain.scenarios.load({key: scale, **others}) for scale in scales])
            if passing := [scale for scale, read in zip(scales, readings, strict=True) if read.severity]:
                advice.append(f"`scenarios: {{{key}: [{low:g}, {1.2 * passing[0]:.3g}]}}` (from {passing[0]:g} on)")
        return f"limits are passed under {' or '.join(advice)}" if advice else ""

    def _outage(self, rng: random.Random) -> dict[str, str]:
        for branch in rng.sample(self._exposed, len(self._exposed)):
            if not branch.open and (options := self._restorations(branch)):
                return {key: name for key, name in rng.choice(options)._asdict().items() if name}
        raise InputError(
            "scenarios: outages: each of these branches cuts a bus off, and no open line supplies it again"
        )

    def _find_restorations(self, outage: Branch) -> list[Topology]:
        """The outage alone if every bus is still supplied, and otherwise with each tie that makes it so."""
        ties = [branch.id for branch in self._network.branches if branch.open and branch.table == "line"]
        states = (self._domain.scenarios.load({"outage": outage.id, "tie": tie}) for tie in (None, *ties))
        supplied = (state.topology for state in states if not self._domain.unsupplied(state))
        return [] if not (first := next(supplied, None)) else [first, *supplied] if first.tie else [first]

    def _operating_point(self, rng: random.Random, split: str) -> dict[str, Any]:
        states, series, settings = self._states, self._network.series, self._settings
        load = round(rng.uniform(*settings.load_scale or ((1, 1) if series else LOAD_SCALE)), 2)
        # Without a series, power stations follow the load, and each renewable has its own weather.
        usual = 1.0 if series else load
        generation = round(rng.uniform(*settings.generation_scale), 2) if settings.generation_scale else usual
        fields: dict[str, Any] = {"load_scale": load, "generation_scale": generation}
        if series:
            rows = series.clock.days[rng.choice(days_of(split, len(series.clock.days)))]
            fields["time_step"] = rng.randrange(rows.start, rows.stop)
        else:
            low, high = settings.generation_scale or (0, 1)
            weather, tops = {kind: rng.uniform(low, high) for kind in RENEWABLE}, states.ceilings(high).tolist()
            fields["available_mw"] = {}
            for lever, top in ((states.parts[n], tops[n]) for n in states.renewables):
                offered = lever.high * weather[lever.device.kind] * rng.uniform(0.8, 1.2)
                fields["available_mw"][lever.device.name] = min(float(f"{offered:.3g}"), top)
        fields["load_factors"] = {name: round(rng.uniform(*edges), 2) for name, edges in self._factors.items()}
        fields["soc_mwh"] = {
            battery.name: float(min(max(round(rng.uniform(empty, full), 3), empty), full))
            for battery in (lever.device for lever in states.batteries.levers)
            for empty, full in [battery.soc_range]
        }
        return {key: value for key, value in fields.items() if value != {}}
