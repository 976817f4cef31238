"""Finding the classes of mining's samples, in order: from a journal, or else by search, on all cores if there are many.

Drawing the samples again is quick, and searching them is not.
"""

import signal
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from silr_rl.domains.registry import for_fields, get_domain, is_ours
from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import SPLITS
from silr_rl.errors import InputError
from silr_rl.runtime.progress import log
from silr_rl.search.planner import classify
from silr_rl.store.folders import locked_file
from silr_rl.store.journal import append_records, recover_records
from silr_rl.store.migration import numbered_samples
from silr_rl.store.records import require_unchanged, stored_record
from silr_rl.verifier import by_family

# For fewer scenarios than this, starting other processes takes longer than they save.
WORTH_PROCESSES = 200
MAX_PROCESSES = 16  # one process draws the samples, and cannot keep more busy
_AHEAD = 8  # samples for each process, so that a slow one holds up no other
_IDLE_SECONDS = 30  # after which a process ends, should its parent have been killed


class Sample(NamedTuple):
    split: str
    number: int
    fields: dict[str, Any]
    state: Hashable


def grade(domain: Any, state: Hashable, families: int) -> str:
    [violations] = domain.read([state])
    if not violations.complete:
        return "unsolved"
    if 0 < len(by_family(violations.severity)) < families:
        return "too-few-families"
    return classify(Situation("", domain, state, violations, violations)).value


@contextmanager
def grading(
    domain: Any, families: int, wanted: int, journal: Path | None, settings: Mapping[str, Any]
) -> Iterator[Callable[[Iterator[Sample]], Iterator[tuple[Sample, str]]]]:
    """A function from an endless stream of samples to each with its class. `wanted` counts the scenarios to keep."""

    def begin(sample: Sample) -> Callable[[], str]:
        if sample[:2] in known:
            return lambda: known[sample[:2]]
        if pool:
            recent.append(future := pool.submit(_grade_by_name, domain.name, sample.fields, families))
            return lambda: str(future.result())
        return partial(grade, domain, sample.state, families)

    def graded(samples: Iterator[Sample]) -> Iterator[tuple[Sample, str]]:
        pending: deque[tuple[Sample, Callable[[], str]]] = deque()
        for drawn in samples:
            pending.append((drawn, begin(drawn)))
            if len(pending) > _AHEAD * processes:
                sample, result = pending.popleft()
                found = result()
                if journal and sample[:2] not in known:
                    append_records(journal, [{"split": sample.split, "sample": sample.number, "class": found}])
                yield sample, found

    # A user's own simulator may not bear being run twice at once.
    is_worth = is_ours(domain) and wanted >= WORTH_PROCESSES and cpu_count() > 1
    processes = min(cpu_count(), MAX_PROCESSES) if is_worth else 0
    recent = deque[Any](maxlen=len(SPLITS) * (_AHEAD * processes + 1))  # all that may have been begun in vain
    with ExitStack() as stack:
        known, pool = stack.enter_context(_journal(journal, settings)) if journal else {}, None
        if processes:
            options = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
            pool = ProcessPoolExecutor(processes, timeout=_IDLE_SECONDS, env={"OMP_NUM_THREADS": "1"}, **options)
            stack.callback(pool.shutdown)  # killing its workers would now and then print a traceback
            stack.callback(lambda: [future.cancel() for future in recent])
        yield graded


def _grade_by_name(name: str, fields: Mapping[str, Any], families: int) -> str:
    domain = for_fields(get_domain(name), {})
    return grade(domain, domain.load(fields), families)


@contextmanager
def _journal(journal: Path, settings: Mapping[str, Any]) -> Iterator[dict[tuple[str, int], str]]:
    """The classes that it has, by split and number. No class depends on the sizes of the splits."""
    with locked_file(journal):
        known = {}
        if records := recover_records(journal, dict):
            head = {key: value for key, value in records[0].items() if key not in ("format", *SPLITS)}
            require_unchanged(journal, head, settings)
            with stored_record(f"a journal of `silr mine`: {journal}"):
                known = {(each["split"], each["sample"]): each["class"] for each in numbered_samples(*records)}
            log.info("Going on after the %d samples in %s", len(known), journal)
        else:
            append_records(journal, [settings])
        try:
            yield known
        except InputError:  # with nothing to keep, it would only stand in the way of other settings
            if all(record.get("class") != settings["keep"] for record in recover_records(journal, dict)):
                journal.unlink()
            raise
