"""Plans: a policy behind the gate, and a fallback that goes on from where it stops."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from silr_rl.domains.situations import Situation
from silr_rl.env.rules import MAX_PROPOSALS, Env, Proposal, Rules
from silr_rl.policies.base import Policy
from silr_rl.runtime.progress import log

# For the fallback and the baselines. A town's loads, shed one by one, take dozens.
MOST_STEPS = 500


class Step(NamedTuple):
    """A proposal that the gate admitted, and the name of the policy that made it."""

    made: Proposal
    by: str


class Plan(NamedTuple):
    steps: Sequence[Step]
    end: Situation

    @property
    def left(self) -> float:
        return self.end.violations.penalty or 0.0


def carry_on(plan: Plan, policy: Policy, most_steps: int = MOST_STEPS) -> Plan:
    """Until the policy recovers or is stuck. One that can set several devices at once tries that where it is stuck."""
    if not plan.end.violations.recovered:
        log.info("Planning with %s", policy.name)
    plan = _follow(plan, policy, Rules(max_steps=most_steps, joint=policy.joint))
    return _follow(plan, policy, Rules(max_steps=1, joint=True)) if policy.name.lower() == "opf" else plan


def _follow(plan: Plan, policy: Policy, rules: Rules) -> Plan:
    """Steps after the last one that brought a gain are left out."""
    env, here, steps, seen = Env(rules), rules.afresh(plan.end), [*plan.steps], {plan.end.state}
    policy.check(env, [here])
    policy.begin_block(0)
    while not rules.outcome(here):
        [made] = env.step([here], [policy.ask(env, here)])
        if (made.shadow in seen) if made.applied else len(here.refusals) + 1 == MAX_PROPOSALS:
            break
        here = made.next
        if made.applied:
            seen.add(here.state)
            steps.append(Step(made, policy.name))
            if here.violations.recovered or (here.violations.penalty or 0.0) < plan.left:
                plan = Plan([*steps], replace(here, history=()))
            if rules.max_steps < MOST_STEPS and _is_too_slow(here, rules.max_steps):
                break
    return plan


def _is_too_slow(here: Situation, max_steps: int) -> bool:
    """Whether twice its pace so far would not get there, as when each of a town's loads relieves a little."""
    gained = 1 - (here.violations.penalty or 0.0) / (here.start.penalty or 1.0)
    return here.steps > 1 and 2 * gained * max_steps < here.steps


def best_of(planned: Plan, baselines: Mapping[str, Plan]) -> Plan:
    """A policy may lead where its fallback cannot go on, and then a baseline's own plan may get further."""
    if planned.end.violations.recovered:
        return planned
    return min((planned, *baselines.values()), key=lambda plan: (plan.left, plan.end.violations.cost or 0.0))
