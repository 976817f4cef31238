"""Mining suites: sample scenarios from a seed, classify them by search, keep the wanted class."""

import random
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, count, islice, zip_longest
from pathlib import Path
from typing import Any

from silr_rl.domains.orders.domain import Ordered, UnderOrders, plain
from silr_rl.domains.registry import domain_digests, for_fields, get_domain, installed_domains, name_seen_from
from silr_rl.domains.situations import by_domain
from silr_rl.domains.suites import Suite
from silr_rl.errors import InputError, located, one_of, require_positive, unknown
from silr_rl.runtime.progress import Progress, log
from silr_rl.search.grading import Sample, grading
from silr_rl.search.pairs import draw_pair
from silr_rl.search.planner import ScenarioClass
from silr_rl.store.records import FORMAT

# Mining gives up when this many samples in a row yield nothing.
MAX_MISSES = 5_000
# It says why it finds little if it keeps less than this share, after this many samples and at the end.
LOW_YIELD, FIRST_SAMPLES = 0.1, 200
_CAUSES = {
    "trivial": "violate no limit; draw higher loads or generation, or tighten the limits",
    "single-action": "are mended by one call; --keep single-action keeps those, and smaller devices need more calls",
    "multi-action": "need several calls; --keep multi-action keeps those",
    "unrecovered": "cannot be mended by search; add or enlarge devices near the violations, or draw milder states",
    "unsolved": "have no solution in the simulator; check the model's units, or draw lower loads",
    "too-few-families": "violate too few families; lower --families, or tighten the other family's limits",
    "unpaired": "cannot be recovered once a device of their best plan is ruled out; add devices",
    "repeated": "repeat a scenario that is already kept; draw from wider ranges, or ask for fewer",
}


@dataclass(frozen=True)
class Recipe:
    """How a suite is drawn from a domain.

    Attributes:
        families: how many a kept scenario violates at least.
        identity: what must differ between any two kept states.
    """

    domain: str
    sample: Callable[[Any, random.Random, str], dict[str, Any]] = lambda domain, rng, split: domain.sample(rng, split)
    families: int = 1
    identity: Callable[[Any], Hashable] = lambda state: state


def _derated(families: int = 1, **limits: tuple[float, float]) -> Recipe:
    def sample(domain: Any, rng: random.Random, _: str) -> dict[str, Any]:
        from silr_rl.domains.anm.state import sample_scenario  # gym-anm takes a second to import

        return sample_scenario(domain.grid, rng, **limits)

    # A new charge or rating alone is not a new scenario.
    return Recipe("anm", sample, families, lambda state: (state.load_mw, state.potential_mw))


RECIPES = {
    "anm": _derated(device_lines=(0.4, 1.0)),
    "anm-hard": _derated(device_lines=(0.2, 0.6), other_lines=(0.2, 0.6)),
    "anm-dual": _derated(2, device_lines=(0.5, 1.0), other_lines=(0.5, 1.0), voltage_band=(0.98, 1.02)),
    "anm-nominal": _derated(),
    "city": Recipe("citylearn", families=2),
    "ieee33": Recipe("grid:ieee33"),
}


@dataclass(frozen=True)
class Mined:
    """The kept scenarios, and how many samples fell in each class or were passed over before search."""

    scenarios: list[dict[str, Any]] = field(default_factory=list)
    sampled: Counter[str] = field(default_factory=Counter)


def mine(
    spec: str,
    sizes: Mapping[str, int],
    seed: int = 0,
    keep: str = ScenarioClass.MULTI_ACTION,
    families: int | None = None,
    folder: Path = Path(),
    journal: Path | None = None,
    wordings: Mapping[str, str] | None = None,
) -> Mined:
    """Fill each split from its own random stream, so that a smaller split is a prefix of a larger one.

    `spec` is a recipe, with a user's grid or dataset after a colon, or a domain. The file will lie in `folder`.
    With a `journal`, an interrupted call goes on where it stopped, also towards other sizes. With `wordings`, which
    has the split of wordings for each split, every scenario becomes a pair with an order and a note.
    """
    keep = one_of("class", keep, [kind.value for kind in ScenarioClass])
    require_positive(families=families)
    if not any(sizes.values()):
        raise InputError("every split is empty; ask for at least one scenario")
    name, recipe, domain = _find_recipe(spec)
    mined, domain_name, domain = Mined(), name_seen_from(folder, domain), for_fields(domain, {})
    taken: set[Hashable] = set()
    progress = Progress(f"mining {name}", sum(sizes.values()))

    def drawn(split: str) -> Iterator[Sample]:
        rng = random.Random(f"{name}/{split}/{seed}")
        for number in count():
            fields = recipe.sample(domain, rng, split)
            with located("a sampled scenario"):
                state = domain.load(fields)
            yield Sample(split, number, fields, state)

    def next_scenarios(samples: Iterator[tuple[Sample, str]], head: Mapping[str, Any]) -> list[dict[str, Any]]:
        for (*_, fields, state), found in islice(samples, MAX_MISSES):
            outcome = "repeated" if recipe.identity(plain(state)) in taken else found
            records = [{**head, "class": keep, **fields}]
            if wordings and outcome == keep and not (records := _pair(records[0], domain, state, wordings, seed)):
                outcome = "unpaired"
            mined.sampled[outcome] += 1
            if mined.sampled.total() == FIRST_SAMPLES:
                _explain_low_yield(mined.sampled, keep, domain)
            progress.update(len(taken), _tally(mined.sampled))
            if outcome == keep:
                taken.add(recipe.identity(plain(state)))
                return records
        raise InputError(
            f"the recipe {name!r} gave no {keep} scenario in {MAX_MISSES:,} samples; keep another class, or run"
            f" `silr check-domain`. So far: {_tally(mined.sampled)}. {_cause(mined.sampled, keep, domain)}"
        )

    settings = {"recipe": name, "domain": domain_name, "seed": seed, "keep": keep, "families": families}
    settings |= domain_digests("files", domain)
    with grading(domain, families or recipe.families, sum(sizes.values()), journal, settings) as graded:
        for split, size in sizes.items():
            samples, head = graded(drawn(split)), {"format": FORMAT, "id": "", "domain": domain_name, "split": split}
            for number in range(size):
                mined.scenarios.extend(next_scenarios(samples, head | {"id": f"{name}-{seed}-{split}-{number}"}))
    if mined.sampled["unsolved"] > mined.sampled.total() / 2:
        log.warning("The simulator found no solution for most samples. Check the model's units.")
    else:
        _explain_low_yield(mined.sampled, keep, domain)
    return mined


def mine_pairs(suite: Suite, sizes: Mapping[str, int], wordings: Mapping[str, str], seed: int, folder: Path) -> Mined:
    """From the scenarios of a suite, of each network in turn. A split that has too few gives fewer pairs."""
    mined, progress = Mined(), Progress("pairs", sum(sizes.values()))
    for split, size in sizes.items():
        scenarios = [scenario for scenario in suite.everything if (scenario.split or "test") == split]
        networks = by_domain([scenario.domain for scenario in scenarios], scenarios).values()
        wanted = mined.sampled["paired"] + size
        for scenario in filter(None, chain(*zip_longest(*networks))):
            if mined.sampled["paired"] == wanted:
                break
            domain, state = scenario.domain, scenario.state
            head = {"format": FORMAT, "id": scenario.id, "domain": name_seen_from(folder, domain), "split": split}
            mined.scenarios.extend(pair := _pair(head | domain.dump(state), domain, state, wordings, seed))
            mined.sampled["paired" if pair else "unpaired"] += 1
            progress.update(mined.sampled["paired"])
    if not mined.scenarios:
        raise InputError(f"{suite.source} gave no pair in the splits that were asked for: all {_CAUSES['unpaired']}")
    return mined


def _pair(
    record: Mapping[str, Any], domain: Any, state: Hashable, wordings: Mapping[str, str], seed: int
) -> list[dict[str, Any]]:
    """The two scenarios, or none."""
    if isinstance(state, UnderOrders):
        raise InputError(f"{record['id']} has orders already, and a pair needs a state without any")
    pair = draw_pair(
        domain, state, wordings[record["split"]], random.Random(f"{record['id']}/{wordings[record['split']]}/{seed}")
    )
    twins = zip(("order", "note"), pair or (), strict=False)
    return [{**record, "id": f"{record['id']}-{kind}", "class": kind, "orders": orders} for kind, orders in twins]


def _explain_low_yield(sampled: Counter[str], keep: str, domain: Any) -> None:
    if sampled[keep] < LOW_YIELD * sampled.total():
        cause = _cause(sampled, keep, domain)
        log.warning("Only %d of %d samples are %s. %s", sampled[keep], sampled.total(), keep, cause)


def _cause(sampled: Counter[str], keep: str, domain: Any) -> str:
    outcome, number = next(pair for pair in sampled.most_common() if pair[0] != keep)
    cause = _CAUSES.get(outcome, outcome)
    inner: Any = domain.inner if isinstance(domain, Ordered) else domain
    if outcome == "trivial" and domain.name.startswith("grid:") and (advice := inner.wider_ranges()):
        cause = f"violate no limit; widen a range in the grid's description: {advice}"
    return f"{number / sampled.total():.0%} {cause}."


def _find_recipe(spec: str) -> tuple[str, Recipe, Any]:
    """The name holds no path, so that a seed gives the same scenarios on any machine."""
    head, colon, source = spec.strip().partition(":")
    if head.lower() == "grid":
        return Path(source.strip()).stem.lower(), Recipe(spec), get_domain(spec)
    if (name := {"citylearn": "city"}.get(head.lower(), head.lower())) in RECIPES:
        return name, RECIPES[name], get_domain(RECIPES[name].domain + colon + source)
    if not colon and not Path(spec).suffix and name not in installed_domains():
        raise InputError(f"{unknown('recipe', name, (*RECIPES, *installed_domains()))} (or give file.py:Class)")
    return spec.strip().rpartition(":")[2].lower(), Recipe(spec), get_domain(spec)


def _tally(sampled: Counter[str]) -> str:
    return ", ".join(f"{number:,} {outcome}" for outcome, number in sampled.most_common())
