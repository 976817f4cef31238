"""Episodes as native tool calls, for TRL's `environment_factory`. See docs/other-trainers.md."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from inspect import Parameter, Signature
from operator import or_
from typing import Any, Literal

from silr_rl.adapters.live import LiveEpisode, Setting, load_setting
from silr_rl.domains.suites import Suite, SuiteSpec
from silr_rl.env.prompts import BRIEFINGS, describe_result
from silr_rl.errors import InputError, brief
from silr_rl.rewards.arms import SUMMABLE, RewardFunction
from silr_rl.store.records import upgraded

_TYPES = {"integer": int, "number": float, "string": str, "boolean": bool, "null": type(None)}
_DATASET = 'make the dataset with silr_rl.build_dataset(suite, prompt="tools")'
# So that the parser cannot take a mark inside an argument for the start of another call.
_UNMARKED = str.maketrans({"<": r"\u003c", "`": r"\u0060"})


def environment_factory(
    suite: SuiteSpec | Suite = "anm", reward: str | RewardFunction = SUMMABLE, gate: str = "structured", **options: Any
) -> Callable[[], Any]:
    """For `GRPOTrainer(environment_factory=...)`, to go with `build_dataset(suite, prompt="tools")`.

    Each tool call is one proposal, and a rollout's reward is its episode's return. If the model stops before the
    episode ends, every proposal that it leaves is scored as an answer without a call, as in an evaluation.
    The options are `max_steps`, `max_proposals` and the terms of `reward_func`.
    """
    if options.get("joint"):
        raise InputError("joint is not possible here, since TRL runs a turn's calls one at a time; use `silr serve`")
    setting = load_setting(suite, reward, gate, **options)
    members: dict[str, Any] = {"_setting": setting}
    for tool in _shared_tools(setting.suite):
        name = tool["name"]  # TRL shows and calls a method by its `__name__`, but passes over some attributes
        members[f"tool {name}" if name.startswith("_") or hasattr(_Rollout, name) else name] = _method(tool)
    return type(setting.reward.name, (_Rollout,), members)  # TRL names the reward's metrics after the class


def _shared_tools(suite: Suite) -> Sequence[Mapping[str, Any]]:
    (first, name), *others = suite.networks.items()
    for domain, other in others:
        if domain.tools != first.tools:
            raise InputError(f"TRL shows one set of tools, and those of {name} and {other} differ; use `silr serve`")
    return first.tools


class _Rollout:
    """TRL keeps one for each rollout of a batch, and takes any other public method for a tool."""

    _setting: Setting

    def reset(self, state: str | None = None, prompt: Any = None, **_: Any) -> None:
        """Takes a dataset's row, so that a group shares its scenario. The row's prompt already shows the start."""
        if state is None:
            raise InputError(f"the dataset has no `state` column; {_DATASET}")
        env, suite, record = self._setting.env, self._setting.suite, upgraded(json.loads(state))
        start = suite.start(record["id"])
        if record["state"] != json.loads(json.dumps(start.domain.dump(start.state))):
            raise InputError(f"the dataset's {brief(start.scenario)} is not the one in {suite.source}; {_DATASET}")
        if record["joint"] or prompt in (
            env.prompt(start, style) for style in ("compact", "readings", "json", *BRIEFINGS * start.domain.briefs)
        ):
            raise InputError(f"the dataset's prompt does not ask for one native tool call in each turn; {_DATASET}")
        self._episode, self._earned = LiveEpisode(self._setting, start), 0.0
        self._failure: Exception | None = None

    def get_reward(self) -> float:
        if self._failure:
            raise self._failure
        rest, total = LiveEpisode(self._setting, self._episode.situation), self._earned
        while not rest.outcome:  # or else stopping would be a way to avoid penalties
            total += rest.step("")[1]
        return total

    def _propose(self, name: str, arguments: Mapping[str, Any]) -> str:
        lines = []
        if not self._episode.outcome:
            try:
                self._earned += self._episode.step(_as_text(name, arguments))[1]
            except Exception as error:  # a user's reward failed, and TRL would tell only the model
                self._failure = error
                raise
            here = self._episode.situation
            lines.append(describe_result(here.domain, here.history[-1], here.state))
        if outcome := self._episode.outcome:
            lines.append(f"The task has ended ({outcome.replace('_', ' ')}). Make no more calls.")
        return "\n".join(lines)


def _as_text(name: str, arguments: Mapping[str, Any]) -> str:
    try:
        return json.dumps({"name": name, "arguments": arguments}).translate(_UNMARKED)
    except (TypeError, ValueError, RecursionError):
        return ""


def _method(tool: Mapping[str, Any]) -> Callable[..., str]:
    """It takes any arguments. Its signature and docstring are there for transformers to rebuild the schema from."""

    def method(self: _Rollout, /, **arguments: Any) -> str:
        return self._propose(tool["name"], arguments)

    hints, lines = {}, [_one_line(tool.get("description") or tool["name"]), "", "Args:"]
    for name, schema in tool["parameters"].get("properties", {}).items():
        if not name.isidentifier() or name == "return":
            raise InputError(f"TRL cannot show the argument {brief(name)} of {brief(tool['name'])}; rename it")
        hints[name], description = _parameter(dict(schema) if isinstance(schema, Mapping) else {})
        lines.append(f"    {name}: {_one_line(description or name)}")
    required, kind = tool["parameters"].get("required", ()), Parameter.POSITIONAL_ONLY  # which may be named `from`
    parameters = [Parameter(name, kind, annotation=hints[name]) for name in hints if name in required]
    parameters += [
        Parameter(name, kind, annotation=hints[name], default=None) for name in hints if name not in required
    ]
    method.__name__, method.__doc__, method.__annotations__ = tool["name"], "\n".join(lines), hints
    vars(method)["__signature__"] = Signature([Parameter("_rollout", kind), *parameters])
    return method


def _parameter(schema: dict[str, Any]) -> tuple[Any, str]:
    """A type hint, and a description that also holds what no hint can say, such as a minimum."""
    description, kinds = schema.pop("description", ""), schema.pop("type", [])
    types = [_TYPES.get(kind, Any) for kind in ([kinds] if isinstance(kinds, str) else kinds)]
    hint: Any = reduce(or_, types or [Any])
    if schema.get("enum") and all(type(value) in _TYPES.values() for value in schema["enum"]):
        hint = Literal[tuple(schema.pop("enum"))]
    return hint, f"{description} {json.dumps(schema)}" if schema else description


def _one_line(text: str) -> str:
    """With nothing that would pass for a section of the docstring."""
    return re.sub(r"(Args|Returns|Raises|\((?i:choices)):", r"\1 :", " ".join(text.split()))
