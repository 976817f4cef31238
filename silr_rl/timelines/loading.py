"""Timelines by name."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from silr_rl.domains.citylearn.domain import CityDomain
from silr_rl.domains.orders.domain import Ordered, orders_of, plain
from silr_rl.domains.registry import domain_digests, get_domain
from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import BUILT_IN, SPLITS, Scenario, Suite, begin, load_suite
from silr_rl.errors import USER_FAULTS, InputError, brief, gist, located, unknown
from silr_rl.runtime.imports import code_files, files_digest, import_named
from silr_rl.runtime.progress import with_progress
from silr_rl.timelines.advancing import AdvancingTimeline
from silr_rl.timelines.base import Moment, Stretch, Timeline
from silr_rl.timelines.city import CityTimeline
from silr_rl.timelines.feeder import FeederDays, FeederTimeline
from silr_rl.timelines.ordered import OrderedTimeline, base_of

ANM6EASY, FEEDER_DAYS = "anm6easy", "feeder-days"
TRAINING_STARTS = 1_000
MAX_TICKS, MAX_EPISODES = 2_000_000, 10_000
_KINDS = (
    "anm6easy, anm:FILE.py:Environment, citylearn:DATASET, grid:NETWORK, feeder:N, feeder-days, or a file of scenarios"
)


@dataclass(frozen=True)
class TimelineSplit:
    """A timeline with one of its splits, or all of it. `starts` are a scenario file's, in place of its own episodes."""

    timeline: Timeline
    split: str | None
    files: dict[str, str]
    starts: Suite | None = None

    @property
    def name(self) -> str:
        return f"{self.timeline.name}:{self.split}" if self.split else self.timeline.name

    def view(self, split: str) -> "TimelineSplit":
        return replace(self, split=split)

    def stretches(self, count: int | None = None, seed: int = 0, ticks: int | None = None) -> list[Stretch]:
        """The first `count` episodes, each of `ticks` ticks where its data allows, or else of its own length."""
        if (count or 0) > MAX_EPISODES:
            raise InputError(f"{count:,} episodes are more than the limit of {MAX_EPISODES:,}")
        if count and self.timeline.seeded:  # it has any number of episodes, and each takes time to begin
            _require_within_limit(count * (ticks or self._stretches(1, seed)[0].ticks))
        found = self._stretches(count, seed)
        if (ticks or 0) > (longest := max(stretch.most for stretch in found)):
            raise InputError(f"ticks: the data ends after {longest:,} ticks of an episode, not {ticks:,}")
        found = [stretch._replace(ticks=int(min(ticks or stretch.ticks, stretch.most))) for stretch in found]
        _require_within_limit(sum(stretch.ticks for stretch in found))
        return found

    def _stretches(self, count: int | None, seed: int) -> list[Stretch]:
        with located(self.name):
            if self.starts is None:
                return self.timeline.stretches(self.split, count, seed)
            timeline, starts = self.timeline, self.starts.view(self.split or "").first(count)
            found = [_from_scenario(base_of(timeline), start) for start in starts]
            return [*map(timeline.with_orders, found)] if isinstance(timeline, OrderedTimeline) else found


class Moments(Suite):
    """Where training on a timeline begins. Unlike a scenario, a healthy moment has something to teach."""

    @classmethod
    def of(cls, name: str, moments: Sequence[tuple[Any, Moment]]) -> "Moments":
        return cls(name, None, tuple(Scenario(str(n), *pair, None, name) for n, pair in enumerate(moments)))

    def starts(self, limit: int | None = None) -> list[Situation]:
        return begin(self.scenarios[:limit])


def load_timeline(spec: str | Path, foresight: bool = False, orders: Sequence[Any] = ()) -> TimelineSplit:
    """`orders` are added to those of every episode."""
    if not isinstance(spec, str | Path):
        raise InputError(f"a timeline is one network's, so give one name or file, not {brief(spec)}")
    name, _, split = str(spec).strip().rpartition(":")
    if (split := split.strip().lower()) not in SPLITS or not name:
        name, split = str(spec).strip(), ""
    head, _, rest = name.partition(":")
    head, starts, own = head.strip().lower(), None, {}
    if head.removesuffix("-v0") == ANM6EASY and not rest:
        timeline, files, name = _environment("gym_anm.envs", "ANM6Easy", foresight), {}, ANM6EASY
    elif head == "anm" and rest:
        module, _, attribute = rest.strip().rpartition(":")
        if not module:
            raise InputError("a gym-anm network has no profile; name an environment, as in anm:envs.py:MyEnv")
        timeline, files = _environment(module, attribute, foresight), {"timeline": files_digest(code_files(module))}
    elif head == FEEDER_DAYS and not rest:
        if orders:
            raise InputError(f"orders name one network's devices, so they do not go with {FEEDER_DAYS}; take feeder:N")
        timeline, files, name = FeederDays(foresight), {}, FEEDER_DAYS
    elif head == "feeder" and rest:
        timeline, files = FeederTimeline(rest.strip(), foresight), {}
    elif head in ("citylearn", "grid"):
        timeline, files = _profiled(domain := get_domain(name), foresight), domain_digests("timeline", domain)
    elif name.lower() in BUILT_IN or Path(name).expanduser().is_file():
        suite = load_suite(spec)
        if isinstance(ordered := suite.sole_domain("a timeline"), Ordered):
            own = {scenario.id: orders_of(scenario.state) for scenario in suite.everything}
            plainly = (replace(each, domain=ordered.inner, state=plain(each.state)) for each in suite.everything)
            suite = replace(suite, everything=tuple(plainly))
        files = domain_digests("domain", domain := suite.sole_domain("a timeline"))
        files |= {} if name.lower() in BUILT_IN else {"timeline": files_digest([Path(name).expanduser()])}
        if domain.name.partition(":")[0] in ("citylearn", "grid"):
            timeline, starts = _profiled(domain, foresight), suite
        else:
            with located(name):
                domain.advance(suite.scenarios[0].state)
            timeline = AdvancingTimeline(suite, foresight)
    else:
        raise InputError(f"{unknown('timeline', name, [ANM6EASY, FEEDER_DAYS])} ({_KINDS})")
    timeline.name = name
    if own or orders or timeline.inner.standing_orders:
        timeline = OrderedTimeline(timeline, own, orders)
    return TimelineSplit(timeline, split or None, files, starts)


def training_moments(source: TimelineSplit) -> Moments:
    rng, stretches, timeline = random.Random(0), source.stretches(), source.timeline
    draws = with_progress("drawing moments to train from", range(TRAINING_STARTS))
    moments = [timeline.anywhere(rng.choice(stretches), rng) for _ in draws]
    readings = zip(moments, timeline.read(moments), strict=True)
    if not (solved := [(timeline, moment) for moment, reading in readings if reading.complete]):
        raise InputError(f"{source.name}: the simulator finds no solution at any moment while nothing is set")
    return Moments.of(source.name, solved)


def _require_within_limit(ticks: int) -> None:
    if ticks > MAX_TICKS:
        raise InputError(f"{ticks:,} ticks are more than the limit of {MAX_TICKS:,}; take fewer or shorter episodes")


def _environment(module: str, attribute: str, foresight: bool) -> Timeline:
    from gym_anm.envs import ANM6Easy, ANMEnv  # the simulators take seconds to import

    from silr_rl.timelines.anm import AnmTimeline
    from silr_rl.timelines.anm_tracks import Track, require_fixed_profile

    def is_environment(named: object) -> bool:
        return isinstance(named, type) and issubclass(named, ANMEnv)

    found = import_named("a timeline", module, attribute, "subclass of ANMEnv", is_environment)
    try:
        environment = found()
    except USER_FAULTS as error:
        raise InputError(f"{attribute} cannot be created without arguments: {gist(error)}") from error
    with located(attribute):
        if found is not ANM6Easy:
            require_fixed_profile(environment)
        # As `reset` leaves it, since that may change the network.
        timeline = AnmTimeline(environment, Track(environment, 0).environment.simulator, foresight)
    timeline.inner.name = attribute
    return timeline


def _profiled(domain: Any, foresight: bool) -> Timeline:
    if isinstance(domain, CityDomain):
        return CityTimeline(domain, foresight)
    from silr_rl.timelines.grid import GridTimeline  # pandapower is optional

    return GridTimeline(domain, foresight)


def _from_scenario(timeline: Any, scenario: Scenario) -> Stretch:
    """A day from the scenario's time step, under its limits."""
    if (first := scenario.domain.dump(scenario.state).get("time_step")) is None:
        raise InputError(f"{brief(scenario.id)} needs a time_step to start from")
    [whole] = timeline.stretches(None, 1, 0)
    first = max(first, whole.start.tick)
    left = whole.start.tick + whole.ticks - first
    start = timeline.seen(Moment(0, first, scenario.state))
    return Stretch(scenario.id, start, min(left, timeline.ticks_per_day), left)
