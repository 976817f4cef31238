"""Evaluating in fixed blocks of scenarios.

In half precision an answer depends on which prompts share its batch. A block is therefore always played as a whole
and alone, so that results are the same however the blocks are spread over processes or over interrupted attempts.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from silr_rl.agent.episodes import Episode, Outcome, Policy
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Situation
from silr_rl.errors import InputError, brief, located
from silr_rl.files import write_json
from silr_rl.processes import Processes
from silr_rl.progress import Progress
from silr_rl.records import FORMAT, stored_record
from silr_rl.runs import read_record

BLOCK_SIZE = 32

Play = Callable[[Policy, Sequence[Situation]], list[Episode]]


def play_blocks(
    play: Play, policy: Policy, starts: Sequence[Situation], store: Path | None, processes: Processes, size: int
) -> list[Episode]:
    """`store` keeps the texts of each finished episode. The simulator is deterministic, so those replay it."""
    known = _stored_answers(store) if store else {}
    blocks = list(enumerate(starts[first : first + size] for first in range(0, len(starts), size)))
    mine = blocks[processes.rank :: processes.count]
    episodes: list[Episode] = []
    progress = Progress("  episodes played:", sum(len(block) for _, block in mine))
    for number, block in mine:
        episodes += play(_replay(known), [start for start in block if start.scenario in known])
        if begin_block := getattr(policy, "begin_block", None):
            begin_block(number)
        played = play(policy, [start for start in block if start.scenario not in known])
        if store and (answered := [episode for episode in played if episode.outcome is not Outcome.UNANSWERED]):
            answers = {episode.end.scenario: [p.text for p in episode.proposals] for episode in answered}
            name = hashlib.sha256(json.dumps(list(answers)).encode()).hexdigest()[:16]
            write_json(store / f"{name}.json", {"format": FORMAT, "answers": answers})
        episodes += played
        progress.update(len(episodes))
    by_scenario = {episode.end.scenario: episode for episode in processes.gather(episodes)}
    return [by_scenario[start.scenario] for start in starts]


def _stored_answers(store: Path) -> dict[str, list[str]]:
    known: dict[str, list[str]] = {}
    for path in sorted(store.glob("*.json")):
        record = read_record(path)
        with located(path), stored_record("a file of answers"):
            known |= {scenario: list(map(str, texts)) for scenario, texts in record["answers"].items()}
    return known


def _replay(known: Mapping[str, Sequence[str]]) -> Policy:
    def policy(domain: Domain[Any], situations: Sequence[Situation]) -> list[str]:
        if short := [here.scenario for here in situations if here.proposals >= len(known[here.scenario])]:
            raise InputError(f"the stored answers for {brief(short[0])} end before its episode does; use a new folder")
        return [known[here.scenario][here.proposals] for here in situations]

    return policy
