"""Evaluating in fixed blocks of scenarios.

In half precision an answer depends on which prompts share its batch. A block is therefore always played as a whole
and alone, so that results are the same however the blocks are spread over processes or over interrupted attempts.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import Episode, Propose, run_episodes
from silr_rl.env.rules import Env, Outcome
from silr_rl.errors import InputError, brief
from silr_rl.policies.base import Policy
from silr_rl.runtime.processes import Processes
from silr_rl.runtime.progress import Progress
from silr_rl.store.records import FORMAT, read_record
from silr_rl.store.schemas import StoredAnswers
from silr_rl.store.writing import write_json


def play_blocks(
    env: Env, policy: Policy, starts: Sequence[Situation], store: Path | None, processes: Processes
) -> list[Episode]:
    """`store` keeps the texts of each finished episode. The simulator is deterministic, so those replay it."""
    stored = [read_record(path, StoredAnswers)["answers"] for path in sorted(store.glob("*.json"))] if store else []
    known, size = {scenario: texts for block in stored for scenario, texts in block.items()}, policy.block_size
    blocks = list(enumerate(starts[first : first + size] for first in range(0, len(starts), size)))
    mine = blocks[processes.rank :: processes.count]
    episodes: list[Episode] = []
    progress = Progress("  episodes played:", sum(len(block) for _, block in mine))
    for number, block in mine:
        episodes += run_episodes(env, _replay(known), [start for start in block if start.scenario in known])
        policy.begin_block(number)
        played = run_episodes(env, policy, [start for start in block if start.scenario not in known])
        if store and (answered := [episode for episode in played if episode.outcome is not Outcome.UNANSWERED]):
            answers = {episode.end.scenario: [p.text for p in episode.proposals] for episode in answered}
            name = hashlib.sha256(json.dumps(list(answers)).encode()).hexdigest()[:16]
            write_json(store / f"{name}.json", {"format": FORMAT, "answers": answers})
        episodes += played
        progress.update(len(episodes))
    by_scenario = {episode.end.scenario: episode for episode in processes.gather(episodes)}
    return [by_scenario[start.scenario] for start in starts]


def _replay(known: Mapping[str, Sequence[str]]) -> Propose:
    def policy(_: Env, situations: Sequence[Situation]) -> list[str]:
        if short := [here.scenario for here in situations if here.proposals >= len(known[here.scenario])]:
            raise InputError(f"the stored answers for {brief(short[0])} end before its episode does; use a new folder")
        return [known[here.scenario][here.proposals] for here in situations]

    return policy
