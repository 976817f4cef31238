"""The simulators' own controllers: gym-anm's MPC, and CityLearn's rule-based ones."""

from collections.abc import Callable
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from silr_rl.domains.citylearn.package import contained
from silr_rl.domains.fields import read_number
from silr_rl.errors import InputError, located, one_of
from silr_rl.policies.base import Policy, Scripted
from silr_rl.timelines.base import HOLD, Moment, Timeline
from silr_rl.timelines.city import CityTimeline
from silr_rl.timelines.ordered import bare, base_of
from silr_rl.verifier import Call

# The steps that it plans ahead, and the share of each rating that it uses.
MPC = {"mpc": (16, 0.94), "mpc-perfect": (32, 0.94)}
RBC = {"battery": "BasicBatteryRBC", "basic": "BasicRBC", "optimized": "OptimizedRBC"}
AGENTS = (*MPC, "rbc")


def agent_policy(kind: str, option: str, timeline: Timeline) -> Policy:
    """It is made for the timeline at hand, since a shield builds a new one when its equipment changes."""
    agent = lru_cache(maxsize=1)(partial(_agent, kind, option))
    agent(base_of(timeline))  # a wrong one is refused at once
    policy = Scripted(lambda env, here: HOLD if here.proposals else agent(base_of(here.domain))(bare(here.state)))
    policy.foresight = kind == "mpc-perfect"
    return policy


def _agent(kind: str, option: str, timeline: Timeline) -> Callable[[Moment], Call]:
    from silr_rl.timelines.anm import AnmTimeline  # gym-anm takes a second to import

    if not isinstance(timeline, CityTimeline if kind == "rbc" else AnmTimeline):
        raise InputError(f"`{kind}` is for {'CityLearn' if kind == 'rbc' else 'gym-anm'}'s timelines only")
    if isinstance(timeline, CityTimeline):
        return _rule_based(timeline, one_of("rule-based controller", option or "battery", RBC))
    steps, margin = MPC[kind]
    with located(f"{kind}: the share of each rating to use"):
        return _predictive(timeline, steps, read_number(option, 0.01, 1) if option else margin, kind != "mpc")


def _predictive(timeline: Any, steps: int, margin: float, perfect: bool) -> Callable[[Moment], Call]:
    from gym_anm.agents.mpc import MPCAgent

    environment, grid = timeline.environment, timeline.grid
    agent = MPCAgent(grid.simulator, environment.action_space, environment.gamma, margin, steps)
    agent.forecast = lambda env: env.forecasts

    def act(moment: Moment) -> Call:
        ahead = [timeline.profile(moment.track, moment.tick + n) if perfect else moment.state for n in range(steps)]
        forecasts = [np.array([conditions[n] for conditions in ahead]).T / grid.base_mva for n in (0, 1)]
        charges = {unit.id: soc / grid.base_mva for unit, soc in zip(grid.batteries, moment.state.soc_mwh, strict=True)}
        simulator = SimpleNamespace(state={"des_soc": {"pu": charges}})  # all that the agent reads of one
        return timeline.call(agent.act(SimpleNamespace(simulator=simulator, forecasts=forecasts)))  # type: ignore[no-any-return]

    return act


def _rule_based(timeline: CityTimeline, name: str) -> Callable[[Moment], Call]:
    with contained():
        from citylearn.agents import rbc

        by_hour = getattr(rbc, RBC[name])(timeline.district.environment).action_map[0]["electrical_storage"]
    return lambda moment: timeline.call(np.array(by_hour[round(moment.known[0]) or 24]))
