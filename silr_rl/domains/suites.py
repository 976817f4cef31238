"""Suites of scenarios: the built-in ones and users' files."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from silr_rl.domains.orders.domain import Ordered, has_note, require_time
from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import backend_for, for_fields, forget_edited_domains, get_domain, network_names
from silr_rl.domains.scenario_files import NOTES, read_records
from silr_rl.domains.situations import Situation, by_domain, read_states
from silr_rl.errors import InputError, brief, listing, located, unknown
from silr_rl.runtime.progress import log
from silr_rl.runtime.trust import opening
from silr_rl.store.migration import as_digested
from silr_rl.store.reading import fold_keys
from silr_rl.store.records import upgraded

BUILT_IN = ("paper24", "anm", "anm-hard", "anm-dual", "city", "ieee33", "feeders", "feeders-controls", "feeders-orders")
SPLITS = ("train", "dev", "test")
OWN_KEYS = ("format", "id", "domain", "split", "scenarios", *NOTES)
DATA = Path(__file__).parent / "data"


@dataclass(frozen=True)
class Scenario:
    """A start state. `place` says where it was read from, for error messages."""

    id: str
    domain: Domain[Any]
    state: Hashable
    split: str | None
    place: str


@dataclass(frozen=True)
class Suite:
    """Scenarios of one network or of many, with one split, some `chosen` by id, or all of them, in view.

    A suite of several sources has each as one of its `parts`, at a split of its own.
    """

    source: str
    split: str | None
    everything: tuple[Scenario, ...]
    chosen: tuple[Scenario, ...] = ()
    parts: tuple["Suite", ...] = ()
    _told: set[str] = field(default_factory=set, compare=False, repr=False)

    @property
    def name(self) -> str:
        if self.parts and not self.chosen:
            return listing([part.name for part in self.parts])
        return f"{self.source}:{self.split}" if self.split else self.source

    @property
    def scenarios(self) -> list[Scenario]:
        if self.chosen or self.parts:
            return [*self.chosen] or [scenario for part in self.parts for scenario in part.scenarios]
        return [scenario for scenario in self.everything if self.split in (None, scenario.split)]

    @property
    def domains(self) -> list[Domain[Any]]:
        """Of the scenarios in view."""
        return [*dict.fromkeys(scenario.domain for scenario in self.scenarios)]

    @cached_property
    def networks(self) -> dict[Domain[Any], str]:
        """The short name of every domain in any split, so that a network has one name in all results."""
        domains = dict.fromkeys(scenario.domain for scenario in self.everything)
        names = network_names(domain.name for domain in domains)
        return {domain: names[domain.name] for domain in domains}

    def sole_domain(self, user: str) -> Domain[Any]:
        """For a `user` that cannot work on several networks, which the refusal names."""
        if len(names := self.networks) > 1:
            raise InputError(f"{user} takes one network, and {self.source} has {listing(names.values(), 5)}")
        return self.everything[0].domain

    def first(self, limit: int | None) -> list[Scenario]:
        """So many of the scenarios in view. They are taken from each network in turn, so that all get their share."""
        scenarios = self.scenarios
        places = by_domain([scenario.domain for scenario in scenarios], range(len(scenarios)))
        in_turn = (place for place in chain(*zip_longest(*places.values())) if place is not None)
        return [scenarios[place] for place in sorted(islice(in_turn, limit))]

    def view(self, split: str) -> "Suite":
        """Each source at another split if it has that one, and otherwise at its own."""
        if self.parts:
            return _joined([part.view(split) for part in self.parts])
        return replace(self, split=split if any(s.split == split for s in self.everything) else self.split, chosen=())

    def only(self, ids: Iterable[str]) -> "Suite":
        """These scenarios, of any split."""
        chosen = tuple(self.find(name) for name in dict.fromkeys(str(name).strip() for name in ids))
        return replace(self, split=_common_split(chosen), chosen=chosen)

    def find(self, name: str) -> Scenario:
        """By id, in any split."""
        for scenario in self.everything:
            if scenario.id == name:
                return scenario
        raise unknown("scenario", name, (scenario.id for scenario in self.everything))

    def start(self, scenario: str | None = None) -> Situation:
        """Where one episode begins. None is the first scenario that has something to recover from."""
        [start, *_] = self.starts() if scenario is None else begin([self.find(scenario)])
        if start.violations.recovered:
            raise InputError(f"{brief(scenario)} starts with no violation, so there is nothing to recover")
        return start

    def starts(self, limit: int | None = None) -> list[Situation]:
        """Where episodes begin. A scenario without a violation has nothing to recover from and is left out."""
        scenarios = self.first(limit)
        begun = self._begun if limit is None else begin(scenarios)
        starts = [start for start in begun if not start.violations.recovered]
        if not starts:
            among = f" among the first {limit}" if len(scenarios) < len(self.scenarios) else ""
            raise InputError(f"{self.name}: no scenario{among} starts with a violation, so there is nothing to recover")
        if trivial := [brief(start.scenario) for start in begun if start.violations.recovered]:
            message = "%s: left out %d scenarios that start with no violation: %s"
            if (told := message % (self.name, len(trivial), listing(trivial))) not in self._told:
                self._told.add(told)
                log.warning("%s", told)
        return starts

    @cached_property
    def _begun(self) -> list[Situation]:
        return begin(self.scenarios)


SuiteSpec = str | Path | Sequence[str | Path]


def load_suite(spec: SuiteSpec, *, default_split: str = "test", backend: str | None = None) -> Suite:
    """Read a built-in suite, a scenario file, or a list of those. Each may be followed by `:split`.

    A source without a split gives `default_split` if it has that, and otherwise every scenario.
    Where sources have an id in common, each of their ids gets its source's name in front, as in `north/s1`.
    `backend` is used for the networks that have it.
    """
    specs = [spec] if isinstance(spec, str | Path) or not isinstance(spec, Sequence) else spec
    if not specs:
        raise InputError("the list of suites is empty")
    named = [split_spec(str(item)) for item in specs]
    files = [os.path.realpath(_file_of(source)) for source, _ in named]
    for (source, _), file in zip(named, files, strict=True):
        if files.count(file) > 1:
            raise InputError(f"the suite {source} is named twice; name each source once, with one split or none")
    forget_edited_domains()
    parts = _with_one_domain_each([_load_source(source, split, default_split, backend) for source, split in named])
    suite = parts[0] if len(parts) == 1 else _joined(_with_ids_apart(parts, files))
    require_backend(suite.domains, backend)
    tell_of_notes(suite.name, suite.scenarios)
    return suite


def tell_of_notes(source: object, scenarios: Sequence[Scenario]) -> None:
    if noted := sum(has_note(scenario.state) for scenario in scenarios):
        message = "%s: a note, which is a text without a form, stands in %d of %d scenarios. Notes are not enforced."
        log.warning(message, source, noted, len(scenarios))


def as_suite(suite: SuiteSpec | Suite, default_split: str = "test") -> Suite:
    return suite if isinstance(suite, Suite) else load_suite(suite, default_split=default_split)


def require_backend(domains: Sequence[Domain[Any]], backend: str | None) -> None:
    """Refuse a back end that none of the networks has."""
    if not any(backend_for(domain.name, backend) for domain in domains):
        get_domain(domains[0].name, backend)  # it says which there are


def suite_digest(suite: Suite) -> str:
    content = []
    for scenario in suite.scenarios:
        domain = scenario.domain
        fields = as_digested(domain.dump(scenario.state), domain.name)
        network = [suite.networks[domain]] if len(suite.networks) > 1 else []
        content.append([scenario.id, fields, *network])
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def split_spec(spec: str) -> tuple[str, str | None]:
    """Take `source:split` apart. A colon that is part of a path is left alone."""
    source, colon, split = spec.strip().rpartition(":")
    if not colon or not split.isalpha() or Path(spec).is_file():
        source, split = spec.strip(), ""
    return source.lower() if source.lower() in BUILT_IN else source, split.lower() or None


def read_scenario(record: Mapping[str, Any], place: str, backend: str | None = None, folder: Path = Path()) -> Scenario:
    """A path in the domain's name is taken from `folder`."""
    with located(place):
        given = upgraded(fold_keys(dict(record)), "scenario", folder)
        fields = {key: value for key, value in given.items() if key not in ("format", *NOTES)}
        name, domain_name, split = fields.pop("id", None), fields.pop("domain", None), fields.pop("split", None)
        if isinstance(name, bool) or not isinstance(name, str | int) or not str(name).strip():
            raise InputError('a scenario needs an "id": a name of its own')
        if not isinstance(domain_name, str):
            raise InputError('a scenario needs a "domain", such as "anm"')
        split = str(split).strip().lower() if split else None
        if split and split not in SPLITS:
            raise unknown("split", split, SPLITS)
        domain = get_domain(domain_name, None, folder)
    if backend := backend_for(domain.name, backend):  # a wrong back end is the option's fault, not the file's
        domain = get_domain(domain_name, backend, folder)
    with located(place):
        domain = for_fields(domain, fields)
        return Scenario(str(name).strip(), domain, domain.load(fields), split, place)


def begin(scenarios: list[Scenario]) -> list[Situation]:
    """Solve the start states."""
    readings = read_states([scenario.domain for scenario in scenarios], [scenario.state for scenario in scenarios])
    for scenario, violations in zip(scenarios, readings, strict=True):
        with located(scenario.place):
            require_time(scenario.state)
        if not violations.complete:
            raise InputError(f"{scenario.place}: the simulator finds no solution for the start of {brief(scenario.id)}")
    return [Situation(s.id, s.domain, s.state, v, v) for s, v in zip(scenarios, readings, strict=True)]


def _file_of(source: str) -> Path:
    path = Path(source).expanduser()
    if source in BUILT_IN:
        return DATA / f"{source}.jsonl"
    if not path.exists() and not path.suffix and len(path.parts) <= 1:
        raise unknown("suite", source, BUILT_IN)
    return path


def _load_source(source: str, split: str | None, default_split: str, backend: str | None) -> Suite:
    path = _file_of(source)
    with opening("the scenario"):
        scenarios = tuple(read_scenario(fields, place, backend, path.parent) for place, fields in read_records(path))
    if not scenarios:
        raise InputError(f"{source}: holds no scenario")
    _require_distinct_ids(scenarios)
    for scenario in scenarios:
        if (scenario.split is None) != (scenarios[0].split is None):
            raise InputError(f'{scenario.place}: give every scenario a "split", or none')
    suite = Suite(source, None, scenarios).view(split or default_split)
    if split and suite.split != split:
        present = [name for name in SPLITS if any(scenario.split == name for scenario in scenarios)]
        fix = f"choose from {', '.join(present)}" if present else "it has no splits, so name it alone"
        raise InputError(f"{source} has no split {brief(split)}; {fix}")
    if not suite.split and scenarios[0].split:
        log.warning("%s has no %s split, so all of its scenarios are used", source, default_split)
    return suite


def _with_one_domain_each(parts: Sequence[Suite]) -> list[Suite]:
    """A network counts once, even if only some of its scenarios have orders."""
    ordered = {s.domain.inner: s.domain for part in parts for s in part.everything if isinstance(s.domain, Ordered)}

    def moved(scenario: Scenario) -> Scenario:
        return replace(scenario, domain=ordered[scenario.domain]) if scenario.domain in ordered else scenario

    return [replace(part, everything=tuple(map(moved, part.everything))) for part in parts]


def _joined(parts: Sequence[Suite]) -> Suite:
    everything = tuple(scenario for part in parts for scenario in part.everything)
    return Suite(listing([part.source for part in parts]), _common_split(parts), everything, parts=tuple(parts))


def _common_split(items: Iterable[Scenario | Suite]) -> str | None:
    splits = {item.split for item in items}
    return splits.pop() if len(splits) == 1 else None


def _with_ids_apart(parts: Sequence[Suite], files: Sequence[str]) -> list[Suite]:
    """Each source also gets a short name, since the suite's own name lists them."""
    uses = Counter(scenario.id for part in parts for scenario in part.everything)
    names, apart = network_names(files), []
    for part, file in zip(parts, files, strict=True):
        prefix = f"{names[file]}/" if any(uses[scenario.id] > 1 for scenario in part.everything) else ""
        apart.append(
            replace(part, source=names[file], everything=tuple(replace(s, id=prefix + s.id) for s in part.everything))
        )
    _require_distinct_ids(scenario for part in apart for scenario in part.everything)
    return apart


def _require_distinct_ids(scenarios: Iterable[Scenario]) -> None:
    by_id: dict[str, Scenario] = {}
    for scenario in scenarios:
        if (earlier := by_id.setdefault(scenario.id, scenario)) is not scenario:
            raise InputError(f"{scenario.place}: the id {brief(scenario.id)} is already used at {earlier.place}")
