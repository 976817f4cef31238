"""A situation as a row of a dataset, a log or a checkpoint."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import backend_for, for_fields, get_domain
from silr_rl.domains.situations import Situation, Turn, read_states
from silr_rl.env.prompts import WITH_HISTORY, Style
from silr_rl.env.rules import Env, Rules
from silr_rl.runtime.trust import opening
from silr_rl.store.records import FORMAT, upgraded
from silr_rl.store.steps import dump_step, dump_violations, load_step, load_violations
from silr_rl.verifier import Call, dump_call

Row = dict[str, Any]


def dataset_row(env: Env, situation: Situation, style: Style = "compact") -> Row:
    return {"prompt": env.prompt(situation, style), **state_row(env, situation, style)}


def state_row(env: Env, situation: Situation, style: Style) -> Row:
    """As JSON text, since Arrow would fill a nested column's differing keys with nulls."""
    return {"state": json.dumps(dump_situation(env, situation, style))}


def dump_situation(env: Env, situation: Situation, style: Style) -> dict[str, Any]:
    history = [
        {**turn._asdict(), "state": situation.domain.dump(turn.state), "call": turn.call and dump_call(turn.call)}
        for turn in (situation.history if style in WITH_HISTORY else ())
    ]
    return {
        "format": FORMAT,
        "id": situation.scenario,
        "domain": situation.domain.name,
        "steps": situation.steps,
        "state": situation.domain.dump(situation.state),
        "start": dump_violations(situation.start),
        "refusals": [dump_step(step) for step in situation.refusals],
        "history": history,
        "joint": env.rules.joint,
    }


def load_situations(records: Sequence[Mapping[str, Any]], domains: Sequence[Domain[Any]]) -> list[Situation]:
    """Each record on its own domain."""
    records = [*map(upgraded, records)]
    states, situations = [domain.load(record["state"]) for record, domain in zip(records, domains, strict=True)], []
    for record, domain, state, violations in zip(records, domains, states, read_states(domains, states), strict=True):
        history = tuple(
            Turn(domain.load(turn["state"]), turn["call"] and Call(**turn["call"]), turn["reason"], turn["applied"])
            for turn in record["history"]
        )
        start, refusals = load_violations(record["start"]), tuple(map(load_step, record["refusals"]))
        situations.append(
            Situation(record["id"], domain, state, start, violations, record["steps"], 0, refusals, history)
        )
    return situations


def load_with_env(record: Mapping[str, Any], backend: str | None = None) -> tuple[Env, Situation]:
    record = upgraded(record)
    with opening("the stored state"):
        domain = get_domain(record["domain"], backend_for(record["domain"], backend))
    return Env(Rules(joint=bool(record["joint"]))), load_situations([record], [for_fields(domain, record["state"])])[0]
