"""`silr advise`: from a network to a plan, and to the files that show it."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from silr_rl.advice.planning import Plan, best_of, carry_on
from silr_rl.domains.orders.domain import Ordered, plain, require_time
from silr_rl.domains.orders.forms import listed_orders
from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import Episode
from silr_rl.env.rules import MAX_STEPS, Env, Outcome
from silr_rl.errors import InputError, brief, located, require_positive
from silr_rl.eval.traces import episode_trace
from silr_rl.policies.loading import PolicySpec, make_policy
from silr_rl.policies.options import PolicyOptions
from silr_rl.runtime.collector import collector_paused
from silr_rl.store.records import FORMAT
from silr_rl.store.writing import keeping, require_new_file, write_text

if TYPE_CHECKING:
    from silr_rl.domains.grid.domain import GridDomain

ASSISTANT = "assistant"


def advise(
    network: str | Path | Any,
    *,
    time: str | int | None = None,
    orders: Sequence[Any] = (),
    policy: PolicySpec = ASSISTANT,
    fallback: PolicySpec = "opf",
    max_steps: int = MAX_STEPS,
    save: str | Path | None = None,
    html: str | Path | None = None,
    description: Mapping[str, Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Say what is violated on a network, and plan calls that clear it. The result is what `silr advise --json` prints.

    Args:
        network: a description, a file of pandapower's or MATPOWER's, a network's name or a SimBench code; in Python
            also a pandapower network, which is left as it is.
        time: a time of the network's series, or the number of its row from 0; by default the powers as saved.
        orders: beside those of the description, each as in a scenario, such as `{"lock": "Battery 1"}`.
        policy: who plans, as for `silr eval`.
        fallback: who goes on where the policy is stuck or out of steps.
        max_steps: the steps that the policy gets.
        save: a new .json file for the network with the plan applied.
        html: a page that draws the plan.
        description: keys of a description, such as `devices`, in place of those that `network` has.
        options: the policy's, as for `load_policy`.
    """
    if not find_spec("pandapower"):
        raise InputError("advice needs pandapower: pip install '.[grid]'")
    with collector_paused():  # importing is most of the wait, and makes many objects that all stay
        from silr_rl.advice import findings, marking
        from silr_rl.report.page import page_path

    require_positive(max_steps=max_steps)
    chosen, page = PolicyOptions.from_keywords(**options), page_path(Path(), html) if html else None
    if target := Path(save).expanduser() if save else None:
        if target.suffix.lower() != ".json" or (page and page.resolve() == target.resolve()):
            raise InputError(f"{target}: the network is saved as pandapower's JSON, so give it a .json file of its own")
        require_new_file(target)
    domain, source = _load(network, description or {})
    start = _start(domain, time, orders)
    plans, idle = {}, Plan((), start)
    needed = bool(start.violations.severity and domain.levers)
    # The assistant takes seconds to load, and any other policy is loaded so that a misspelt one is always refused.
    with collector_paused():
        planner = make_policy(policy, chosen) if needed or policy != ASSISTANT else None
    backup = make_policy(fallback, PolicyOptions())
    if needed:
        plans = {name: carry_on(idle, make_policy(name, PolicyOptions())) for name in ("rule", "opf")}
    plan = best_of(carry_on(carry_on(idle, planner, max_steps), backup), plans) if planner and needed else idle
    steps, series = [findings.step_record(domain, step) for step in plan.steps], domain.network.series
    advice = {
        "format": FORMAT,
        "kind": "advice",
        "network": start.scenario,
        "time": series.clock.stamp(plain(start.state).conditions.time_step) if series and time is not None else None,
        "hours": domain.network.step_hours,
        "policy": planner.name if planner else ASSISTANT,
        "fallback": backup.name,
        "recovered": plan.end.violations.recovered,
        "orders": findings.orders(start, plan.end),
        "violations": findings.violations(domain, start),
        "calls": [call for step in steps for call in step["calls"]],
        "steps": steps,
        "remaining": findings.violations(domain, plan.end),
        "before": findings.figures(domain, start),
        "after": findings.outcome(domain, plan),
        "baselines": {name: findings.outcome(domain, each) for name, each in plans.items()},
        "no_limit": domain.unrated_branches(plain(start.state)),
        "tap_controllers": len(domain.network.regulators),
        "could_mark": None if domain.levers else marking.could_mark(domain.network, source),
    }
    with keeping(advice):
        if target:
            _save(domain, plan.end, target)
        if page:
            _draw(advice, plan, page)
    return advice


def _load(network: Any, keys: Mapping[str, Any]) -> tuple["GridDomain", str | None]:
    """With what a description would write under `network`, unless that is in memory."""
    import pandapower as pp

    from silr_rl.domains.grid.description import Description, checked_description, read_description
    from silr_rl.domains.grid.domain import GridDomain
    from silr_rl.domains.grid.network import load_network

    if isinstance(network, pp.pandapowerNet):
        given, net, name = Description(network="the network"), deepcopy(network), "the network"
    elif isinstance(network, str | Path) and (name := str(network).strip().removeprefix("grid:").strip()):
        given, net = read_description(name)[0], None
    else:
        raise InputError(f"expected a pandapower network, a file or a network's name, not {brief(network)}")
    with located("description"):
        if not isinstance(keys, Mapping) or "network" in keys:
            raise InputError("expected a dictionary with any keys of a description but `network`")
        described = checked_description({**given.model_dump(exclude_unset=True), **keys})
    domain = GridDomain(load_network(described, net), "batched")
    domain.name = f"grid:{name}"
    return domain, None if net else given.network


def _start(domain: "GridDomain", time: str | int | None, orders: Sequence[Any]) -> Situation:
    from silr_rl.domains.orders.grids import GridEnforcer

    name, series = domain.name.removeprefix("grid:"), domain.network.series
    with located("time"):
        if time is not None and series is None:
            raise InputError("this network has no time series; name one under `series`, as docs/grids.md shows")
        fields: dict[str, Any] = {"time_step": series.clock.row_at(str(time))} if series and time is not None else {}
    if given := [*domain.standing_orders, *listed_orders(orders)]:
        fields["orders"] = given
    judge = Ordered(domain, GridEnforcer(domain)) if given else domain
    require_time(state := judge.load(fields))
    [found] = judge.read([state])
    if not found.complete:
        raise InputError(f"{name}: {domain.why_unsolved(plain(state))}")
    return Situation(Path(name).name, judge, state, found, found)  # a page is passed on, and should name no folder


def _save(domain: "GridDomain", end: Situation, path: Path) -> None:
    import pandapower as pp

    write_text(path, str(pp.to_json(domain.as_pandapower(plain(end.state)))), new=True)


def _draw(advice: Mapping[str, Any], plan: Plan, page: Path) -> None:
    from silr_rl.report.contents.advice import blocks, title
    from silr_rl.report.episodes import plan_episode
    from silr_rl.report.page import write_page
    from silr_rl.report.sources import Part

    outcome = Outcome.RECOVERED if advice["recovered"] else Outcome.OUT_OF_STEPS
    episode = Episode(outcome, tuple(step.made for step in plan.steps), plan.end)
    trace = episode_trace(Env(), episode, advice["network"], None, None, with_diagram=True)
    write_page(
        [Part(page, title(advice), [*blocks(advice), plan_episode(trace, [step.by for step in plan.steps])])], page
    )
