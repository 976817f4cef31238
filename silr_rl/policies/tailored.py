"""Whether a model with one suite's vocabulary can read the states of another."""

import json
import random
from collections.abc import Mapping, Sequence
from typing import Any

from silr_rl.domains.registry import BUILT_IN
from silr_rl.domains.situations import Situation, by_domain, features_of
from silr_rl.env.numbers import Layout, layout_at, require_fit
from silr_rl.env.rules import Env, Rules
from silr_rl.models.tailoring import features_read
from silr_rl.policies.baselines import random_call
from silr_rl.store.records import stored_record
from silr_rl.verifier import get_gate

_LAYOUT_KEY = "silr_layout"


def record_layout(model: Any, layout: Layout) -> None:
    """In the model's configuration, which goes wherever its weights do. As text, it takes one line there."""
    model.config.update({_LAYOUT_KEY: json.dumps(layout.record())})


def require_readable(
    model: Any, tokenizer: Any, starts: Sequence[Situation], *, policy: str = "`prompt: readings`"
) -> None:
    if recorded := getattr(model.config, _LAYOUT_KEY, None):
        with stored_record(f"a model's {_LAYOUT_KEY}"):
            layout = Layout.from_record(json.loads(recorded))
        return require_fit(layout, starts, policy)
    # Without that record, its tokens still name features that it needs. A user's domain may leave those out at 0.
    for domain, batch in by_domain([here.domain for here in starts], starts).items():
        offered, sparse = layout_at(batch), domain.name.partition(":")[0] not in BUILT_IN
        require_fit(Layout([*features_read(tokenizer), *offered.features], offered.calls, sparse), batch, policy)


def survey(starts: Sequence[Situation], count: int) -> Sequence[Mapping[str, float]]:
    """The features at some of the starts and one random call on, since set-points may be alike at every start."""
    rng, env = random.Random(0), Env(Rules(get_gate("none")))
    starts = rng.choices(starts, k=count)
    moved = [made.next for made in env.step(starts, [random_call(start, rng) for start in starts])]
    return features_of([here for here in (*starts, *moved) if here.violations.complete])
