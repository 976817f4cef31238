"""Domains by name: built-in ones, with a user's grid or dataset after a colon, entry points, and import paths."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from silr_rl.domains.orders.domain import Ordered
from silr_rl.domains.orders.enforcers import Enforcer
from silr_rl.domains.protocol import Domain
from silr_rl.errors import USER_FAULTS, InputError, brief, gist, one_of, unknown
from silr_rl.runtime.imports import code_files, files_digest, import_named
from silr_rl.runtime.trust import opened, opening

BUILT_IN = ("anm", "citylearn", "feeder", "grid")
BACKENDS = {"anm": ("power-grid-model", "gym-anm"), "grid": ("batched", "pandapower")}
ENTRY_POINTS = "silr_rl.domains"
# By name and back end, each domain with the user's files that it was made from.
_LOADED: dict[tuple[str, str | None], tuple[Domain[Any], Sequence[Path]]] = {}
_DIGESTS: dict[Domain[Any], str | None] = {}
_REGISTRATIONS: dict[Domain[Any], tuple[str, str | None]] = {}
_ORDERED: dict[Domain[Any], Ordered] = {}


def get_domain(name: str, backend: str | None = None, folder: Path = Path()) -> Domain[Any]:
    """The named domain on one of its back ends; None is its default. A path in the name is sought in `folder` first.

    Every spelling of a name gives the same object, whose own `name` works from any folder.
    """

    def absolute(path: str) -> str:
        found = [place for place in (folder / os.path.expanduser(path), Path(path)) if os.path.exists(place)]
        return str(found[0].resolve()) if found else path

    if (key := (_with_path(name, absolute), backend)) not in _LOADED:
        domain, files = _make_domain(*key)
        domain.name, _DIGESTS[domain] = key[0], files_digest(files) if files else None
        _LOADED[key], _REGISTRATIONS[domain] = (domain, files), key
    return _LOADED[key][0]


def with_orders(domain: Domain[Any]) -> Ordered:
    """The same domain for states that may have orders. It is one object, with the same name."""
    if isinstance(domain, Ordered):
        return domain
    if domain not in _ORDERED:
        _ORDERED[domain] = ordered = Ordered(domain, _enforcer_of(domain))
        _DIGESTS[ordered] = _DIGESTS.get(domain)
    return _ORDERED[domain]


def for_fields(domain: Domain[Any], fields: Mapping[str, Any]) -> Domain[Any]:
    """The domain that can load them. A user's may have `orders` of another kind, such as its customers'."""
    if not (domain.standing_orders or "orders" in fields):
        return domain
    with suppress(InputError):
        if domain.name.partition(":")[0] not in BUILT_IN and "orders" in domain.dump(domain.load(fields)):
            return domain
    return with_orders(domain)


def _enforcer_of(domain: Domain[Any]) -> Enforcer:
    # The solvers are slow to import.
    from silr_rl.domains.citylearn.domain import CityDomain
    from silr_rl.domains.orders.districts import DistrictEnforcer
    from silr_rl.domains.orders.grids import GridEnforcer
    from silr_rl.domains.power.domain import PowerDomain

    if isinstance(domain, PowerDomain):
        return GridEnforcer(domain)
    return DistrictEnforcer(domain) if isinstance(domain, CityDomain) else Enforcer(domain)


def backend_for(name: str, backend: str | None) -> str | None:
    """The back end if the named domain has it, and otherwise None, since one option serves all networks of a suite."""
    if backend is None:
        return None
    backend = one_of("backend", backend, [known for offered in BACKENDS.values() for known in offered])
    return backend if backend in BACKENDS.get(name.partition(":")[0], ()) else None


def network_names(names: Iterable[str]) -> dict[str, str]:
    """For tables, each domain's shortest name that no other has: `feeder` for `grid:/data/feeder.json`."""
    choices = {name: _shortenings(name) for name in names}
    uses = Counter(short for shorts in choices.values() for short in shorts)
    return {name: next((short for short in shorts if uses[short] == 1), name) for name, shorts in choices.items()}


def _shortenings(name: str) -> list[str]:
    """From the shortest on. They grow by the file's suffix, the kind of domain, and folder after folder."""
    kind, _, source = name.partition(":")
    if kind == "feeder":
        return [name]
    if kind not in BUILT_IN:
        kind, source = "", name
    file, _, attribute = source.rpartition(":")
    path, ending = (Path(file), f":{attribute}") if file else (Path(source), "")
    tails = ["/".join(path.parts[-count:]) + ending for count in range(1, len(path.parts) + 1)]
    shorts = [attribute if file else path.stem]
    for tail in tails:
        shorts += [tail, f"{kind}:{tail}"] if kind else [tail]
    return [*dict.fromkeys(short for short in shorts if short)] or [name]


def registered_as(domain: Domain[Any]) -> tuple[str, str | None]:
    """The name and the back end under which `get_domain` gives it, or the domain inside it."""
    return _REGISTRATIONS[domain.inner if isinstance(domain, Ordered) else domain]


def is_ours(domain: Domain[Any]) -> bool:
    """Whether its name alone gives it again, with no code of the user's."""
    inner = domain.inner if isinstance(domain, Ordered) else domain
    return inner in _REGISTRATIONS and re.fullmatch(rf"({'|'.join(BUILT_IN)})(:[^:]*)?", inner.name) is not None


def identities(domains: Iterable[Domain[Any]]) -> list[Any] | None:
    """All that they are made from. None if one has code of the user's, which may import or read anything."""
    domains = [*domains]
    return [[*registered_as(domain), _DIGESTS[domain]] for domain in domains] if all(map(is_ours, domains)) else None


def name_seen_from(folder: Path, domain: Domain[Any]) -> str:
    """The name for a scenario file in this folder, so that the file can move together with what it names."""
    return _with_path(
        domain.name, lambda path: os.path.relpath(path, folder.resolve()) if os.path.isabs(path) else path
    )


def installed_domains() -> dict[str, EntryPoint]:
    return {point.name.lower(): point for point in entry_points(group=ENTRY_POINTS)}


def domain_digests(role: str, *domains: Domain[Any]) -> dict[str, str]:
    """Of the grid, dataset or code that each user's domain was made from, as it was then."""
    names = network_names(domain.name for domain in domains)
    roles = {domain: f"{role} {names[domain.name]}" if len(names) > 1 else role for domain in domains}
    return {roles[domain]: digest for domain in domains if (digest := _DIGESTS.get(domain))}


def forget_edited_domains() -> None:
    """So that a notebook which loads a suite again gets the files as they are now."""
    for key, (domain, files) in list(_LOADED.items()):
        if files and (not all(map(Path.is_file, files)) or files_digest(files) != _DIGESTS[domain]):
            del _LOADED[key]


def _make_domain(name: str, backend: str | None) -> tuple[Domain[Any], Sequence[Path]]:
    # The simulators take seconds to import.
    head, _, source = name.partition(":")
    if head == "anm":
        from silr_rl.domains.anm.domain import anm_domain
        from silr_rl.domains.anm.grid import anm6
        from silr_rl.domains.anm.networks import grid_files, load_grid

        return anm_domain(load_grid(source) if source else anm6(), backend), grid_files(source) if source else ()
    if head == "grid":
        if not source:
            raise InputError("name the network too, as in grid:case33bw or grid:net.json")
        if not find_spec("pandapower"):
            raise InputError("the grid domain needs pandapower: pip install '.[grid]'")
        from silr_rl.domains.grid.description import read_description
        from silr_rl.domains.grid.domain import grid_domain

        description, files = read_description(source)
        return grid_domain(description, backend), files
    if backend is not None:
        raise InputError(f"only the anm and grid domains have back ends to choose from, and this is {brief(name, 200)}")
    if head == "feeder":
        from silr_rl.domains.feeders.domain import FeederDomain

        return FeederDomain(source), ()
    if head == "citylearn":
        from silr_rl.domains.citylearn.domain import CityDomain

        return (city := CityDomain(source or None)), city.files
    return _users_domain(name)


def _users_domain(name: str) -> tuple[Domain[Any], Sequence[Path]]:
    from silr_rl.domains.guard import Guarded

    source, colon, attribute = name.rpartition(":")
    installed = installed_domains()
    if name.lower() in installed:
        source, attribute = installed[name.lower()].module, installed[name.lower()].attr
    elif name.endswith(".py"):
        raise InputError(f"name the class in the file too, as in {name}:MyDomain")
    elif name.lower().endswith((".json", ".yaml", ".yml", ".xlsx", ".m")):
        kinds = "grid:FILE for pandapower or MATPOWER, anm:FILE for gym-anm, or citylearn:FILE for a district"
        raise InputError(f"unknown domain {brief(name)}; write {kinds}")
    elif not colon:
        raise InputError(f"{unknown('domain', name, (*BUILT_IN, *installed))} (or give file.py:Class)")
    # A scenario file chooses the name, so nothing but a domain is ever called.
    with opening(None if name.lower() in installed else opened()):  # to install a domain is to name it
        found = import_named("a domain", source, attribute, "subclass of silr_rl.Domain", _is_domain)
    try:
        domain: Domain[Any] = found() if isinstance(found, type) else found
    except USER_FAULTS as error:
        raise InputError(f"{name} cannot be created: {gist(error)}") from error
    return Guarded(domain), code_files(source)


def _is_domain(value: Any) -> bool:
    return isinstance(value, Domain) or (isinstance(value, type) and issubclass(value, Domain) and value is not Domain)


def _with_path(name: str, change: Callable[[str], str]) -> str:
    """The name in its usual spelling, with `change` applied to the part that may be a path."""
    head, _, rest = (name := name.strip()).partition(":")
    if (head := head.strip().lower()) not in BUILT_IN:
        head, rest = "", name
    path, colon, attribute = rest.strip().rpartition(":")
    if path.endswith(".py"):
        rest = change(path) + colon + attribute
    elif head and rest.strip() and (head not in ("feeder", "grid") or Path(rest).suffix):  # no folder may hide a name
        rest = change(rest.strip())
    return ":".join(part for part in (head, rest.strip()) if part)
