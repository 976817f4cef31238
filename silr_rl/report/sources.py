"""From a path to the parts of a report."""

import os
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import chain
from pathlib import Path
from pkgutil import iter_modules
from typing import NamedTuple

from silr_rl.errors import InputError, located
from silr_rl.report import contents
from silr_rl.report.blocks import Block, Record, counted
from silr_rl.report.contents import comparison, training
from silr_rl.report.contents.results import result_blocks
from silr_rl.report.episodes import traced_episodes
from silr_rl.runtime.progress import log
from silr_rl.store.evaluations import EvaluationFolder
from silr_rl.store.reading import read_objects
from silr_rl.store.records import read_record, stored_record, upgraded
from silr_rl.store.runs import COMPARISON, COMPARISON_PLAN, RunFolder

# Each kind of result is shown by the module of its name. The other two hold the blocks of runs and evaluations.
_KINDS = {name for _, name, _ in iter_modules(contents.__path__)} - {"results", "training"}
CONTENTS = {kind: import_module(f"{contents.__name__}.{kind}") for kind in _KINDS}
_EXPECTED = "a run, a comparison, an evaluation's summary or traces, or the JSON of an analysis"


class Part(NamedTuple):
    """`blocks` is lazy, so that whoever goes through it can blame `path` for a damaged record."""

    path: Path
    title: str
    blocks: Iterable[Block]


class _Unfinished(InputError):
    pass


def read_parts(path: Path, per_outcome: int) -> Iterator[Part]:
    if (run := RunFolder(path)).is_run():
        yield Part(path, f"Run {path.resolve().name}", training.blocks(run, per_outcome))
    elif (path / COMPARISON).is_file():
        yield from read_parts(path / COMPARISON, per_outcome)
    elif (path / COMPARISON_PLAN).is_file():
        raise _Unfinished(f"{path}: this comparison has not finished; run it again, or report on one of its runs")
    elif EvaluationFolder(path).settings.is_file() and not EvaluationFolder(path).summary.is_file():
        raise _Unfinished(f"{path}: this evaluation has not finished; repeat its command with --resume")
    elif path.is_dir():
        files = sorted(file for file in path.iterdir() if file.suffix.lower() in (".json", ".jsonl") and file.is_file())
        parts = [*filter(None, (_read_file(file, per_outcome) for file in files)), *_parts_below(path, per_outcome)]
        if not parts:
            raise InputError(f"{path}: nothing to report on here; expected {_EXPECTED}")
        yield from parts
    elif part := _read_file(path, per_outcome):
        yield part
    else:
        raise InputError(f"{path}: expected {_EXPECTED}")


def _parts_below(path: Path, per_outcome: int) -> Iterator[Part]:
    """Of the runs, comparisons and evaluations at any depth. One that has not finished is named, and stops no other."""
    for folder in sorted(path.glob("[!.]*/")):
        marks = RunFolder(folder).config, folder / COMPARISON_PLAN, EvaluationFolder(folder).settings
        if any(map(os.path.isfile, marks)):
            try:
                yield from read_parts(folder, per_outcome)
            except _Unfinished as error:
                log.warning("%s", error)
                yield Part(folder, f"Unfinished: {folder.name}", [str(error).replace(str(folder), folder.name)])
        elif not folder.is_symlink():  # which could lead in a circle
            yield from _parts_below(folder, per_outcome)


def _read_file(path: Path, per_outcome: int) -> Part | None:
    """None for JSON that is none of our results."""
    record: Record = next((item for _, item in read_objects(path)), {})
    if "format" not in record:
        return None
    with located(path):
        record = upgraded(record)
    with stored_record(f"a whole result: {path}"):
        return _part(record, path, per_outcome)


def _part(record: Record, path: Path, per_outcome: int) -> Part | None:
    if content := CONTENTS.get(str(record.get("kind")).strip().lower()):
        more = comparison.run_blocks(record, path.parent, per_outcome) if content is comparison else ()
        return Part(path, content.title(record), chain(content.blocks(record), more))
    if "ungated" in record:
        return Part(path, f"Run {record['run']}", training.summary_blocks(record))
    folder = EvaluationFolder(path.parent)
    if "outcomes" in record:
        name = _policy_name(record)
        settings = [
            f"{key} {record[key]}"
            for key in ("gate", "prompt", "thinking", "joint", "constrained", "best_of", "prefer")
            if record.get(key) is not None and (key != "joint" or record[key])
        ]
        title = f"Recovery of {name} on {record['suite']}, {', '.join(settings)}"
        failures = training.failure_blocks(name, record, folder.traces if path == folder.summary else None)
        return Part(path, f"Evaluation of {name}", chain(result_blocks(title, {name: record}, name), failures))
    if "proposals" not in record:
        return None
    if path == folder.traces and folder.settings.is_file():
        name = _policy_name(read_record(folder.settings, dict))
        return Part(path, f"Episodes of {name}", [traced_episodes(name, path, per_outcome)])
    episodes = traced_episodes(path.stem, path, per_outcome)
    held = f"The viewer below holds {len(episodes.episodes)} of its {counted(episodes.total or 0, 'episode')}."
    return Part(path, f"Traces in {path.name}", [held, episodes])


def _policy_name(evaluation: Record) -> str:
    return f"{evaluation['model']} at {evaluation['policy']}" if "model" in evaluation else str(evaluation["policy"])
