"""Questions and their frozen candidates: our own format, and the published ones that are read as it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

from silr_rl.answers.extraction import Answer, Task, as_answer, extract, split_marked
from silr_rl.errors import InputError, brief, located, one_of, require_positive, unknown
from silr_rl.store.reading import fold_keys, read_objects
from silr_rl.store.records import FORMAT, check_format, stored_record
from silr_rl.store.writing import json_lines, write_text

MAX_CANDIDATES = 1_024
# Results of model calls. A key that is there with the value null is a call that gave nothing usable.
STORED = ("judge_choice", "repair", "calls", "policies")
_KEYS = ("format", "id", "task", "question", "evidence", "candidates", "gold", "solution", *STORED)


@dataclass(frozen=True, slots=True)
class Question:
    """`solution` is a worked reference solution. Like `gold`, it never enters a prompt."""

    id: str
    task: Task
    question: str
    evidence: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()
    gold: Answer | None = None
    solution: str | None = None
    stored: Mapping[str, Any] = field(default_factory=dict)

    def record(self) -> dict[str, Any]:
        head = {"format": FORMAT, "id": self.id, "task": self.task, "question": self.question}
        gold = self.gold and (f"{self.gold.text} {self.gold.unit}" if self.task == "arithmetic" else self.gold.text)
        known = {"gold": gold and gold.strip(), "solution": self.solution}
        lists = {"evidence": list(self.evidence), "candidates": list(self.candidates)}
        return {**head, **lists, **{key: value for key, value in known.items() if value is not None}, **self.stored}


def read_pool(path: str | Path, limit: int | None = None) -> list[Question]:
    """Our format, GSM8K, GSM8K's model solutions or HotpotQA, each told by its keys."""
    require_positive(limit=limit)
    questions, places = [], dict[str, str]()
    for number, (place, record) in enumerate(read_objects(Path(path).expanduser()), 1):
        with located(place):
            question = read_question(record, str(number))
            if (earlier := places.setdefault(question.id, place)) is not place:
                raise InputError(f"the id {brief(question.id)} is already used at {earlier}")
        questions.append(question)
        if number == limit:
            break
    if not questions:
        raise InputError(f"{path}: holds no question")
    return questions


def read_candidates(path: str | Path, limit: int | None) -> list[Question]:
    """A pool to select from or to score."""
    questions = read_pool(path, limit)
    if not any(question.candidates for question in questions):
        raise InputError(f"{path}: no question has a candidate; sample some with `silr answers pool`")
    return questions


def write_pool(path: Path, questions: Iterable[Question]) -> None:
    write_text(path, json_lines(question.record() for question in questions), new=True)


def read_question(record: Mapping[str, Any], default_id: str) -> Question:
    fields = fold_keys(dict(record))
    if "task" not in fields:
        fields = _from_published(fields)
    check_format(fields.get("format", FORMAT))
    if not isinstance(fields.get("question"), str):
        raise InputError('needs a "question", as text')
    _check_keys(frozenset(fields))
    task: Task = one_of("task", fields["task"], get_args(Task))
    candidates = _texts(fields, "candidates")
    if len(candidates) > MAX_CANDIDATES:
        raise InputError(f"has more than the limit of {MAX_CANDIDATES:,} candidates")
    if not isinstance(fields.get("calls", {}), dict):
        raise InputError(f"calls: expected an object, found {brief(fields['calls'])}")
    return Question(
        id=default_id if fields.get("id") is None else _text(fields["id"], "id"),
        task=task,
        question=fields["question"],
        evidence=_texts(fields, "evidence"),
        candidates=candidates,
        gold=_gold(fields.get("gold"), task),
        solution=None if fields.get("solution") is None else _text(fields["solution"], "solution"),
        stored={key: fields[key] for key in STORED if key in fields},
    )


@lru_cache(maxsize=64)
def _check_keys(keys: frozenset[str]) -> None:
    """Other keys than ours are the user's own, unless they look like a slip for one that is missing."""
    for key in sorted(keys.difference(_KEYS)):
        if meant := get_close_matches(key, [known for known in _KEYS if known not in keys], n=1, cutoff=0.85):
            raise unknown("key", key, meant)


def _from_published(fields: Mapping[str, Any]) -> dict[str, Any]:
    common = {"id": fields.get("_id", fields.get("id")), "question": fields.get("question")}
    if "context" in fields:
        with stored_record("a HotpotQA question"):
            context = fields["context"]  # pairs in the authors' files, and two columns on the hub
            pairs = zip(context["title"], context["sentences"], strict=True) if isinstance(context, dict) else context
            evidence = [f"{title}: {' '.join(s.strip() for s in sentences)}" for title, sentences in pairs]
        return {**common, "task": "retrieval", "evidence": evidence, "gold": fields.get("answer")}
    solution = fields.get("ground_truth", fields.get("answer"))
    if isinstance(solution, str) and (gold := split_marked(solution)[1]) is not None:
        candidates = [value["solution"] for value in fields.values() if isinstance(value, dict) and "solution" in value]
        return {**common, "task": "arithmetic", "candidates": candidates, "gold": gold, "solution": solution}
    raise InputError('needs a "task", retrieval or arithmetic; nor is it a question of GSM8K or HotpotQA')


def _gold(given: Any, task: Task) -> Answer | None:
    if given is None:
        return None
    text = _text(given, "gold")
    if task == "retrieval":
        return as_answer(text, task) or Answer(text, "")  # "The The" has no word left, and nothing can match it
    if not (gold := extract(text, task)):
        raise InputError(f"gold: an arithmetic answer is a number, not {brief(given)}")
    return gold


def _texts(fields: Mapping[str, Any], key: str) -> tuple[str, ...]:
    given = fields.get(key)
    if given is None or (key == "evidence" and isinstance(given, str)):
        return (given,) if given else ()
    if not isinstance(given, list):
        raise InputError(f"{key}: expected a list of texts, found {brief(given)}")
    return tuple(item if isinstance(item, str) else "" if item is None else _text(item, key) for item in given)


def _text(value: Any, key: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value != value:  # the last is NaN
        raise InputError(f"{key}: expected text or a number, found {brief(value)}")
    return str(value).strip()
