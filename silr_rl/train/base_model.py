"""The model that a run adapts: the one named, or with `prompt: readings` its layers under the suite's vocabulary."""

import random
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from silr_rl.domains.suites import Suite
from silr_rl.env.numbers import layout_of
from silr_rl.env.parsing import format_call
from silr_rl.env.readings import LEVELS, reading_line
from silr_rl.env.rules import Env, Rules
from silr_rl.errors import InputError
from silr_rl.models.loading import load_model, loading_options
from silr_rl.models.packing import common_length
from silr_rl.models.tailoring import tailor
from silr_rl.models.vocabulary import Vocabulary, make_tokenizer
from silr_rl.policies.baselines import random_call
from silr_rl.store.runs import TAILORED, RunFolder
from silr_rl.train.config import Readings, TrainConfig
from silr_rl.train.tasks import task_of
from silr_rl.verifier import get_gate

MAX_READINGS = 1_000
_STATES_SURVEYED = 1_000
_LEAST_DEVIATION = 0.2  # or the rounding of a feature that hardly moves would be blown up


def load_base(config: TrainConfig, args: Any, run: RunFolder | None = None, *, weights: bool = True) -> tuple[Any, Any]:
    """The model and its tokenizer. A tailored model that is stored with the run or its warm start is used again."""
    folder, tailored = Path(config.model).expanduser(), config.prompt == "readings"
    if (folder / "adapter_config.json").is_file() or RunFolder(folder).is_run():
        raise InputError(f"model: {config.model} holds an adapter or a run; name a full model")
    # An absolute path, so that the adapter finds its base from any working directory.
    source, options = str(folder.resolve()) if folder.is_dir() else config.model, loading_options(config.grpo)
    if not tailored:
        return load_model(source, args.device, config.dtype, weights=weights, **options)
    start = config.warm_start.adapter
    places = [run and run.base, start and Path(start).expanduser().resolve().with_name(TAILORED)]
    if stored := next((place for place in places if place and place.is_dir()), None):
        model, tokenizer = load_model(str(stored), args.device, config.dtype, weights=weights, **options)
    else:
        model, _ = load_model(source, args.device, config.dtype, weights=weights, chat=False, **options)
        task: Any = task_of(dict(config))
        vocabulary = vocabulary_of(task.training_suite(config), config.readings.skip)
        tailor(model, vocabulary, config.readings.layers)
        tokenizer = make_tokenizer(vocabulary)
    if run:
        model.name_or_path = str(run.base.resolve())
    return model, tokenizer


def vocabulary_of(suite: Suite, skip: Sequence[str]) -> Vocabulary:
    """Features that never vary get no tokens. Nor do those that match a pattern in `skip`."""
    rows = _survey(suite)
    names = list(dict.fromkeys(name for row in rows for name in row))
    for pattern in (pattern for pattern in skip if pattern not in Readings().skip):
        if not any(fnmatchcase(name, pattern) for name in names):
            raise InputError(f"readings.skip: {pattern!r} matches no feature; they are {', '.join(names[:40])}")
    readings = {}
    for name in (name for name in names if not any(fnmatchcase(name, pattern) for pattern in skip)):
        values = np.nan_to_num([row.get(name, 0.0) for row in rows]).clip(LEVELS[0], LEVELS[-1])
        if values.std() > 1e-4:
            mean, deviation = float(values.mean()), max(float(values.std()), _LEAST_DEVIATION)
            readings[name] = {reading_line(name, level): (level - mean) / deviation for level in LEVELS}
    if not 0 < len(readings) <= MAX_READINGS:
        raise InputError(
            f"`prompt: readings` needs 1 to {MAX_READINGS:,} features that vary, and readings.skip"
            f" leaves {len(readings):,} of those of {suite.name}"
        )
    return Vocabulary(readings, *_pieces_of_calls(suite))


def _survey(suite: Suite) -> Sequence[Any]:
    """The features at the starts and one random call on, since set-points may be alike at every start."""
    rng, env = random.Random(0), Env(suite.domain, Rules(get_gate("none")))
    starts = rng.choices(suite.starts(), k=_STATES_SURVEYED)
    moved = [made.next for made in env.step(starts, [random_call(env, start.state, rng) for start in starts])]
    seen = [here for here in (*starts, *moved) if here.violations.complete]
    return suite.domain.features([here.state for here in seen], [here.violations for here in seen])


def _pieces_of_calls(suite: Suite) -> tuple[list[str], list[str]]:
    """The openings and the endings."""
    openings, texts = dict[str, None](), list[str]()
    for calls in layout_of(suite).calls.values():
        texts += (own := [format_call(call, suite.domain.shorthands) for call in calls])
        # Short of the number, even where all of an actuator's numbers begin alike, and never the whole call.
        common = min(own)[:-1][: common_length(min(own), max(own))]
        openings[common.rstrip("-.0123456789")] = None
    endings = {text.removeprefix(max(filter(text.startswith, openings), key=len)) for text in texts}
    by_number = sorted(endings, key=lambda ending: ([*map(float, re.findall(r"-?\d+\.?\d*", ending))], ending))
    return [*filter(None, openings)], by_number
