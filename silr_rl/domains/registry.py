"""Domains by name."""

from functools import cache
from typing import Any

from silr_rl.domains.protocol import Domain
from silr_rl.errors import unknown

DOMAINS = ("anm",)


@cache
def get_domain(name: str, backend: str | None = None) -> Domain[Any]:
    """The named domain on one of its back ends; None is its default."""
    if name not in DOMAINS:
        raise unknown("domain", name, DOMAINS)
    from silr_rl.domains.anm.domain import AnmDomain  # gym-anm takes a second to import

    return AnmDomain(backend)
