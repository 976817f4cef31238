"""`operate`: a policy on a timeline, from its settings to its summary."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from silr_rl.domains.fields import read_number
from silr_rl.domains.orders.domain import orders_of
from silr_rl.domains.orders.forms import dump_order, listed_orders
from silr_rl.domains.scenario_files import read_records
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, located, one_of, refuse_idle, require_positive
from silr_rl.models.sources import ModelSource, Serving, is_endpoint
from silr_rl.operation.summary import summarize
from silr_rl.operation.ticks import Tick, play_ticks
from silr_rl.policies.base import Policy
from silr_rl.policies.loading import PolicySpec, make_policy
from silr_rl.policies.lookahead import FORECAST, HOURS, MARGIN, MAX_HOURS, MAX_MARGIN, Lookahead
from silr_rl.policies.options import PolicyOptions
from silr_rl.policies.shielded import Shielded
from silr_rl.store.evaluations import evaluation_folder
from silr_rl.store.records import FORMAT, read_record
from silr_rl.store.schemas import EvaluationSettings
from silr_rl.timelines.base import Profiled, Timeline
from silr_rl.timelines.forecasts import COLUMN, FORECASTS, TRUTH
from silr_rl.timelines.loading import TimelineSplit, load_timeline
from silr_rl.timelines.ordered import base_of
from silr_rl.timelines.ticks import TickRules
from silr_rl.verifier import get_gate

CALLS_PER_TICK, MAX_CALLS = 3, 100
_REMARKS = ("comment", "comments", "remarks")  # for people, in a file of orders


@dataclass(frozen=True)
class Operation:
    """`summary` is what `silr operate --json` prints."""

    summary: Mapping[str, Any]
    _ticks: Mapping[str, Sequence[Tick]] = field(repr=False)

    def traces(self) -> Iterator[Tick]:
        """A JSON-ready record for each tick, episode after episode."""
        return (tick for played in self._ticks.values() for tick in played)


def operate(
    policy: PolicySpec,
    timeline: str | Path = "anm6easy",
    *,
    gate: str = "none",
    fallback: PolicySpec | None = None,
    lookahead: float | None = None,
    forecast: str | None = None,
    margin: float | None = None,
    reserve: float = 0.0,
    orders: str | Path | list[Any] | None = None,
    foresight: bool = False,
    ticks: int | None = None,
    episodes: int | None = None,
    calls: int | None = None,
    joint: bool | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    resume: bool = False,
    **options: Any,
) -> Operation:
    """Run a policy through a timeline's ticks.

    Args:
        policy: as for `evaluate`; or `hold`, gym-anm's `mpc` or `mpc-perfect`, or CityLearn's `rbc`.
        timeline: `anm6easy`, `anm:FILE.py:Environment`, `citylearn:DATASET`, `grid:NETWORK` or a file of scenarios,
            with an optional `:split`.
        gate: the shield, such as `structured`. A call that it refuses is not applied.
        fallback: the policy that acts when the proposals run out; by default `rule`, or without one `planner`.
        lookahead: the hours that the shield looks ahead; by default 12 if the fallback is `rule`. 0 judges one tick.
        forecast: what it expects of them: `yesterday`, the default, `persistence`, `column`, or the `truth`.
        margin: the multiple of the forecast's recent error that it allows for; by default 1.
        reserve: while the batteries hold less than this share of their charge, the fallback operates alone.
        orders: a file of orders for every episode, each with an optional `start` and `end`; in Python also a list.
        foresight: show the policy and the shadow each tick's true loads and generation, and not the last measured.
        ticks: how many in each episode; by default the timeline's own number.
        episodes: how many to play; by default one, or all of a split's.
        calls: the most calls that the policy may make in a tick; by default as a run trained, or three.
        joint: let one proposal hold several calls.
        seed: of the first of a gym-anm environment's episodes, and for sampling.
        out: a new folder for the summary and the ticks.
        resume: go on with the operation in `out`.
        options: the policy's, such as `temperature`, `prompt` and `model`, as for `load_policy`.
    """
    require_positive(ticks=ticks, episodes=episodes, calls=calls)
    if (calls or 0) > MAX_CALLS:
        raise InputError(f"{calls:,} calls in a tick are more than the limit of {MAX_CALLS}")
    chosen = PolicyOptions.from_keywords(seed=seed, **options)
    with evaluation_folder(out, resume) as folder:
        split = load_timeline(timeline, foresight, added := _added_orders(orders))
        if len(stretches := split.stretches(episodes, seed, ticks)) < (episodes or 0):
            raise InputError(
                f"episodes: this timeline has {len(stretches)}, not {episodes}; a split such as :test may have more"
            )
        ahead: dict[str, Any] = {"lookahead": lookahead, "forecast": forecast, "margin": margin}
        if folder and folder.has_begun():  # it keeps its own settings, whatever the defaults have become
            saved = {**read_record(folder.settings, EvaluationSettings), **({"margin": None} if foresight else {})}
            ahead = {key: saved.get(key) if value is None else value for key, value in ahead.items()}
        shielded = make_shielded(policy, split.timeline, chosen, gate, fallback, reserve, calls, joint, **ahead)
        if not (folder and folder.has_begun()):  # what has begun goes on with the options that it had
            given = [name for name, value in {"calls": calls, "joint": joint}.items() if value is not None]
            refuse_idle((name for name in given if name in shielded.policy.ignores), f"on {shielded.name}")
            if seed and not _draws_with_seed(split, shielded, [policy, fallback]):
                refuse_idle(["seed"], f"here, since neither {split.name} nor {shielded.name} draws with it")
        settings = _settings(shielded, split, seed)
        if added:
            settings["orders"] = [*map(dump_order, orders_of(stretches[0].start.state)[-len(added) :])]
        if folder:
            lengths = json.dumps([(stretch.id, stretch.ticks) for stretch in stretches]).encode()
            content = {"suite": split.name, "scenarios": hashlib.sha256(lengths).hexdigest()}
            folder.begin(settings | content, {**split.files, **shielded.digests})
        played = play_ticks(shielded, split.timeline, stretches, folder.answers if folder else None)
        operation = Operation({**settings, "kind": "operation", **summarize(split.timeline, stretches, played)}, played)
        if folder:
            folder.finish(operation.summary, operation.traces())
    return operation


def _added_orders(given: str | Path | list[Any] | None) -> list[Any]:
    if not isinstance(given, str | Path):
        return listed_orders(given)
    records = read_records(Path(given).expanduser(), "orders")
    if not (found := [{key: fields[key] for key in fields.keys() - _REMARKS} for _, fields in records]):
        raise InputError(f"{given}: holds no order")
    return found


def make_shielded(
    policy: PolicySpec | ModelSource,
    timeline: Timeline,
    options: PolicyOptions,
    gate: str = "none",
    fallback: PolicySpec | None = None,
    reserve: float = 0.0,
    calls: int | None = None,
    joint: bool | None = None,
    **ahead: Any,
) -> Shielded:
    """The operator of a timeline, from the arguments of `operate`. Without a gate it has no fallback."""
    serving = options.serving.check([policy, fallback])

    def load(spec: PolicySpec | ModelSource, options: PolicyOptions) -> Policy:
        return make_policy(spec, replace(options, serving=serving if is_endpoint(spec) else Serving()), timeline)

    with located("reserve, a share of full charge"):
        reserve = read_number(reserve, 0, 1)
    if reserve and not timeline.has_batteries:
        raise InputError("a reserve has no effect on a timeline without batteries")
    if (chosen := get_gate(gate)).kind != "none":
        fallback = fallback or ("rule" if "rule" in timeline.baselines else "planner")
    elif fallback is not None or reserve:
        idle = "reserve" if reserve else "fallback"
        raise InputError(f"a {idle} has no effect without a gate; add --gate structured")
    lookahead = _lookahead(timeline, fallback, **ahead)
    spare = load(fallback, PolicyOptions(seed=options.seed)) if fallback else None
    operator = load(policy, options)
    calls = calls or operator.calls_per_tick or CALLS_PER_TICK
    rules = TickRules(chosen, calls, joint=operator.joint if joint is None else joint)
    return Shielded(operator, Env(rules), spare, reserve, lookahead)


def _lookahead(
    timeline: Timeline,
    fallback: PolicySpec | None,
    lookahead: float | None = None,
    forecast: str | None = None,
    margin: float | None = None,
) -> Lookahead | None:
    """Another fallback than `rule` may be slow or keep a memory, so it plays imagined hours only if that is asked."""
    base, given = base_of(timeline), {"lookahead": lookahead, "forecast": forecast, "margin": margin}
    named = [key for key, value in given.items() if value is not None]
    if not fallback:
        refuse_idle(named, "without a gate; add --gate structured")
        return None
    is_rule = isinstance(fallback, str) and fallback.strip().lower() == "rule"
    if lookahead is None:
        lookahead = HOURS if isinstance(base, Profiled) and (is_rule or named) else 0
    with located("lookahead, in hours"):
        lookahead = read_number(lookahead, 0, MAX_HOURS)
    if not lookahead:
        refuse_idle((key for key in named if key != "lookahead"), "on a shield that does not look ahead")
        return None
    if not isinstance(base, Profiled):
        raise InputError("lookahead: a shield cannot forecast your own simulator, only a grid or a district")
    forecast = one_of("forecast", forecast or FORECAST, FORECASTS)
    if forecast == COLUMN and base.foretold is None:
        raise InputError("forecast: this timeline's series has no column of forecasts, such as `solar forecast`")
    if timeline.foresight or forecast == TRUTH:
        refuse_idle(["margin"] * bool(margin), "where this tick's loads are known")
        margin = 0
    with located("margin"):
        return Lookahead(lookahead, forecast, read_number(MARGIN if margin is None else margin, 0, MAX_MARGIN), is_rule)


def _draws_with_seed(split: TimelineSplit, shielded: Shielded, specs: Sequence[PolicySpec | None]) -> bool:
    """A policy that was loaded beforehand keeps the seed that it was loaded with."""
    loaded_here = [member for member in shielded.members if member not in specs]
    return split.timeline.seeded or any("seed" not in member.ignores for member in loaded_here)


def _settings(shielded: Shielded, split: TimelineSplit, seed: int) -> dict[str, Any]:
    rules, ahead = shielded.env.rules, shielded.lookahead
    return {
        "format": FORMAT,
        "policy": shielded.name,
        **({} if shielded.policy.recovers_only else shielded.policy.settings(shielded.env)),
        "timeline": split.name,
        "gate": rules.gate.name,
        "fallback": shielded.fallback and shielded.fallback.name,
        "reserve": shielded.reserve,
        "lookahead": ahead.hours if ahead else 0.0 if shielded.fallback else None,
        "forecast": ahead and ahead.forecast,
        "margin": ahead and ahead.margin,
        "foresight": split.timeline.foresight or shielded.foresight or bool(ahead and ahead.forecast == TRUTH),
        "calls_per_tick": rules.max_steps,
        "joint": rules.joint,
        "seed": seed,
    }
