"""A user's function as a policy. A call that is wrong gets a verdict; code that is wrong stops the work."""

import inspect
import json
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from traceback import walk_tb
from types import FrameType
from typing import Any

import numpy as np

from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import Situation
from silr_rl.env.observations import Observation
from silr_rl.env.parsing import format_call
from silr_rl.env.prompts import Style
from silr_rl.env.rules import Env
from silr_rl.errors import USER_FAULTS, InputError, brief, gist
from silr_rl.policies.base import Policy, UnreadableCall
from silr_rl.runtime.imports import function_digests, import_named
from silr_rl.verifier import Call, dump_call, join_calls

Controller = Callable[[Observation], Any]

_LIBRARIES = (*(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[1]))
_EXPECTED = 'text, a silr_rl.Call or {"name": ..., "arguments": {...}}, with numbers and words as arguments'


class ControllerPolicy(Policy):
    """Episodes run one after another, so a controller may keep a memory."""

    block_size = 1
    samples = True
    ignores = ("seed",)

    def __init__(self, controller: str | Controller, style: Style) -> None:
        if isinstance(controller, str):
            source, _, name = controller.strip().rpartition(":")
            self._act = import_named("a policy", source, name, "function", callable)
        else:
            self._act = controller
        if (
            inspect.isclass(self._act)
            or inspect.iscoroutinefunction(self._act)
            or inspect.isgeneratorfunction(self._act)
        ):
            raise InputError(f"{brief(controller, 200)} is a class, a coroutine or a generator; give a plain function")
        self._style, self.digests = style, function_digests("policy", controller)

    def __call__(self, env: Env, situations: Sequence[Situation]) -> list[str]:
        return [self._propose(env, situation) for situation in situations]

    def settings(self, env: Env) -> dict[str, Any]:
        return {"prompt": self._style}

    def _propose(self, env: Env, situation: Situation) -> str:
        observation = Observation(env, situation, self._style)
        moment = f"in scenario {brief(situation.scenario)} at step {situation.steps}"
        try:
            with _first_frame() as frames:
                answer = self._act(observation)
        except USER_FAULTS as error:
            places = [(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
            if len(places) == 1:
                raise InputError(f"the policy {self.name} must take one argument, the observation: {error}") from error
            file, line = next((place for place in reversed(places) if not place[0].startswith(_LIBRARIES)), places[1])
            raise InputError(f"{file}, line {line}: the policy raised {gist(error)}, {moment}") from error
        try:
            return _as_text(answer, env, situation.domain)
        except (TypeError, ValueError, RecursionError) as error:
            place = f"{frames[0].f_code.co_filename}, line {frames[0].f_lineno}" if frames else self.name
            advice = f"it must return {_EXPECTED}"
            if isinstance(answer, list):
                advice += "; a list of several needs --joint, or joint=True for `evaluate` or `observe`"
            raise InputError(f"{place}: the policy returned {brief(answer, 120)}, {moment}; {advice}") from error


@contextmanager
def _first_frame() -> Iterator[list[FrameType]]:
    """The frame of the next function called, which afterwards tells the line that it returned from."""
    frames: list[FrameType] = []

    def note(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            frames.append(frame)
            sys.setprofile(None)

    if sys.getprofile() is None:  # a profiler at work is left alone
        sys.setprofile(note)
    yield frames


def _as_text(answer: Any, env: Env, domain: Domain[Any]) -> str:
    if isinstance(answer, UnreadableCall):
        return str(answer.arguments["text"])
    if isinstance(answer, str):
        return answer
    several = env.rules.joint and isinstance(answer, list | tuple) and answer
    if several and all(isinstance(item, str) for item in several):
        return "; ".join(several)
    calls = [part for item in several or [answer] for part in _as_call(item).parts]
    return format_call(join_calls(calls), domain.shorthands)


def _as_call(answer: Any) -> Call:
    record = dump_call(answer) if isinstance(answer, Call) else answer
    if not isinstance(record, Mapping) or record.keys() != {"name", "arguments"} or not isinstance(record["name"], str):
        raise TypeError("not a call")
    return Call(record["name"], json.loads(json.dumps({**record["arguments"]}, default=_plain_number)))


def _plain_number(value: Any) -> Any:
    if isinstance(value, np.generic) or getattr(value, "shape", None) == ():  # NumPy's and torch's scalars
        return value.item()
    raise TypeError("not a number")
