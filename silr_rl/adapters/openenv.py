"""Episodes as text behind OpenEnv's server, for `silr serve`. See docs/other-trainers.md."""

import random
import shlex
import socket
import sys
from functools import partial
from threading import Lock
from typing import Any

from silr_rl.adapters.live import LiveEpisode, Setting
from silr_rl.env.prompts import NATIVE, Style, tool_schemas
from silr_rl.errors import InputError, brief, unknown

try:
    import uvicorn
    import websockets  # noqa: F401  # without it, uvicorn would start and then refuse every session
    from fastapi.responses import JSONResponse
    from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
except ImportError as error:
    _PIP = f"{shlex.quote(sys.executable)} -m pip install"
    raise InputError(
        f"serving needs OpenEnv ({error}). Install it without its web interface:"
        f" {_PIP} fastapi 'fastmcp>=3,<4' requests uvicorn websockets && {_PIP} --no-deps openenv==0.10.0"
    ) from error

MAX_SESSIONS = 1024
_SIMULATOR = Lock()  # each session has a thread, and they share a domain, which need not be thread-safe


class TextAction(Action):
    """One proposal, as the model wrote it."""

    text: str


class PromptObservation(Observation):
    """The whole prompt for the next proposal, and what became of the last one."""

    scenario: str
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None
    outcome: str | None
    verdict: str | None = None
    reason: str | None = None
    applied: bool | None = None


class RecoveryEnvironment(Environment):
    """One session's episode."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, setting: Setting, style: Style) -> None:
        super().__init__()
        self._setting, self._style = setting, style
        self._episode: LiveEpisode | None = None
        self._id: str | None = None

    def reset(
        self, seed: int | None = None, episode_id: str | None = None, scenario: str | None = None, **others: Any
    ) -> PromptObservation:
        """Start a scenario: by its id, by a seed that counts through the suite, or at random."""
        for key in others:
            raise unknown("option", key, ["seed", "episode_id", "scenario"])
        if seed is not None and (type(seed) is not int or scenario is not None):
            raise InputError(f"give a whole number as the seed, or a scenario, and not both; the seed is {brief(seed)}")
        starts, suite = self._setting.starts, self._setting.suite
        drawn = random.choice(starts) if seed is None else starts[seed % len(starts)]
        with _SIMULATOR:
            self._episode = LiveEpisode(self._setting, drawn if scenario is None else suite.start(str(scenario)))
            self._id = None if episode_id is None else str(episode_id)
            return self._observe(self._episode)

    def step(self, action: TextAction) -> PromptObservation:
        if self._episode is None:
            raise InputError("there is no episode; call reset first, in the same WebSocket session")
        with _SIMULATOR:
            made, reward = self._episode.step(action.text)
            verdict, reason = made.step.verdict.value, made.step.reason
            return self._observe(self._episode, reward=reward, verdict=verdict, reason=reason, applied=made.applied)

    @property
    def state(self) -> State:
        return State(episode_id=self._id, step_count=self._episode.situation.proposals if self._episode else 0)

    def _observe(self, episode: LiveEpisode, **last: Any) -> PromptObservation:
        env, here, outcome = self._setting.env, episode.situation, episode.outcome
        return PromptObservation(
            scenario=here.scenario,
            messages=env.prompt(here, self._style),
            tools=tool_schemas(here.domain, self._style) if self._style in NATIVE else None,
            outcome=outcome,
            done=outcome is not None,
            **last,
        )


def serve(setting: Setting, style: Style, listener: socket.socket) -> None:
    """Until a signal stops it."""
    sessions = partial(RecoveryEnvironment, setting, style)
    app = create_fastapi_app(sessions, TextAction, PromptObservation, MAX_SESSIONS, env_name="silr_rl")
    app.add_exception_handler(InputError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
