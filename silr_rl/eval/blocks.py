"""Evaluating in fixed blocks of scenarios.

In half precision an answer depends on which prompts share its batch. A block is therefore always played as a whole
and alone, so that results are the same however the blocks are spread over processes or over interrupted attempts.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from silr_rl.domains.registry import identities
from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import suite_digest
from silr_rl.env.episodes import Episode, Propose, run_episodes
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, Unanswered, brief
from silr_rl.policies.base import Policy
from silr_rl.runtime.processes import Processes
from silr_rl.runtime.progress import Progress
from silr_rl.store.cache import keep, recall
from silr_rl.store.journal import append_records, recover_folder

# The texts of each episode's proposals, by scenario.
Texts = Mapping[str, Sequence[str]]


def play_blocks(
    env: Env, policy: Policy, starts: Sequence[Situation], store: Path | None, processes: Processes
) -> list[Episode]:
    """The folder `store` keeps the texts of each episode. The simulator is deterministic, so those replay it.

    A baseline's texts are also kept in the user's cache, for other runs.
    """
    journal, size = store and store / f"{processes.rank}.jsonl", policy.block_size
    stored = recover_folder(journal, _read_block) if journal else []
    processes.gather([None])  # no process appends while another still reads
    finished = {name: texts for answers, _ in stored for name, texts in answers.items()}
    cut_off = (pair for _, texts in stored for pair in texts.items())
    begun = dict(sorted(cut_off, key=lambda pair: len(pair[1])))  # the attempt that got furthest
    key = _cache_key(env, policy)
    kept = (key and recall(key)) or {}
    propose = _going_on(policy, finished, kept | begun)
    blocks = list(enumerate(starts[first : first + size] for first in range(0, len(starts), size)))
    mine = blocks[processes.rank :: processes.count]
    episodes: list[Episode] = []
    progress = Progress("  episodes played:", sum(len(block) for _, block in mine))
    for number, block in mine:
        policy.begin_block(number)
        played = run_episodes(env, propose, block)
        new = [episode for episode in played if episode.end.scenario not in finished]
        if journal and any(episode.proposals for episode in new):
            append_records(journal, [_block_record(new)])
        episodes += played
        progress.update(len(episodes))
    by_scenario = {episode.end.scenario: episode for episode in processes.gather(episodes)}
    recalled = {*kept, *finished, *begun}  # the texts of interrupted work may be another release's
    if key and processes.rank == 0 and (fresh := [by_scenario[name] for name in by_scenario.keys() - recalled]):
        keep(key, {**kept, **_block_record(fresh)["answers"]})
    return [by_scenario[start.scenario] for start in starts]


def _cache_key(env: Env, policy: Policy) -> list[Any] | None:
    """All that a baseline's episodes depend on, if they may be kept."""
    if not (policy.kept_as and env.suite and (made_from := identities(env.suite.domains))):
        return None
    return [policy.kept_as, made_from, suite_digest(env.suite), repr(env.rules)]


def _block_record(episodes: Sequence[Episode]) -> dict[str, Texts]:
    record: dict[str, Any] = {"answers": {}, "cut_off": {}}
    for episode in episodes:
        kind = "answers" if episode.failure is None else "cut_off"
        record[kind][episode.end.scenario] = [proposal.text for proposal in episode.proposals]
    return record


def _read_block(record: Mapping[str, Any]) -> tuple[Texts, Texts]:
    finished, cut_off = (
        {scenario: [*map(str, texts)] for scenario, texts in record[kind].items()} for kind in ("answers", "cut_off")
    )
    return finished, cut_off


def _going_on(policy: Policy, finished: Texts, begun: Texts) -> Propose:
    """The stored texts first, and then the policy's.

    Outages mostly cut off long episodes, which are going badly. To start those again would be a second chance.
    """
    stored = {**begun, **finished}

    def propose(env: Env, situations: Sequence[Situation]) -> list[str | Unanswered]:
        kept = [stored.get(here.scenario, ())[here.proposals :] for here in situations]
        new = [here for here, texts in zip(situations, kept, strict=True) if not texts]
        if short := [here.scenario for here in new if here.scenario in finished]:
            raise InputError(f"the stored answers for {brief(short[0])} end before its episode does; use a new folder")
        answers = iter(policy(env, new) if new else ())
        return [texts[0] if texts else next(answers) for texts in kept]

    return propose
