"""From a path to the parts of a report."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import chain
from pathlib import Path
from pkgutil import iter_modules
from typing import NamedTuple

from silr_rl.errors import InputError, located
from silr_rl.report import contents
from silr_rl.report.blocks import Block, Record
from silr_rl.report.contents import comparison, training
from silr_rl.report.episodes import traced_episodes
from silr_rl.store.evaluations import EvaluationFolder
from silr_rl.store.reading import read_objects
from silr_rl.store.records import check_format, stored_record
from silr_rl.store.runs import COMPARISON, COMPARISON_PLAN, RunFolder

# Each kind of result is shown by the module of its name.
_MODULES = {name: import_module(f"{contents.__name__}.{name}") for _, name, _ in iter_modules(contents.__path__)}
CONTENTS = {kind: module for kind, module in _MODULES.items() if hasattr(module, "title")}
_EXPECTED = "a run, a comparison, an evaluation's summary or traces, or the JSON of an analysis"


class Part(NamedTuple):
    """`blocks` is lazy, so that whoever goes through it can blame `path` for a damaged record."""

    path: Path
    title: str
    blocks: Iterable[Block]


def read_parts(path: Path, per_outcome: int) -> Iterator[Part]:
    if (run := RunFolder(path)).is_run():
        yield Part(path, f"Run {path.resolve().name}", training.blocks(run, per_outcome))
    elif (path / COMPARISON).is_file():
        yield from read_parts(path / COMPARISON, per_outcome)
    elif (path / COMPARISON_PLAN).is_file():
        raise InputError(f"{path}: this comparison has not finished; run it again, or report on one of its runs")
    elif EvaluationFolder(path).settings.is_file() and not EvaluationFolder(path).summary.is_file():
        raise InputError(f"{path}: this evaluation has not finished; repeat its command with --resume")
    elif path.is_dir():
        files = sorted(file for file in path.iterdir() if file.suffix.lower() in (".json", ".jsonl") and file.is_file())
        if not (parts := [part for file in files if (part := _read_file(file, per_outcome))]):
            raise InputError(f"{path}: nothing to report on here; expected {_EXPECTED}")
        yield from parts
    elif part := _read_file(path, per_outcome):
        yield part
    else:
        raise InputError(f"{path}: expected {_EXPECTED}")


def _read_file(path: Path, per_outcome: int) -> Part | None:
    """None for JSON that is none of our results."""
    record: Record = next((item for _, item in read_objects(path)), {})
    if "format" not in record:
        return None
    with located(path):
        check_format(record["format"])
    with stored_record(f"a whole result: {path}"):
        return _part(record, path, per_outcome)


def _part(record: Record, path: Path, per_outcome: int) -> Part | None:
    if content := CONTENTS.get(str(record.get("kind")).strip().lower()):
        more = comparison.run_blocks(record, path.parent, per_outcome) if content is comparison else ()
        return Part(path, content.title(record), chain(content.blocks(record), more))
    if "ungated" in record:
        return Part(path, f"Run {record['run']}", training.summary_blocks(record))
    if "outcomes" in record:
        name = f"{record['model']} at {record['policy']}" if "model" in record else str(record["policy"])
        settings = [
            f"{key} {record[key]}"
            for key in ("gate", "prompt", "thinking", "joint", "constrained", "best_of", "prefer")
            if record.get(key) is not None
        ]
        title = f"Recovery on {record['suite']}, {', '.join(settings)}"
        return Part(
            path,
            f"Evaluation of {name}",
            chain(
                training.result_blocks(title, {name: record}, featured=name),
                training.failure_blocks("it", record, EvaluationFolder(path.parent).traces),
            ),
        )
    if "proposals" in record:
        episodes = traced_episodes(path.stem, path, per_outcome)
        return Part(path, f"Traces in {path.name}", [f"The viewer below holds {episodes.label}.", episodes])
    return None
