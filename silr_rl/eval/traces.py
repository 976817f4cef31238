"""An episode as a JSON-ready record."""

from typing import Any

from silr_rl.domains.diagrams import lay_out
from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import Episode
from silr_rl.env.prompts import Style
from silr_rl.env.rules import Env, Proposal
from silr_rl.store.records import FORMAT
from silr_rl.store.steps import dump_step, dump_violations


def episode_trace(
    env: Env, episode: Episode, network: str, failure: str | None, style: Style | None, *, with_diagram: bool
) -> dict[str, Any]:
    """Without a `style`, it has no prompts."""
    domain, start = episode.end.domain, episode.proposals[0].situation if episode.proposals else episode.end
    diagram = domain.diagram(start.state)
    return {
        "format": FORMAT,
        "scenario": episode.end.scenario,
        "domain": domain.name,
        "network": network,
        "outcome": episode.outcome.value,
        "failure": failure,
        "steps": episode.end.steps,
        "end": dump_violations(episode.end.violations),
        "diagram": lay_out(diagram) if diagram and with_diagram else None,
        "open": [*diagram.open] if diagram else [],
        "readings": dict(domain.readings(start.state, [*start.violations.severity])),
        "proposals": [
            {
                "step": proposal.situation.steps,
                "state": domain.dump(proposal.situation.state),
                "prompt": env.prompt(proposal.situation, style) if style else [],
                "completion": proposal.text,
                "applied": proposal.applied,
                **dump_step(proposal.step),
                "shadow": _shadow(proposal.situation, proposal),
            }
            for proposal in episode.proposals
        ],
    }


def _shadow(here: Situation, made: Proposal) -> dict[str, Any]:
    """What a drawing shows of the state that a proposal leads to."""
    diagram, elements = here.domain.diagram(made.shadow), [*{**made.step.before.severity, **made.step.after.severity}]
    return {
        "open": [*diagram.open] if diagram else [],
        "changes": [change._asdict() for change in here.domain.changes(here.state, made.shadow)],
        "readings": dict(here.domain.readings(made.shadow, elements)),
    }
