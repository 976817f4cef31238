"""The manual's links lead somewhere, and it names all that a user can call or set."""

import re
from pathlib import Path

import pytest
import typer.main

import silr_rl
import silr_rl.answers
import silr_rl.plans
from silr_rl.cli import app
from silr_rl.cli.flags import Derived
from silr_rl.store.records import flatten

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def resolves(link, page):
    """As on GitHub, an anchor is a heading in lower case, with hyphens for spaces and without punctuation."""
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (target.exists() and anchor):
        return target.exists()
    headings = re.findall(r"^#+ (.+)", prose(target), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def commands(command, name="silr"):
    """Each command that can be run, by its whole name."""
    if not hasattr(command, "commands"):
        return {name: command.in_full() if isinstance(command, Derived) else command}
    return {k: v for word, inner in command.commands.items() for k, v in commands(inner, f"{name} {word}").items()}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_resolves(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text().partition("## Docs")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in table] == []


def test_every_page_that_the_code_mentions_exists():
    folders = ("silr_rl", "configs", "eval", "rewards", "train", "tests")
    files = [
        path for folder in folders for kind in ("py", "yaml", "sbatch") for path in ROOT.glob(f"{folder}/**/*.{kind}")
    ]
    mentions = [(path, link) for path in files for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())]
    assert mentions
    assert [(path, link) for path, link in mentions if not resolves(link, ROOT / "README.md")] == []


def test_every_command_is_in_the_manual():
    assert [name for name in commands(typer.main.get_command(app)) if not re.search(rf"{name}\b", MANUAL)] == []


def test_every_option_that_the_manual_shows_with_a_command_exists():
    for name, command in commands(typer.main.get_command(app)).items():
        known = {
            "--help",
            "--trust-code",
            *(flag for each in command.params for flag in each.opts + each.secondary_opts),
        }
        for arguments in re.findall(rf"{name} ([^`#\n]*)", MANUAL):
            assert set(re.findall(r"--[\w-]+", arguments)) <= known, f"{name} {arguments}"


@pytest.mark.parametrize("module", [silr_rl, silr_rl.answers, silr_rl.plans], ids=lambda module: module.__name__)
def test_every_public_name_is_on_the_api_page(module):
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in module.__all__ if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    "settings", [{}, {"policy": "numeric"}, {"task": "operation"}, {"task": "answers", "suite": "questions.jsonl"}]
)
def test_every_configuration_key_is_on_its_page(settings):
    page = (ROOT / "docs" / "configuration.md").read_text()
    keys = flatten(silr_rl.load_config(overrides=settings).record()).keys() - {"format"}
    ours = [key for key in keys if not key.startswith(("grpo.", "lora."))]  # TRL and PEFT document those
    assert [key for key in ours if f"`{key}`" not in page] == []
