"""The one interface of every policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from silr_rl.domains.situations import Situation
from silr_rl.env.observations import Observation
from silr_rl.env.parsing import format_call
from silr_rl.env.prompts import BRIEFINGS
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, Unanswered, brief
from silr_rl.runtime.progress import with_progress
from silr_rl.verifier import Call, InvalidCall


class UnreadableCall(Call):
    """Text that holds no call, as the argument `text`. It has no name, and its verdict is ERROR."""


class Policy(ABC):
    """It answers situations in batches, and observations one at a time.

    Attributes:
        name: what reports call it.
        block_size: how many episodes it plays side by side.
        joint: whether it was trained to make joint calls.
        samples: whether its answers at one state can differ.
        digests: of the files that it was made from, by their role.
        trained_as: the settings of the run that it comes from, if any.
        kept_as: the name of a baseline whose episodes are kept for other runs, since they depend on no seed or batch.
        searches: whether it searches for a recovery in the simulator.
        foresight: whether it reads a timeline's future, whatever that shows.
        ignores: which of the options `calls`, `joint` and `seed` cannot change what it does on a timeline.
    """

    name = "policy"
    block_size = 32
    joint = False
    samples = False
    digests: Mapping[str, str] = {}
    trained_as: Mapping[str, Any] = {}
    kept_as: str | None = None
    searches = False
    foresight = False
    ignores: tuple[str, ...] = ()

    @property
    def recovers_only(self) -> bool:
        """Whether it knows frozen scenarios only. On a timeline it is then asked only while there is a violation.

        A model that reads briefings is not such a one, since the briefing over days is in the same words.
        """
        trained = self.trained_as
        return self.searches or (trained.get("task") == "recovery" and trained.get("prompt") not in BRIEFINGS)

    @property
    def calls_per_tick(self) -> int | None:
        """As its run trained, if that was on a timeline."""
        return self.trained_as["calls_per_tick"] if self.trained_as.get("task") == "operation" else None

    @abstractmethod
    def __call__(self, env: Env, situations: Sequence[Situation]) -> Sequence[str | Unanswered]:
        """A proposal's text for each situation."""

    def ask(self, env: Env, situation: Situation) -> str:
        [text] = self(env, [situation])
        if isinstance(text, Unanswered):
            raise ConnectionError(f"{self.name} gave no answer: {text.reason}")
        return text

    def act(self, observation: Observation) -> Call:
        """The call that the policy proposes. If a model writes none, its `name` is empty."""
        if not isinstance(observation, Observation):
            raise InputError(f"`act` takes an observation, as from silr_rl.observe, not {brief(observation)}")
        text = self.ask(observation._env, observation._situation)
        try:
            return observation._env.parse(text, observation._situation)
        except InvalidCall:
            return UnreadableCall("", {"text": text})

    def settings(self, env: Env) -> dict[str, Any]:
        """What a report should say of it."""
        return {}

    def check(self, env: Env, starts: Sequence[Situation]) -> None:  # noqa: B027
        """Refuse, before any work, a network among the starts that it cannot play on."""

    def begin_block(self, number: int) -> None:  # noqa: B027
        """Forget earlier blocks of scenarios, so that this one's answers do not depend on which ran before it."""


class Scripted(Policy):
    """Picks a call for each situation by itself."""

    def __init__(
        self, choose: Callable[[Env, Situation], Call], *, samples: bool = False, searches: bool = False
    ) -> None:
        self._choose, self.samples, self.searches = choose, samples, searches

    def __call__(self, env: Env, situations: Sequence[Situation]) -> list[str]:
        asked = with_progress("  calls chosen in this round:", situations)
        return [format_call(self._choose(env, here), here.domain.shorthands) for here in asked]
