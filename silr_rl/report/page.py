"""Writing the one HTML file, and the tables and figures beside it."""

import base64
import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from silr_rl.errors import InputError, printable, refuse_idle, require_positive
from silr_rl.report.blocks import Column, Episodes, Figure, Listing, Table
from silr_rl.report.episodes import EPISODES_PER_OUTCOME
from silr_rl.report.exports import figure_files, table_files
from silr_rl.report.figures import PHONE_WIDTH
from silr_rl.report.sources import Part, read_parts
from silr_rl.report.terms import terms_in
from silr_rl.runtime.progress import Progress
from silr_rl.store.records import stored_record
from silr_rl.store.writing import require_new_file, require_new_folder, write_bytes, write_text

_MARK = '<meta name="generator" content="silr_rl">'
_MEDIA = {"csv": "text/csv", "tex": "application/x-tex", "svg": "image/svg+xml", "pdf": "application/pdf"}


def write_report(
    sources: str | Path | Iterable[str | Path],
    out: str | Path | None = None,
    *,
    export: str | Path | None = None,
    episodes: int = EPISODES_PER_OUTCOME,
) -> Path:
    """Write one HTML file that needs no other, and return its path.

    Args:
        sources: the folders of runs, comparisons or evaluations, saved analyses, trace files, or folders of those.
        out: by default `report.html` in the first folder, or the first file's name with `.html`.
            An earlier report is replaced, and any other file refused.
        export: a new folder for each table as CSV and LaTeX, and each figure as SVG and PDF.
        episodes: how many episodes of each outcome the viewer holds for a policy.
    """
    require_positive(episodes=episodes)
    paths = [Path(source).expanduser() for source in ([sources] if isinstance(sources, str | Path) else sources)]
    if not paths:
        raise InputError("name something to report on")
    parts = {part.path.resolve(): part for path in paths for part in read_parts(path, episodes)}
    page = page_path(paths[0], out)
    if folder := Path(export).expanduser() if export else None:
        require_new_folder(folder)
    return write_page([*parts.values()], page, folder, episodes)


def write_page(
    parts: Sequence[Part], page: Path, export: Path | None = None, episodes: int = EPISODES_PER_OUTCOME
) -> Path:
    sections: list[dict[str, Any]] = []
    exported: dict[str, bytes] = {}
    traced: list[tuple[Path, Episodes]] = []
    explained: dict[str, str] = {}
    titles = _told_apart([(part.path.resolve(), part.title) for part in parts])
    progress = Progress("drawing, part", len(parts))
    for number, (part, title) in enumerate(zip(parts, titles, strict=True), 1):
        shown, prefix = [], f"{number}_" if len(parts) > 1 else ""
        with stored_record(f"a whole result: {part.path}"):
            for block in part.blocks:
                if isinstance(block, Episodes):
                    traced.append((part.path.resolve(), block))
                    continue
                terms = {term: meaning for term, meaning in terms_in(block).items() if term not in explained}
                explained |= terms
                kind = "listing" if isinstance(block, Listing) else "text"
                rendered = {kind: block} if isinstance(block, str) else _render(block, prefix, exported)
                shown.append({**rendered, "terms": terms})
                progress.update(number, f"{len(shown)} tables, figures and texts so far")
        sections += [{"title": title, "blocks": shown}] if shown else []
    if episodes != EPISODES_PER_OUTCOME and all(block.total is None for _, block in traced):
        refuse_idle(["episodes"], "on sources that hold no traces of episodes")
    labels = _told_apart([(path, block.label) for path, block in traced])
    policies = [{**asdict(block), "label": label} for (_, block), label in zip(traced, labels, strict=True)]
    write_text(page, _html(titles[0], sections, policies))
    for name, data in exported.items() if export else ():
        write_bytes(Path(export or "", name), data)
    return page


def page_path(source: Path, out: str | Path | None) -> Path:
    page = Path(out or (source / "report.html" if source.is_dir() else source.with_suffix(".html"))).expanduser()
    if page.is_file():
        with page.open("rb") as file:
            if _MARK.encode() in file.read(200):
                return page
    require_new_file(page)
    return page


def _told_apart(named: Sequence[tuple[Path, str]]) -> list[str]:
    """Namesakes each get the part of their path in which they differ, and no more, since a page is passed on."""
    names = []
    for path, name in named:
        twins = {other for other, other_name in named if other_name == name}
        place = path.relative_to(os.path.commonpath(twins))
        place = place.parent if all(twin.name == path.name for twin in twins) else place
        names.append(f"{name}, in {place}" if place.parts else name)
    return names


def _render(block: Table | Figure, prefix: str, exported: dict[str, bytes]) -> dict[str, Any]:
    made = table_files(block) if isinstance(block, Table) else figure_files(block)
    exported.update({f"{prefix}{block.name}.{suffix}": data for suffix, data in made.items()})
    shown = {"name": prefix + block.name, "title": block.title, "note": block.note, "links": _links(made)}
    if isinstance(block, Table):
        return {**shown, "columns": block.columns, "rows": block.texts(), "muted": block.muted}
    return {**shown, "for_phones": _links(figure_files(block, PHONE_WIDTH, ["svg"]))["svg"]}


def _links(made: Mapping[str, bytes]) -> dict[str, str]:
    return {suffix: f"data:{_MEDIA[suffix]};base64,{base64.b64encode(data).decode()}" for suffix, data in made.items()}


def _html(title: str, sections: list[dict[str, Any]], policies: list[dict[str, Any]]) -> str:
    template, style, *scripts = (
        files("silr_rl.report").joinpath("assets", name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", "diagram.js", "page.js")
    )
    script = "".join(scripts)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    environment.filters["split_at_code"] = re.compile("`([^`]+)`").split
    # The page may run this one script and fetch nothing, whatever text it shows.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    with stored_record("a whole result"):
        return environment.from_string(template).render(
            mark=_MARK,
            style=style,
            script=script,
            digest=digest,
            title=_spelled_out(title),
            sections=_spelled_out(sections),
            policies=_spelled_out(policies),
            labels=_spelled_out({policy["source"]: policy["label"] for policy in policies}),
        )


def _spelled_out(value: Any) -> Any:
    """Escaping for HTML leaves in the characters that hide text or turn it round."""
    if isinstance(value, str):
        if value.isprintable():
            return value  # itself, since a cell may carry a link
        return "\n".join(map(printable, value.split("\n")))
    if isinstance(value, Column):
        return _spelled_out(value._asdict())
    if isinstance(value, Mapping):
        return {_spelled_out(key): _spelled_out(item) for key, item in value.items()}
    return [*map(_spelled_out, value)] if isinstance(value, list | tuple) else value
