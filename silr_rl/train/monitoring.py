"""What is written down of each batch of trajectories."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from silr_rl.env.prompts import Style
from silr_rl.env.rows import dump_situation
from silr_rl.env.rules import Env, Proposal
from silr_rl.rewards.callback import verdict_metrics
from silr_rl.store.runs import GROUPS, STEPS
from silr_rl.store.steps import dump_step
from silr_rl.train.credit import Advantages, Group
from silr_rl.train.health import group_metrics, watch_for_collapse
from silr_rl.train.recorder import Recorder

# Proposals made at one state, each with the rest of its line in the log.
Visits = list[tuple[Proposal, dict[str, Any]]]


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
    made = [[transition for episode, _ in group for transition in episode.proposals] for group in groups]
    values = credit or [[trajectory.rewards for trajectory in group] for group in groups]
    metrics = group_metrics(made, [[value for row in group for value in row] for group in values])
    metrics |= verdict_metrics([transition.step for group in made for transition in group])
    recorder.state["watch"], warnings = watch_for_collapse(recorder.state.get("watch", {}), dict(metrics), early)
    recorder.warn(*warnings)
    return metrics


def _at_one_state(group: Group) -> Visits:
    """Only the first admitted call moves the state on."""
    made = [(episode.proposals[0], rewards[0]) for episode, rewards in group]
    first = next((place for place, (transition, _) in enumerate(made) if transition.applied), None)
    return [(transition, {"reward": reward, "applied": n == first}) for n, (transition, reward) in enumerate(made)]


def _by_state(groups: Sequence[Group], advantages: Advantages) -> Iterator[Visits]:
    for place, (group, credited) in enumerate(zip(groups, advantages, strict=True)):
        visits: dict[Hashable, Visits] = {}
        for number, (episode, rewards) in enumerate(group):
            for turn, made in enumerate(episode.proposals):
                notes = {"reward": rewards[turn], "applied": made.applied, "episode": place * len(group) + number}
                notes |= {"turn": turn, "advantage": credited[number][turn]}
                visits.setdefault(made.situation.state, []).append((made, notes))
        yield from visits.values()
