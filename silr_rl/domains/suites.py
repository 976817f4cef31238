"""Suites of scenarios: the built-in ones and users' files."""

import hashlib
import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import forget_edited_domains, get_domain
from silr_rl.domains.scenario_files import NOTES, read_records
from silr_rl.domains.situations import Situation, read_states
from silr_rl.errors import InputError, brief, listing, located, unknown
from silr_rl.runtime.progress import log
from silr_rl.runtime.trust import opening
from silr_rl.store.reading import fold_keys
from silr_rl.store.records import FORMAT, check_format

BUILT_IN = ("paper24", "anm", "anm-hard", "anm-dual", "city", "ieee33")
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
    """The scenarios of one source, with one split, some `chosen` by id, or all of them, in view."""

    source: str
    split: str | None
    everything: tuple[Scenario, ...]
    chosen: tuple[Scenario, ...] = ()
    _told: set[str] = field(default_factory=set, compare=False, repr=False)

    @property
    def name(self) -> str:
        return f"{self.source}:{self.split}" if self.split else self.source

    @property
    def domain(self) -> Domain[Any]:
        return self.everything[0].domain

    @property
    def scenarios(self) -> list[Scenario]:
        return [*self.chosen] or [scenario for scenario in self.everything if self.split in (None, scenario.split)]

    def view(self, split: str) -> "Suite":
        """The same source at another split if it has that one, and otherwise at its own."""
        return replace(self, split=split if any(s.split == split for s in self.everything) else self.split, chosen=())

    def only(self, ids: Iterable[str]) -> "Suite":
        """These scenarios, of any split."""
        chosen = tuple(self.find(name) for name in dict.fromkeys(str(name).strip() for name in ids))
        splits = {scenario.split for scenario in chosen}
        return replace(self, split=splits.pop() if len(splits) == 1 else None, chosen=chosen)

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
        scenarios = self.scenarios[:limit]
        begun = begin(scenarios)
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


def load_suite(spec: str | Path, *, default_split: str = "test", backend: str | None = None) -> Suite:
    """Read a built-in suite or a scenario file, either of which may be followed by `:split`.

    Without a split in `spec`, this is `default_split` if the source has it, and otherwise every scenario.
    """
    source, split = split_spec(str(spec))
    path = Path(source).expanduser()
    if source in BUILT_IN:
        path = DATA / f"{source}.jsonl"
    elif not path.exists() and not path.suffix and len(path.parts) <= 1:
        raise unknown("suite", source, BUILT_IN)
    forget_edited_domains()
    with opening("the scenario"):
        scenarios = tuple(read_scenario(fields, place, backend, path.parent) for place, fields in read_records(path))
    if not scenarios:
        raise InputError(f"{source}: holds no scenario")
    _check_consistent(scenarios)
    suite = Suite(source, None, scenarios).view(split or default_split)
    if split and suite.split != split:
        present = [name for name in SPLITS if any(scenario.split == name for scenario in scenarios)]
        fix = f"choose from {', '.join(present)}" if present else "it has no splits, so name it alone"
        raise InputError(f"{source} has no split {brief(split)}; {fix}")
    if not suite.split and scenarios[0].split:
        log.warning("%s has no %s split, so all of its scenarios are used", source, default_split)
    return suite


def as_suite(suite: str | Path | Suite) -> Suite:
    return suite if isinstance(suite, Suite) else load_suite(suite)


def suite_digest(suite: Suite) -> str:
    """An implied field counts the same whether it is written or not."""
    dump, implied = suite.domain.dump, suite.domain.implied.items()
    content = [(s.id, dict(pair for pair in dump(s.state).items() if pair not in implied)) for s in suite.scenarios]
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
        given = fold_keys(dict(record))
        fields = {key: value for key, value in given.items() if key not in NOTES}
        check_format(fields.pop("format", FORMAT))
        name, domain_name, split = fields.pop("id", None), fields.pop("domain", None), fields.pop("split", None)
        if isinstance(name, bool) or not isinstance(name, str | int) or not str(name).strip():
            raise InputError('a scenario needs an "id": a name of its own')
        if not isinstance(domain_name, str):
            raise InputError('a scenario needs a "domain", such as "anm"')
        split = str(split).strip().lower() if split else None
        if split and split not in SPLITS:
            raise unknown("split", split, SPLITS)
    domain = _domain_at(place, domain_name, backend, folder)
    with located(place):
        implied = domain.implied if "class" in given else {}  # mining writes `class`
        return Scenario(str(name).strip(), domain, domain.load({**implied, **fields}), split, place)


def begin(scenarios: list[Scenario]) -> list[Situation]:
    """Solve the start states."""
    readings = read_states([scenario.domain for scenario in scenarios], [scenario.state for scenario in scenarios])
    for scenario, violations in zip(scenarios, readings, strict=True):
        if not violations.complete:
            raise InputError(f"{scenario.place}: the simulator finds no solution for the start of {brief(scenario.id)}")
    return [Situation(s.id, s.domain, s.state, v, v) for s, v in zip(scenarios, readings, strict=True)]


def _domain_at(place: str, name: str, backend: str | None, folder: Path) -> Domain[Any]:
    with located(place):
        get_domain(name, None, folder)
    return get_domain(name, backend, folder)  # a wrong back end is the option's fault, not the file's


def _check_consistent(scenarios: Iterable[Scenario]) -> None:
    by_id: dict[str, Scenario] = {}
    for scenario in scenarios:
        with located(scenario.place):
            earlier = by_id.setdefault(scenario.id, scenario)
            first = next(iter(by_id.values()))
            if earlier is not scenario:
                raise InputError(f"the id {brief(scenario.id)} is already used at {earlier.place}")
            if scenario.domain is not first.domain:
                raise InputError(f"a suite has one domain, and {first.place} has {brief(first.domain.name, 200)}")
            if (scenario.split is None) != (first.split is None):
                raise InputError('give every scenario a "split", or none')
