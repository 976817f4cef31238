"""Whether a model with one suite's vocabulary can read the states of another."""

import json
import random
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from silr_rl.domains.situations import Situation, features_of
from silr_rl.env.numbers import Layout, feature_table, layout_at, require_fit
from silr_rl.env.rules import Env, Rules
from silr_rl.models.vocabulary import features_read
from silr_rl.policies.baselines import random_call
from silr_rl.store.records import stored_record
from silr_rl.verifier import get_gate

_LAYOUT_KEY = "silr_layout"


def record_layout(model: Any, layout: Layout) -> None:
    """In the model's configuration, which goes wherever its weights do. As text, it takes one line there."""
    model.config.update({_LAYOUT_KEY: json.dumps(layout.record())})


def require_readable(
    model: Any, tokenizer: Any, starts: Sequence[Situation], skip: Sequence[str], policy: str = "`prompt: readings`"
) -> None:
    """`skip` has the patterns of the features that the model was not meant to read."""
    if recorded := getattr(model.config, _LAYOUT_KEY, None):
        with stored_record(f"a model's {_LAYOUT_KEY}"):
            layout = Layout.from_record(json.loads(recorded))
    else:
        layout = _implied_layout(features_read(tokenizer), starts, skip)
    require_fit(layout, starts, policy)


def skipped_by(settings: Mapping[str, Any]) -> Sequence[str]:
    """A run's configuration leaves the usual patterns out. A folder that is shared alone does not say."""
    usual = ["severity.*", "violated.*"] if "suite" in settings else ["*"]
    return list(settings.get("readings", {}).get("skip", usual))


def survey(starts: Sequence[Situation], count: int) -> Sequence[Mapping[str, float]]:
    """The features at some of the starts and one random call on, since set-points may be alike at every start."""
    rng, env = random.Random(0), Env(Rules(get_gate("none")))
    starts = rng.choices(starts, k=count)
    moved = [made.next for made in env.step(starts, [random_call(start, rng) for start in starts])]
    return features_of([here for here in (*starts, *moved) if here.violations.complete])


def _implied_layout(read: set[str], starts: Sequence[Situation], skip: Sequence[str]) -> Layout:
    """For a model that is stored without a layout, whose tokens name only the features that it reads.

    Any other was skipped or constant in training, or else is new. It counts as new if it varies here, and belongs to
    an element of which the model reads nothing, as `line_9` in `loading.line_9`.
    """
    offered, elements = layout_at(starts), {name.rpartition(".")[2] for name in read}
    varies = np.ptp(feature_table(offered.features, survey(starts, 32)), axis=0) > 0.01
    unread = {
        name
        for name, varying in zip(offered.features, varies, strict=True)
        if not varying or name.rpartition(".")[2] in elements or any(fnmatchcase(name, pattern) for pattern in skip)
    }
    return Layout(sorted(read | unread), offered.calls)
