"""The arms of a comparison that trains: each reward under each combination of the settings that are varied."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from silr_rl.errors import InputError, brief, located
from silr_rl.rewards.arms import RewardFunction
from silr_rl.rewards.lookup import split_names
from silr_rl.store.reading import parse_yaml
from silr_rl.train.config import TrainConfig

MAX_VARIANTS = 1_000

# The values of each dotted key.
Sweep = Mapping[str, Sequence[Any]]


def parse_sweep(texts: Iterable[str]) -> dict[str, list[Any]]:
    """From `key=a,b,c` texts, whose values are read as YAML."""
    sweep: dict[str, list[Any]] = {}
    for text in texts:
        key, equals, values = (part.strip() for part in text.partition("="))
        with located(f"--vary {brief(text)}"):
            if not equals or not key:
                raise InputError("to train, give the values too, as in horizon=4,8; or name finished runs' folders")
            sweep.setdefault(key.lower(), []).extend(parse_yaml(f"[{values}]"))
    return sweep


def variants(config: TrainConfig, sweep: Sweep) -> dict[str, TrainConfig]:
    """By a name such as `-horizon=4`, which is empty if nothing is varied."""
    for key, values in sweep.items():
        if key in ("seed", "task", "policy", "reward") or key.partition(".")[0] == "eval":
            advice = {"seed": "use --seeds", "reward": "use --rewards"}.get(key, "arms must be alike in it")
            raise InputError(f"--vary: {key} cannot be swept; {advice}")
        if isinstance(values, str) or len(values) < 2:
            raise InputError(f"--vary: {key} needs a list of at least two values")
    if prod(map(len, sweep.values())) > MAX_VARIANTS:
        raise InputError(f"--vary: more than the limit of {MAX_VARIANTS:,} combinations")
    found: dict[str, TrainConfig] = {}
    for values in product(*sweep.values()):
        changes = dict(zip(sweep, values, strict=True))
        name = "".join(f"-{key}={json.dumps(value, default=str)}".replace('"', "") for key, value in changes.items())
        with located(f"--vary {name[1:]}"):
            variant = config.changed(changes)
            if variant in found.values():
                raise InputError("another of the values gives the same configuration")
        found[name] = variant
    idle = {name: variant.without_effect() for name, variant in found.items() if sweep and not config.continues}
    for name, reasons in idle.items():
        for key, reason in reasons.items():
            if key in sweep or all(key in others for others in idle.values()):
                raise InputError(f"--vary {name[1:]}: {key} has no effect {reason}")
    return found


def with_rewards(config: TrainConfig, rewards: Iterable[str | RewardFunction]) -> dict[str, TrainConfig]:
    given = split_names([rewards] if isinstance(rewards, str) or callable(rewards) else rewards)
    names = [*map(config.task.reward_name, given)]
    if twins := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two rewards have the same name, {brief(twins[0])}; rename one, or set its __name__")
    return {name: config.changed({"reward": reward}) for name, reward in zip(names, given, strict=True)}
