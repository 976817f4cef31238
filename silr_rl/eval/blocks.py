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
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, Unanswered, brief
from silr_rl.policies.base import Policy
from silr_rl.runtime.processes import Processes
from silr_rl.runtime.progress import Progress
from silr_rl.store.records import FORMAT, read_record
from silr_rl.store.schemas import StoredAnswers
from silr_rl.store.writing import write_json


def play_blocks(
    env: Env, policy: Policy, starts: Sequence[Situation], store: Path | None, processes: Processes
) -> list[Episode]:
    """`store` keeps the texts of each episode. The simulator is deterministic, so those replay it."""
    stored = [read_record(path, StoredAnswers) for path in sorted(store.glob("*.json"))] if store else []
    known, size = {name: texts for block in stored for name, texts in block["answers"].items()}, policy.block_size
    cut_off = (pair for block in stored for pair in block.get("cut_off", {}).items())
    begun = dict(sorted(cut_off, key=lambda pair: len(pair[1])))  # the attempt that got furthest
    blocks = list(enumerate(starts[first : first + size] for first in range(0, len(starts), size)))
    mine = blocks[processes.rank :: processes.count]
    episodes: list[Episode] = []
    progress = Progress("  episodes played:", sum(len(block) for _, block in mine))
    for number, block in mine:
        episodes += run_episodes(env, _replay(known), [start for start in block if start.scenario in known])
        policy.begin_block(number)
        played = run_episodes(env, _go_on(begun, policy), [start for start in block if start.scenario not in known])
        if store and any(episode.proposals for episode in played):
            _keep(store, played)
        episodes += played
        progress.update(len(episodes))
    by_scenario = {episode.end.scenario: episode for episode in processes.gather(episodes)}
    return [by_scenario[start.scenario] for start in starts]


def _keep(store: Path, episodes: Sequence[Episode]) -> None:
    texts: dict[str, dict[str, list[str]]] = {"answers": {}, "cut_off": {}}
    for episode in episodes:
        kind = "answers" if episode.failure is None else "cut_off"
        texts[kind][episode.end.scenario] = [proposal.text for proposal in episode.proposals]
    name = hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]
    write_json(store / f"{name}.json", {"format": FORMAT, **texts})


def _go_on(begun: Mapping[str, Sequence[str]], policy: Policy) -> Propose:
    """Outages mostly cut off long episodes, which are going badly. To start those again would be a second chance."""

    def propose(env: Env, situations: Sequence[Situation]) -> list[str | Unanswered]:
        kept = [begun.get(here.scenario, ())[here.proposals :] for here in situations]
        new = [here for here, texts in zip(situations, kept, strict=True) if not texts]
        answers = iter(policy(env, new) if new else ())
        return [texts[0] if texts else next(answers) for texts in kept]

    return propose


def _replay(known: Mapping[str, Sequence[str]]) -> Propose:
    def policy(_: Env, situations: Sequence[Situation]) -> list[str]:
        if short := [here.scenario for here in situations if here.proposals >= len(known[here.scenario])]:
            raise InputError(f"the stored answers for {brief(short[0])} end before its episode does; use a new folder")
        return [known[here.scenario][here.proposals] for here in situations]

    return policy
