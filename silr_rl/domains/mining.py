"""Mining suites: sample scenarios from a seed, classify them by search, keep the wanted class."""

import random
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from silr_rl.domains.anm.domain import AnmDomain
from silr_rl.domains.anm.sampling import operating_point, sample_scenario
from silr_rl.domains.search import ScenarioClass, classify
from silr_rl.domains.shadow import Situation
from silr_rl.errors import InputError, one_of
from silr_rl.progress import Progress
from silr_rl.records import FORMAT
from silr_rl.verifier import by_family

# Mining gives up when this many samples in a row yield nothing.
MAX_MISSES = 5_000


@dataclass(frozen=True)
class Recipe:
    """Arguments of `sample_scenario`, and how many families a kept scenario violates at least."""

    sampling: Mapping[str, tuple[float, float]]
    families: int = 1


RECIPES = {
    "anm": Recipe({"device_lines": (0.4, 1.0)}),
    "anm-hard": Recipe({"device_lines": (0.2, 0.6), "other_lines": (0.2, 0.6)}),
    "anm-dual": Recipe({"device_lines": (0.5, 1.0), "other_lines": (0.5, 1.0), "voltage_band": (0.98, 1.02)}, 2),
}


@dataclass(frozen=True)
class Mined:
    """The kept scenarios, and how many samples fell in each class or were passed over before search."""

    scenarios: list[dict[str, Any]] = field(default_factory=list)
    sampled: Counter[str] = field(default_factory=Counter)


def mine(name: str, sizes: Mapping[str, int], seed: int = 0, keep: str = ScenarioClass.MULTI_ACTION) -> Mined:
    """Fill each split from its own random stream, so that a smaller split is a prefix of a larger one."""
    name = one_of("recipe", name, RECIPES)
    keep = one_of("class", keep, [kind.value for kind in ScenarioClass])
    if not any(sizes.values()):
        raise InputError("every split is empty; ask for at least one scenario")
    recipe, domain, mined = RECIPES[name], AnmDomain(), Mined()
    taken: set[tuple[float, ...]] = set()
    progress = Progress(f"mining {name}", sum(sizes.values()))

    def grade(fields: dict[str, Any]) -> str:
        if operating_point(fields) in taken:
            return "repeated"
        state = domain.load(fields)
        [violations] = domain.read([state])
        if not violations.complete:
            return "unsolved"
        if 0 < len(by_family(violations.severity)) < recipe.families:
            return "too-few-families"
        return classify(domain, Situation("", state, violations, violations)).value

    def next_scenario(rng: random.Random) -> dict[str, Any]:
        for _ in range(MAX_MISSES):
            fields = sample_scenario(domain.grid, rng, **recipe.sampling)
            outcome = grade(fields)
            mined.sampled[outcome] += 1
            progress.update(len(mined.scenarios))
            if outcome == keep:
                taken.add(operating_point(fields))
                return fields
        raise InputError(f"the recipe {name!r} gave no {keep} scenario in {MAX_MISSES:,} samples; keep another class")

    for split, size in sizes.items():
        rng = random.Random(f"{name}/{split}/{seed}")
        for number in range(size):
            head = {"format": FORMAT, "id": f"{name}-{seed}-{split}-{number}", "domain": domain.name, "split": split}
            mined.scenarios.append({**head, "class": keep, **next_scenario(rng)})
    return mined
