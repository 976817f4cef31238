"""The base model of `prompt: readings`: the named model's layers under the suite's own vocabulary."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from silr_rl.domains.suites import Suite
from silr_rl.env.numbers import layout_of
from silr_rl.env.parsing import format_call
from silr_rl.env.readings import LEVELS, reading_line
from silr_rl.errors import InputError
from silr_rl.models.packing import common_length
from silr_rl.models.tailoring import Vocabulary, features_read, is_tailored, make_tokenizer, tailor
from silr_rl.policies.tailored import record_layout, require_readable, survey
from silr_rl.train.learners.model_settings import Readings

MAX_READINGS = 1_000
_STATES_SURVEYED = 1_000
_LEAST_DEVIATION = 0.2  # or the rounding of a feature that hardly moves would be blown up


def tailor_to(suite: Suite, model: Any, readings: Readings) -> Any:
    """Changes the model in place, and returns its tokenizer."""
    vocabulary = vocabulary_of(suite, readings.skip)
    tailor(model, vocabulary, readings.layers)
    record_layout(model, layout_of(suite))
    return make_tokenizer(vocabulary)


def check_inherited(model: Any, tokenizer: Any, readings: Readings, suite: Suite) -> None:
    """A warm start brings its own layers and vocabulary, which must be those asked for and fit the suite."""
    if not is_tailored(tokenizer):
        raise InputError("it was not trained with `prompt: readings`")
    skipped = (fnmatchcase(name, pattern) for name in features_read(tokenizer) for pattern in readings.skip)
    if readings.layers not in (None, model.config.num_hidden_layers) or any(skipped):
        raise InputError("it was made with another `readings` section")
    require_readable(model, tokenizer, suite.starts())


def vocabulary_of(suite: Suite, skip: Sequence[str]) -> Vocabulary:
    """Features that never vary get no tokens. Nor do those that match a pattern in `skip`."""
    rows = survey(suite.starts(), _STATES_SURVEYED)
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


def _pieces_of_calls(suite: Suite) -> tuple[list[str], list[str]]:
    """The openings and the endings."""
    openings, texts = dict[str, None](), list[str]()
    for calls in layout_of(suite).calls.values():
        texts += (spelled := [format_call(call, suite.domains[0].shorthands) for call in calls])
        # Short of the number, even where all of an actuator's numbers begin alike, and never the whole call.
        common = min(spelled)[:-1][: common_length(min(spelled), max(spelled))]
        openings[common.rstrip("-.0123456789")] = None
    endings = {text.removeprefix(max(filter(text.startswith, openings), key=len)) for text in texts}
    by_number = sorted(endings, key=lambda ending: ([*map(float, re.findall(r"-?\d+\.?\d*", ending))], ending))
    return [*filter(None, openings)], by_number
