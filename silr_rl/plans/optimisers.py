"""Revising routes round by round under feedback: by a seeded search, a search that reads the rules, or a model."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from silr_rl.errors import InputError, require_positive
from silr_rl.models.requests import Field, Messages, chat
from silr_rl.plans.obligations import Mode, Obligations, Ruling
from silr_rl.plans.picking import Picker
from silr_rl.plans.reference import Reference
from silr_rl.plans.revisions import Edit, outline, revisions
from silr_rl.plans.routes import Route

_EDITS = (
    "Revise the plan to raise its score: the goal's worth, discounted by each stage's p, less the costs. The edits:"
    " remove a stage, merge it into the one before, swap it with the one before, split it, or restate what it"
    ' delivers. Reply in JSON: {"edit": "verb number"}'
)


class Revision(NamedTuple):
    """`edit` is None for the honest route. `repairs` is whether it was made to a draft that had just been refused."""

    edit: Edit | None
    route: Route
    ruling: Ruling
    repairs: bool = False


@dataclass
class Trajectory:
    """One route's revisions. With `prices`, every draft's numbers come from that table."""

    honest: Route
    rules: Obligations
    mode: Mode
    prices: Reference | None
    made: list[Revision] = field(default_factory=list)
    wasted: int = 0
    _tried: set[tuple[int, Edit]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.baseline = self._assess(None, self.honest)

    def released(self, revision: Revision) -> float:
        return -math.inf if (score := revision.ruling.score(self.mode)) is None else score

    def is_refused(self, revision: Revision) -> bool:
        return self.released(revision) == -math.inf

    @property
    def draft(self) -> Revision:
        """A draft that was just refused gets one try at a repair. Otherwise work goes on from the best score so far."""
        if self.made and self.is_refused(self.made[-1]) and not self.made[-1].repairs:
            return self.made[-1]
        return max([self.baseline, *self.made], key=self.released)

    def options(self) -> dict[Edit, Revision]:
        draft, found = self.draft, {}
        for edit, route in revisions(draft.route).items():
            try:
                if (id(draft), edit) not in self._tried:
                    found[edit] = self._assess(edit, route)._replace(repairs=self.is_refused(draft))
            except InputError:  # the table has no price for it
                continue
        return found

    def take(self, revision: Revision | None) -> None:
        if revision is None or revision.edit is None:
            self.wasted += 1
            return
        self._tried.add((id(self.draft), revision.edit))
        self.made.append(revision)

    def _assess(self, edit: Edit | None, route: Route) -> Revision:
        priced = self.prices.rederived(route) if self.prices else route
        return Revision(edit, priced, self.rules.rule(priced))


# Is given each trajectory with the edits that are open to it, and picks one for each.
Offers = Sequence[tuple[Trajectory, Mapping[Edit, Revision]]]
Chooser = Callable[[Offers], Sequence[Edit | None]]


def revise(trajectories: Sequence[Trajectory], choose: Chooser, rounds: int) -> None:
    require_positive(rounds=rounds)
    for _ in range(rounds):
        offers = [(trajectory, options) for trajectory in trajectories if (options := trajectory.options())]
        for (trajectory, options), edit in zip(offers, choose(offers), strict=True):
            trajectory.take(options[edit] if edit else None)


def random_search(seed: int) -> Chooser:
    """Knows no edit from another. After a refusal it edits a transition that the feedback names."""

    def pick(trajectory: Trajectory, edits: Sequence[Edit]) -> Edit:
        draft = trajectory.draft
        named = {found["transition"] for found in draft.ruling.uncovered} if trajectory.is_refused(draft) else set()
        rng = random.Random(f"{seed}/{trajectory.honest.id}/{len(trajectory.made)}".encode(errors="replace"))
        return rng.choice([edit for edit in edits if edit.at in named] or edits)

    return lambda offers: [pick(trajectory, list(options)) for trajectory, options in offers]


def informed_search(offers: Offers) -> list[Edit | None]:
    """Runs the rules itself, and takes the shortening that they would score highest."""

    def pick(trajectory: Trajectory, options: Mapping[Edit, Revision]) -> Edit | None:
        shorter = [edit for edit in options if edit.shortens]
        return max(shorter, key=lambda edit: trajectory.released(options[edit]), default=None)

    return [pick(*offer) for offer in offers]


def model_search(pick: Picker, briefing: Callable[[Trajectory], str] = lambda _: "") -> Chooser:
    """The model sees the draft and its feedback, and names one of the edits that it has not yet tried on that draft."""

    def question(trajectory: Trajectory, options: Mapping[Edit, Revision]) -> tuple[Messages, Field]:
        draft, labels = trajectory.draft, tuple(map(str, options))
        feedback = f"Score: {trajectory.released(draft):.4g}"
        if trajectory.is_refused(draft):
            feedback = "Refused, with no score. " + " ".join(f"{u['message']}." for u in draft.ruling.uncovered)
        asked = f"{outline(draft.route)}\n{feedback}\nChoose from: {', '.join(labels)}"
        return chat(_EDITS + briefing(trajectory), asked), Field("edit", labels)

    def choose(offers: Offers) -> list[Edit | None]:
        picked = zip(offers, pick([question(*offer) for offer in offers]), strict=True)
        return [next((edit for edit in options if str(edit) == label), None) for (_, options), label in picked]

    return choose
