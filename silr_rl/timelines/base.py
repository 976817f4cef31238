"""A timeline is a domain whose states are moments. Calls act on what the controller knows, and time does the rest."""

import math
import random
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from silr_rl.domains.briefings import Briefing
from silr_rl.domains.fields import Array, Numbers
from silr_rl.domains.protocol import Domain, Shorthand
from silr_rl.env.rules import apply_call
from silr_rl.verifier import Call, InvalidCall, ViolationState

HOLD = Call("hold", {})
_HOLD_TOOL = {
    "name": HOLD.name,
    "description": "End this tick's calls.",
    "parameters": {"type": "object", "properties": {}},
}
_TASK = (
    "\nTime moves in ticks, and set-points stay in force until you change them. At each tick make a few calls, or"
    " call hold. Avoid violations first, now and later, and then keep the cost low."
)


class Moment(NamedTuple):
    """
    Attributes:
        track: which profile of loads and generation it lies on.
        tick: the one that the next calls are for.
        state: the inner domain's, under the last measured conditions or, with foresight, under this tick's.
        known: further readings, as the timeline's `known_names` has them.
        calls: made in this tick so far.
    """

    track: int
    tick: int
    state: Any
    known: Numbers = ()
    calls: int = 0


class Stretch(NamedTuple):
    """An episode. `ticks` is its length, and `most` the longest that its data allows.

    Where a timeline's episodes lie on different networks, each has its `own`.
    """

    id: str
    start: Moment
    ticks: int
    most: float = math.inf
    own: "Timeline | None" = None


class Timeline(Domain[Moment]):
    """
    Attributes:
        held_out: whether its splits have different days.
        seeded: whether the seed chooses its episodes.
    """

    known_names: Sequence[str] = ()
    ticks_per_day: int
    held_out = True
    seeded = False
    has_batteries = False

    def __init__(self, inner: Domain[Any], foresight: bool) -> None:
        self.inner, self.foresight, self.baselines, self.briefs = inner, foresight, inner.baselines, inner.briefs
        self.instructions, self.task = f"{inner.instructions} Or hold().", inner.task + _TASK
        self.tools = [*(tool for tool in inner.tools if tool["name"] != HOLD.name), _HOLD_TOOL]
        self.shorthands = {**inner.shorthands, HOLD.name: Shorthand(HOLD.name, {}, ())}

    @abstractmethod
    def stretches(self, split: str | None, count: int | None, seed: int) -> list[Stretch]:
        """The first `count` episodes of a split, or of the whole timeline."""

    @abstractmethod
    def happen(self, moment: Moment) -> Moment:
        """The set-points in force, under the tick's true conditions."""

    @abstractmethod
    def follow(self, happened: Sequence[Moment]) -> list[Moment]:
        """The next tick, as the controller finds it."""

    @abstractmethod
    def anywhere(self, stretch: Stretch, rng: random.Random) -> Moment:
        """Some moment of an episode, from which training may begin."""

    def record(self, happened: Moment) -> dict[str, Any]:
        """For a tick's trace: elements' `levels`, with limits at ±1, batteries' `charge`, and the `action`."""
        return {}

    def operations(self, happened: Moment) -> dict[str, int]:
        """By the kinds of control that the system has, how many steps they were moved in this tick."""
        return {}

    def charge(self, state: Any) -> dict[str, float]:
        """Each battery's share of its full charge, in a state of the inner domain."""
        return {}

    def own_measures(self, stretch: Stretch, records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The simulator's own judgement of an episode."""
        return {}

    def rule(self, state: Moment) -> Call:
        """The inner domain's, while there is a violation."""
        return self.inner.rule(state.state) if self.inner.read([state.state])[0].severity else HOLD

    def after_rule(self, moment: Moment, calls: int) -> Moment:
        """Where so many of the rule's calls lead, without a gate. It is for imagined ticks, and may be approximate."""
        for _ in range(calls):
            if (call := self.rule(moment)) == HOLD:
                break
            moment = apply_call(self, moment, call)  # type: ignore[assignment]
        return moment

    def opf(self, state: Moment) -> Sequence[Call]:
        return self.inner.opf(state.state)

    def briefing(self, state: Moment) -> Briefing:
        return self.inner.briefing(state.state)

    def load(self, fields: Mapping[str, Any]) -> Moment:
        place = {key: fields[key] for key in ("track", "tick", "calls")}
        state = self.inner.load({key: value for key, value in fields.items() if key not in (*place, "known")})
        return Moment(state=state, known=tuple(fields["known"].values()), **place)

    def dump(self, state: Moment) -> dict[str, Any]:
        place = {"track": state.track, "tick": state.tick, "calls": state.calls}
        return {**self.inner.dump(state.state), **place, "known": self._known(state)}

    def apply(self, state: Moment, call: Call) -> Moment:
        if call.name == HOLD.name and call.arguments:
            raise InvalidCall("hold takes no argument")
        inner = state.state if call.name == HOLD.name else self.inner.apply(state.state, call)
        return Moment(state.track, state.tick, inner, state.known, state.calls + 1)

    def read(self, states: Sequence[Moment]) -> list[ViolationState]:
        return self.inner.read(inner_states(states))

    def calls(self, state: Moment) -> Mapping[str, Sequence[Call]]:
        return {**self.inner.calls(state.state), HOLD.name: [HOLD]}

    def hold(self, state: Moment) -> Call:
        return HOLD

    def curtailed_mwh(self, states: Sequence[Moment]) -> Sequence[float] | None:
        return self.inner.curtailed_mwh(inner_states(states))

    def shed_mwh(self, states: Sequence[Moment]) -> Sequence[float] | None:
        return self.inner.shed_mwh(inner_states(states))

    def describe(self, state: Moment, violations: ViolationState) -> str:
        known = [f"{name} {value:.3g}" for name, value in self._known(state).items()]
        return "\n".join([*known, self.inner.describe(state.state, violations)])

    def features(self, states: Sequence[Moment], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        rows = zip(self.inner.features(inner_states(states), readings), states, strict=True)
        return [{**row, **self.known_features(moment), "calls_made": moment.calls / 2} for row, moment in rows]

    def lasting_features(self, states: Sequence[Moment], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        """Those on which the worth of later ticks depends. The critic reads them."""
        return self.features(states, readings)

    def known_features(self, moment: Moment) -> dict[str, float]:
        known = self._known(moment)
        return known | dial("clock", known.pop("hour") / 24) if "hour" in known else known

    def _known(self, moment: Moment) -> dict[str, float]:
        return dict(zip(self.known_names, moment.known, strict=True))


class Profiled(Timeline):
    """Loads and generation follow a profile, whatever the controller does. A row has those of one tick, as numbers.

    Attributes:
        first_row, last_row: the earliest tick that was measured, and the last that the data has.
        foretold: the user's own forecast of each row, if there is one.
        injects: for each place in a row, 1 if a higher number adds power to the system, and -1 if it takes some.
    """

    first_row, last_row = -1, math.inf
    foretold: Array | None = None
    injects: Array | int = 1

    @abstractmethod
    def row(self, track: int, tick: int) -> Array:
        """The tick before an episode's first is what it starts from."""

    @abstractmethod
    def under_row(self, moment: Moment, row: Array) -> Moment:
        """With these loads and generation, which may be a forecast's."""

    def under(self, moment: Moment, tick: int) -> Moment:
        return self.under_row(moment, self.row(moment.track, tick))

    @abstractmethod
    def charged(self, states: Sequence[Any]) -> list[Any]:
        """With the batteries as one tick leaves them."""

    @abstractmethod
    def with_charge(self, state: Any, rng: random.Random) -> Any:
        """With the batteries at any charge."""

    @abstractmethod
    def spent(self, state: Any) -> dict[str, str]:
        """The batteries that are `empty` or `full`, with that word."""

    @abstractmethod
    def set_points(self, moment: Moment) -> Numbers: ...

    @abstractmethod
    def effective(self, moment: Moment) -> tuple[Array, Array]:
        """What each set-point really gives, and the width of its range. That is 0 for one that cannot move a little."""

    def legal(self, points: Array) -> Numbers:
        """The set-points nearest to these that a call may name."""
        return tuple(points.tolist())

    @abstractmethod
    def call_to(self, moment: Moment, points: Numbers) -> Call:
        """The one that leads to these set-points."""

    def breach(self, moment: Moment, element: str, severity: float) -> tuple[str, str]:
        """What an operator calls a violated element, and how it stands."""
        return element.replace("/", " "), f"past its limit by {severity:.3g}"

    def hour(self, moment: Moment) -> float | None:
        """Of the day, at the tick that the calls are for."""
        return self._known(moment).get("hour")

    def clock(self, moment: Moment, ticks: int) -> str:
        """The time that many ticks later, in words."""
        minutes = round(ticks * 24 * 60 / self.ticks_per_day)
        if (hour := self.hour(moment)) is None:
            return f"in {minutes // 60} h {minutes % 60} min" if ticks else "in this tick"
        return "at {:02}:{:02}".format(*divmod((round(60 * hour) + minutes) % (24 * 60), 60))

    def features(self, states: Sequence[Moment], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        rows = zip(super().features(states, readings), states, strict=True)
        return [row | {f"soc.{name}": share for name, share in self.charge(at.state).items()} for row, at in rows]

    def seen(self, moment: Moment) -> Moment:
        return self.under(moment, moment.tick - (not self.foresight))

    def happen(self, moment: Moment) -> Moment:
        return self.under(moment, moment.tick)

    def follow(self, happened: Sequence[Moment]) -> list[Moment]:
        return [*map(self.seen, self.aged(happened))]

    def aged(self, happened: Sequence[Moment]) -> list[Moment]:
        """The next tick, still under this one's loads and generation."""
        charged = zip(happened, self.charged(inner_states(happened)), strict=True)
        return [Moment(moment.track, moment.tick + 1, state, moment.known) for moment, state in charged]

    def held(self, moment: Moment, ticks: int) -> Moment:
        """After that many like ticks, or at a later one of them in which a battery would run empty or full."""
        spent, [reached] = self.spent(moment.state).items(), self.aged([moment])
        while reached.tick < moment.tick + ticks:
            [following] = self.aged([reached])
            if self.spent(following.state).items() - spent:
                break
            reached = following
        return reached

    def anywhere(self, stretch: Stretch, rng: random.Random) -> Moment:
        track, first, state, *_ = stretch.start
        return self.seen(Moment(track, first + rng.randrange(stretch.ticks), self.with_charge(state, rng)))


def inner_states(moments: Sequence[Moment]) -> list[Any]:
    return [moment.state for moment in moments]


def dial(name: str, turns: float) -> dict[str, float]:
    """A time of day as two features, so that midnight lies next to the minute before it."""
    return {f"{name}.sin": math.sin(math.tau * turns), f"{name}.cos": math.cos(math.tau * turns)}
