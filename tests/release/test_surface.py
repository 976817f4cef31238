"""Code written against a release still runs, and finds what it looks for. Additions are allowed."""

import ast
import json
import lzma
from contextlib import chdir
from pathlib import Path

import pytest

from tests.release import program, surface
from tests.release.stored import read_json, unpack

# CHANGELOG.md has the step that upgrades for each.
CHANGED_DEFAULTS = {
    *(f"silr_rl.reward_func defaults {term}" for term in ("stall_guard", "step_cost", "recovery_bonus")),
    "answers.reward_func defaults reward",
}


@pytest.fixture(scope="module")
def released(release):
    return read_json(release / "surface.json")


@pytest.fixture(scope="module")
def given_keys(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    unpack(release, folder)
    with chdir(folder):
        return surface.json_keys(program.run())


def breaks(place, old, new):
    """How `new`, a part of the surface, fails those who rely on `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from breaks(f"{place} {key}", old[key], new.get(key))
        yield from (f"{place} {key} is new and required" for key in new.keys() - old.keys() if new[key] == "required")
    elif isinstance(old, list) and isinstance(new, list) and place.endswith(" abstract"):
        yield from (f"{place} {name} is new" for name in new if name not in old)
    elif isinstance(old, list) and isinstance(new, list):
        for number, item in enumerate(old):
            yield from breaks(f"{place} {number}", item, new[number] if number < len(new) else None)
        yield from (f"{place} has a new required one" for item in new[len(old) :] if item == "required")
    elif new is None:
        yield f"{place} is gone"
    elif new != old and old != "required":
        yield f"{place} was {old} and is {new}"


def test_the_program_runs_and_is_given_every_json_key(release, given_keys):
    keys = json.loads(lzma.decompress((release / "keys.json.xz").read_bytes()))
    missing = {name: sorted(set(paths).difference(given_keys.get(name, ()))) for name, paths in keys.items()}
    assert {name: paths for name, paths in missing.items() if paths} == {}


def test_the_program_uses_every_name_and_command(released, given_keys):
    nodes = ast.walk(ast.parse(Path(program.__file__).read_text()))
    used = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    assert released.keys() - used - given_keys.keys() == set()


def test_names_and_commands_take_what_they_took(released):
    found = breaks("", released, surface.public_names() | surface.commands())
    assert {problem.strip().partition(" was ")[0] for problem in found} == CHANGED_DEFAULTS


@pytest.mark.parametrize(
    ("positional", "defaults", "count"),
    [
        (["a", "b", "c"], {"a": "0", "b": "1", "c": "2"}, 0),
        (["b", "a"], {"a": "required", "b": "1"}, 2),
        (["a"], {"a": "required", "b": "1"}, 1),
        (["a", "b"], {"a": "required", "b": "2"}, 1),
        (["a", "b"], {"a": "required", "b": "1", "c": "required"}, 1),
    ],
)
def test_only_additions_pass_for_compatible(positional, defaults, count):
    old = {"positional": ["a", "b"], "defaults": {"a": "required", "b": "1"}}
    assert len(list(breaks("f", old, {"positional": positional, "defaults": defaults}))) == count
