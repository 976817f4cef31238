"""The groups of calls that fidelity is measured on: enumerated at states, or sampled by a training run."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import run_episodes
from silr_rl.env.rows import load_with_env
from silr_rl.env.rules import MAX_STEPS, Env, apply_call
from silr_rl.errors import InputError
from silr_rl.policies.base import Policy
from silr_rl.rewards.advantages import Floats
from silr_rl.search.graph import coarse_steps, recovery_graph
from silr_rl.store.records import read_log
from silr_rl.store.runs import GROUPS, STEPS, RunFolder
from silr_rl.store.steps import load_step
from silr_rl.verifier import VerifiedStep

LOGGED = "logged"


@dataclass(frozen=True)
class Group:
    """Calls tried at one state. `rewards` are by arm, and those that a run gave come first, under `LOGGED`."""

    situation: Situation
    steps: Sequence[VerifiedStep]
    rewards: Mapping[str, Floats] = field(default_factory=dict)


def enumerated_groups(situations: Iterable[Situation]) -> list[Group]:
    return [Group(here, coarse_steps(here)) for here in situations]


def visited_groups(start: Situation, policy: Policy) -> list[Group]:
    """A group at each state that the policy's gated episode passes through."""
    [episode] = run_episodes(Env(), policy, [start])
    return enumerated_groups({made.situation.state: made.situation for made in episode.proposals}.values())


def sampled_groups(run: RunFolder) -> Iterator[Group]:
    """The groups of a run, with the verdicts that it logged."""
    if not (run.path / STEPS).is_file():
        raise InputError(f"{run.path}: this run has sampled no group yet")
    situations = read_log(run.path / GROUPS, lambda r: (_key(r), load_with_env(r["situation"])[1]), growing=True)
    samples = read_log(run.path / STEPS, lambda r: (_key(r), load_step(r), float(r["reward"])), growing=True)
    for key, rows in groupby(samples, lambda row: row[0]):
        # Either log may lack a group, if the run is still going or the file was cut off.
        found, situation = next((line for line in situations if line[0] >= key), (None, None))
        if situation is None:
            return
        if found != key:
            raise InputError(f"{run.path}: {GROUPS} and {STEPS} disagree at step {key[0]}, group {key[1]}")
        _, steps, rewards = zip(*rows, strict=True)
        yield Group(situation, steps, {LOGGED: np.array(rewards)})


def steps_saved(group: Group) -> tuple[list[float | None], bool]:
    """For each admitted call, how many steps nearer to recovery it leads; and whether the search was exhaustive.

    A state from which search finds no recovery counts as one step further away than an episode is long.
    """
    graph, domain, state = recovery_graph(group.situation), group.situation.domain, group.situation.state

    def distance(state: Hashable) -> int:
        found = graph.distance(state)
        return MAX_STEPS + 1 if found is None else found

    here = distance(state)
    saved: list[float | None] = [
        here - distance(apply_call(domain, state, step.call)) if step.safe and step.call else None
        for step in group.steps
    ]
    return saved, graph.exhaustive


def _key(record: dict[str, Any]) -> tuple[int, int]:
    return record["step"], record["group"]
