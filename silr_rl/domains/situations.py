"""Where an episode stands."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypeVar

from silr_rl.domains.orders.domain import Ordered
from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import get_domain, registered_as, with_orders
from silr_rl.verifier import Call, VerifiedStep, ViolationState

Item = TypeVar("Item")
Result = TypeVar("Result")


class Turn(NamedTuple):
    """An earlier proposal and the state that it was made at. `call` is None unless the domain accepted it."""

    state: Hashable
    call: Call | None
    reason: str
    applied: bool


@dataclass(frozen=True, slots=True)
class Situation:
    """A point in an episode: all that a policy or the verifier needs to know.

    Attributes:
        scenario: the id of the scenario that the episode began from.
        domain: the system that it plays on. A batch of situations may mix domains.
        state: the domain's live state.
        start: Φ at the start of the episode.
        violations: Φ of the live state.
        steps: steps used so far.
        proposals: calls proposed so far, refused ones included.
        refusals: the refused proposals of the current step.
        history: every proposal so far.
        draws: which sample is being asked for, where a policy asks another for several.
        broke_order: whether an applied call has broken an order, which no later call makes good.
    """

    scenario: str
    domain: Domain[Any]
    state: Any
    start: ViolationState
    violations: ViolationState
    steps: int = 0
    proposals: int = 0
    refusals: tuple[VerifiedStep, ...] = ()
    history: tuple[Turn, ...] = ()
    draws: tuple[int, ...] = ()
    broke_order: bool = False

    @property
    def seed(self) -> tuple[str | int, ...]:
        """Seeds a random answer, so that it does not depend on which episodes share a batch."""
        return (self.scenario, self.proposals, *self.draws)

    def __deepcopy__(self, _: object) -> "Situation":
        """It is immutable, and a user who copies an observation does not want the simulator copied."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Between processes a domain travels by its name, since each has loaded the simulator itself."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return _received, (registered_as(values.pop("domain")), isinstance(self.domain, Ordered), values)


def _received(registration: tuple[str, str | None], is_ordered: bool, values: dict[str, Any]) -> Situation:
    domain = get_domain(*registration)
    return Situation(domain=with_orders(domain) if is_ordered else domain, **values)


def by_domain(domains: Iterable[Domain[Any]], items: Iterable[Item]) -> dict[Domain[Any], list[Item]]:
    """`domains` has that of each item."""
    batches: dict[Domain[Any], list[Item]] = {}
    for domain, item in zip(domains, items, strict=True):
        batches.setdefault(domain, []).append(item)
    return batches


def per_domain(
    domains: Sequence[Domain[Any]], items: Sequence[Item], work: Callable[[Domain[Any], list[Item]], Iterable[Result]]
) -> list[Result]:
    """Give each domain its own items as one batch. The results come back in the items' order."""
    results = {domain: iter(work(domain, batch)) for domain, batch in by_domain(domains, items).items()}
    return [next(results[domain]) for domain in domains]


def distinct_objects(items: Sequence[Item]) -> tuple[list[Item], list[int]]:
    """Each object once, and each item's place among those. A group repeats objects, which need their work only once."""
    distinct = {id(item): item for item in items}
    places = {key: place for place, key in enumerate(distinct)}
    return [*distinct.values()], [places[id(item)] for item in items]


def read_states(domains: Sequence[Domain[Any]], states: Sequence[Hashable]) -> list[ViolationState]:
    return per_domain(domains, states, lambda domain, batch: domain.read(batch))


def features_of(situations: Sequence[Situation]) -> list[Mapping[str, float]]:
    return per_domain(
        [here.domain for here in situations],
        situations,
        lambda domain, batch: domain.features([here.state for here in batch], [here.violations for here in batch]),
    )
