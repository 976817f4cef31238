"""What is written down of each batch, and the signs of a collapse, which a healthy-looking mean reward can hide."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from silr_rl.env.prompts import Style
from silr_rl.env.rows import dump_situation
from silr_rl.env.rules import Env, Proposal
from silr_rl.rewards.advantages import is_tied
from silr_rl.rewards.arms import is_stall
from silr_rl.rewards.callback import verdict_metrics
from silr_rl.store.runs import GROUPS, STEPS
from silr_rl.store.steps import dump_step
from silr_rl.train.credit import Advantages, Group
from silr_rl.train.recorder import Recorder

# Proposals made at one state, each with the rest of its line in the log.
Visits = list[tuple[Proposal, dict[str, Any]]]

WINDOW = 10


def log_groups(recorder: Recorder, env: Env, style: Style, groups: Sequence[Group], credit: Advantages | None) -> None:
    """The calls tried at each state. Whole episodes come with their `credit`."""
    for number, visits in enumerate(_by_state(groups, credit) if credit else map(_at_one_state, groups)):
        here = visits[0][0].situation
        head = {"group": number, "scenario": here.scenario}
        prompt, situation = env.prompt(here, style), dump_situation(env, here, style)
        recorder.append(GROUPS, [{**head, "prompt": prompt, "situation": situation}])
        recorder.append(STEPS, ({**head, "completion": t.text, **notes, **dump_step(t.step)} for t, notes in visits))


def watch_groups(
    recorder: Recorder, groups: Sequence[Group], credit: Advantages | None, early: bool
) -> dict[str, float]:
    """Warn of a collapse, and give the batch's metrics. A group of whole episodes is tied if all its `credit` is."""
    made = [[proposal for episode, _ in group for proposal in episode.proposals] for group in groups]
    values = credit or [[trajectory.rewards for trajectory in group] for group in groups]
    metrics = group_metrics(made, [[value for row in group for value in row] for group in values])
    metrics |= verdict_metrics([proposal.step for group in made for proposal in group])
    recorder.state["watch"], warnings = watch_for_collapse(recorder.state.get("watch", {}), dict(metrics), early)
    recorder.warn(*warnings)
    return metrics


def _at_one_state(group: Group) -> Visits:
    """Only the first admitted call moves the state on."""
    made = [(episode.proposals[0], rewards[0]) for episode, rewards in group]
    first = next((place for place, (proposal, _) in enumerate(made) if proposal.applied), None)
    return [(proposal, {"reward": reward, "applied": n == first}) for n, (proposal, reward) in enumerate(made)]


def _by_state(groups: Sequence[Group], advantages: Advantages) -> Iterator[Visits]:
    for place, (group, credited) in enumerate(zip(groups, advantages, strict=True)):
        visits: dict[Hashable, Visits] = {}
        for number, (episode, rewards) in enumerate(group):
            for turn, made in enumerate(episode.proposals):
                notes = {"reward": rewards[turn], "applied": made.applied, "episode": place * len(group) + number}
                notes |= {"turn": turn, "advantage": credited[number][turn]}
                visits.setdefault(made.situation.state, []).append((made, notes))
        yield from visits.values()


def group_metrics(groups: Sequence[Sequence[Proposal]], values: Sequence[Sequence[float]]) -> dict[str, float]:
    """`values` are what each group's proposals are compared by."""
    tied = [*map(is_tied, values)]
    idle = (all(not made.step.safe or is_stall(made.step) for made in group) for group in groups)
    return {
        "groups/tied": fmean(tied),
        "groups/distinct_completions": fmean(len({made.text for made in group}) for group in groups),
        "groups/stuck": fmean(map(all, zip(tied, idle, strict=True))),
    }


def watch_for_collapse(
    watch: Mapping[str, Any], metrics: Mapping[str, float], early: bool = False
) -> tuple[dict[str, Any], list[str]]:
    """The watch after one more batch, as JSON for a checkpoint, and the warnings that it has not raised before.

    `early` in a run, stalls are no sign: a policy learns to do no harm before it learns to help.
    """
    metrics = {**metrics, "stalls": 0.0} if early else metrics
    recent, raised = [*watch.get("recent", ()), metrics][-WINDOW:], watch.get("raised", ())
    found = _diagnose({key: fmean(batch[key] for batch in recent) for key in metrics}) if len(recent) == WINDOW else {}
    new = [message for kind, message in found.items() if kind not in raised]
    return {"recent": recent, "raised": sorted({*raised, *found})}, new


def _diagnose(metrics: Mapping[str, float]) -> Mapping[str, str]:
    invalid, stalls = metrics["verdicts/error"], metrics["stalls"]
    variety = f"{metrics['groups/distinct_completions']:.1f} distinct completions a group"
    if invalid >= 0.9:
        return {
            "invalid": f"{invalid:.0%} of recent completions are not valid calls, so there is little to learn from."
            " Set constrained=true. Or raise warm_start.steps, or grpo.max_completion_length if calls are cut off;"
            " if the share has grown, lower grpo.entropy_coef."
        }
    if stalls >= 0.6:
        return {
            "stalling": f"The policy is collapsing into doing nothing: {stalls:.0%} of recent calls change next to"
            " nothing. Keep stall_guard on, and try a lower grpo.learning_rate."
        }
    if metrics["groups/tied"] >= 0.5 and metrics["groups/distinct_completions"] >= 3:
        return {
            "flat": f"In {metrics['groups/tied']:.0%} of recent groups different calls earn one reward ({variety}),"
            " so more exploration will not help. Check that the reward tells calls apart, or set refusal_slope."
        }
    if metrics["groups/stuck"] >= 0.5:
        return {
            "stuck": f"The policy is collapsing: in {metrics['groups/stuck']:.0%} of recent groups no sample makes"
            f" progress and all earn the same reward ({variety}), so they give no gradient."
            " Lower grpo.learning_rate, or raise grpo.entropy_coef or grpo.temperature."
        }
    if metrics["groups/tied"] >= 0.8:
        return {
            "tied": f"The policy has converged or is collapsing: in {metrics['groups/tied']:.0%} of recent groups all"
            f" samples earn the same reward ({variety}), so further steps will change little."
        }
    return {}
