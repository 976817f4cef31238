"""Running the selectors on a pool, and auditing what each one did to the majority's answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from silr_rl.answers.grading import Grading, same_answer
from silr_rl.answers.idle import idle_in_grading, refuse_changed
from silr_rl.answers.judging import KEYS, NEEDS, consult, stored_call
from silr_rl.answers.pools import Question, read_candidates, write_pool
from silr_rl.answers.selection import CERTIFICATES, SELECTORS, Ballot, Selected, read_ballot
from silr_rl.errors import InputError, one_of
from silr_rl.models.journal import NamedModel, journal_for
from silr_rl.models.sources import Serving
from silr_rl.runtime.collector import collector_paused
from silr_rl.runtime.progress import log
from silr_rl.store.records import FORMAT
from silr_rl.store.writing import require_new_file


def select_answers(
    pool: str | Path,
    *,
    judge: str | Path | None = None,
    repair: str | Path | None = None,
    store: str | Path | None = None,
    selector: str | None = None,
    certificate: str = "words",
    limit: int | None = None,
    normalisation: str = "default",
    tolerance: float = 0.0,
    **serving: Any,
) -> dict[str, Any]:
    """What `silr answers select --json` prints. Without a model, it uses the results that the pool holds.

    Args:
        judge: a hub id, a model or run folder, or an endpoint, to ask for the results that the pool lacks.
        repair: the same for repairs; by default the judge.
        store: the new file for the pool with those results; by default `NAME.judged.jsonl` in the working folder.
            Until it is written, calling again resumes.
        selector: the one that makes the `decisions`. By default it is `el_dgr_safe`, or `majority` if the pool has no
            results of a judge or a repair. `el_dgr` is the paper's.
        certificate: `words`, or the paper's raw `substring`.
        normalisation: `default`, or `hotpotqa` to score retrieval as that benchmark's own script does.
        tolerance: a number is correct within this share of the gold.
        serving: `model`, `concurrency`, `timeout`, `retries` and `api_key_env`, as for `evaluate`.
    """
    certificate, grading = one_of("certificate", certificate, CERTIFICATES), Grading(normalisation, tolerance)
    with collector_paused():  # a large pool is millions of objects
        questions = read_candidates(pool, limit)
    roles = {role: str(spec) for role, spec in (("judge", judge), ("repair", repair or judge)) if spec}
    has = {role: role in roles or any(key in q.stored for q in questions) for role, key in KEYS.items()}
    names = ["first", "majority", *["judge"] * has["judge"], *["el_dgr", "el_dgr_safe"] * any(has.values())]
    deciding = one_of("selector", selector or names[-1], SELECTORS)
    if deciding not in names:
        raise InputError(f"the selector {deciding} needs a judge's results, and {pool} has none; name one with --judge")
    idle = list(idle_in_grading(grading, questions))
    if not (any(has.values()) and any(q.task == "retrieval" and q.evidence for q in questions)):
        idle.append(("certificate", "without retrieval questions that have evidence, and a judge or a repair"))
    refuse_changed(idle, select_answers, certificate=certificate, **asdict(grading))
    served = Serving(**serving).check(roles.values())
    if roles:
        pool = Path(store or f"{Path(pool).stem}.judged.jsonl").expanduser()
        questions = _consulted(questions, roles, pool, served)
    elif store:
        raise InputError("there is nothing new to store without --judge or --repair")
    with collector_paused():  # a large pool is millions of objects
        return _audited(questions, str(pool), certificate, grading, names, deciding)


def _audited(
    questions: Sequence[Question], pool: str, certificate: str, grading: Grading, names: Sequence[str], deciding: str
) -> dict[str, Any]:
    ballots = [read_ballot(question) for question in questions]
    certified = lru_cache(maxsize=8)(CERTIFICATES[certificate])  # the selectors of one question ask the same things
    by_question = [[SELECTORS[name](ballot, certified) for name in names] for ballot in ballots]
    decisions = dict(zip(names, zip(*by_question, strict=True), strict=True))
    graded = [(index, q) for index, q in enumerate(questions) if q.gold]
    correct = {
        name: {str(i): grading.is_correct(made[i].answer, q) for i, q in graded} for name, made in decisions.items()
    }
    f1 = {name: [grading.f1(made[i].answer, q) for i, q in graded] for name, made in decisions.items()}
    solvable = (any(grading.is_correct(answer, q) for answer in set(ballots[i].answers)) for i, q in graded)
    return {
        "format": FORMAT,
        "kind": "selection",
        "pool": pool,
        "certificate": certificate,
        **asdict(grading),
        "n": len(questions),
        "with_gold": len(graded),
        "any_correct": sum(solvable) if graded else None,
        "selectors": {name: _scores(correct[name], f1[name]) for name in names},
        "differences": [_difference(b, a, correct, f1) for a, b in combinations(names, 2) if graded],
        "audit": {name: _overrides(ballots, decisions[name], grading) for name in names[2:]},
        "calls": {role: _calls(ballots, role) for role in KEYS},
        "notes": _notes(ballots, names),
        "decided_by": deciding,
        "decisions": [
            {
                "id": question.id,
                "answer": (made := decisions[deciding][index]).answer and made.answer.text,
                "source": made.source,
                "correct": correct[deciding].get(str(index)),
                "answers": {name: (a := each[index].answer) and a.text for name, each in decisions.items()},
            }
            for index, question in enumerate(questions)
        ],
    }


def _consulted(questions: list[Question], roles: Mapping[str, str], out: Path, serving: Serving) -> list[Question]:
    if out.is_file():
        raise InputError(f"{out} already exists; select on that file, or choose another with --store")
    require_new_file(out)
    models = {spec: NamedModel(spec, serving) for spec in dict.fromkeys(roles.values())}
    with journal_for(out) as journal:
        questions = consult(questions, {role: models[spec] for role, spec in roles.items()}, journal)
        write_pool(out, questions)
    log.info("The pool with the models' results is in %s", out)
    if journal.outages:
        message = "%d calls failed (%s). To ask those again, give the same models with %s as the pool."
        log.warning(message, len(journal.outages), journal.outages[0], out)
    return questions


def _notes(ballots: Sequence[Ballot], names: Sequence[str]) -> list[str]:
    notes, consulted = [], "el_dgr" in names
    if left_out := [name for name in SELECTORS if name not in names]:
        lacking = KEYS["judge"] if consulted else " or ".join(KEYS.values())
        notes.append(f"Left out {', '.join(left_out)}: the pool has no {lacking}. Name a model with --judge.")
    oddities = {
        "have no candidate with an answer, and so no majority": sum(not ballot.votes for ballot in ballots),
        "have a candidate in which no answer was found": sum(None in ballot.answers for ballot in ballots),
        "have a judge_choice that is unusable, and counts as the majority": sum(
            ballot.judged is None and KEYS["judge"] in ballot.question.stored for ballot in ballots
        ),
        "are retrieval without evidence, so nothing is certified": sum(
            ballot.question.task == "retrieval" and not ballot.question.evidence for ballot in ballots
        ),
        "have no gold, and count in no score": sum(ballot.question.gold is None for ballot in ballots),
    }
    for role, key in KEYS.items() if consulted else ():
        lack = sum(key not in ballot.question.stored and NEEDS[role](ballot) for ballot in ballots)
        oddities[f"lack a {key}, and are decided without one"] = lack
        failed = sum("failed" in stored_call(ballot.question, role) for ballot in ballots)
        oddities[f"had a call to the {role} fail, so these scores are incomplete until it is asked again"] = failed
        too_long = sum("too_long" in stored_call(ballot.question, role) for ballot in ballots)
        oddities[f"are too long for the {role}'s context, and are decided without it"] = too_long
    return notes + [f"{count:,} of the questions {what}." for what, count in oddities.items() if count]


def _scores(correct: Mapping[str, bool], f1: Sequence[float]) -> dict[str, Any]:
    from silr_rl.eval.proportions import wilson_interval  # SciPy is slow to import

    if not correct:
        return dict.fromkeys(("correct", "em", "ci95", "f1"))
    count, total = sum(correct.values()), len(correct)
    return {"correct": count, "em": count / total, "ci95": list(wilson_interval(count, total)), "f1": fmean(f1)}


def _difference(
    first: str, second: str, correct: Mapping[str, Mapping[str, bool]], f1: Mapping[str, Sequence[float]]
) -> dict[str, Any]:
    from silr_rl.eval.proportions import paired_comparison
    from silr_rl.eval.statistics import mean_interval

    gaps = [one - other for one, other in zip(f1[first], f1[second], strict=True)]
    paired = paired_comparison(correct[first], correct[second])
    return {
        "first": first,
        "second": second,
        **paired,
        "f1_difference": fmean(gaps),
        "f1_ci95": mean_interval(gaps, (-1, 1)),
    }


def _overrides(ballots: Sequence[Ballot], decisions: Sequence[Selected], grading: Grading) -> dict[str, Any]:
    """An override is an answer other than the majority's. A repair that agrees with it is none."""
    overrides, flips = Counter[str](), Counter[tuple[bool, bool]]()
    for ballot, (answer, source) in zip(ballots, decisions, strict=True):
        if answer and (ballot.majority is None or not same_answer(answer, ballot.majority)):
            overrides[source] += 1
            if (question := ballot.question).gold:
                flips[grading.is_correct(ballot.majority, question), grading.is_correct(answer, question)] += 1
    return {
        "kept": len(ballots) - overrides.total(),
        "overrides": {source: overrides[source] for source in KEYS},
        "correct_to_wrong": flips[True, False],
        "wrong_to_correct": flips[False, True],
        "wrong_to_wrong": flips[False, False],
    }


def _calls(ballots: Sequence[Ballot], role: str) -> dict[str, Any]:
    """`unusable` results were malformed or never came, or are sums that do not check.

    `skipped` calls could not have changed the answer. A call's seconds are its share of its batch's wall time.
    """
    stored = [ballot for ballot in ballots if KEYS[role] in ballot.question.stored]
    calls = [stored_call(ballot.question, role) for ballot in stored]
    seconds = [call["seconds"] for call in calls if type(call.get("seconds")) in (int, float)]
    seconds = [value for value in seconds if 0 <= value < 1e9]
    changed = [call["changed"] for call in calls if isinstance(call.get("changed"), bool)]
    return {
        "models": sorted({str(call["model"]) for call in calls if "model" in call}),
        "stored": len(stored),
        "skipped": sum(KEYS[role] not in ballot.question.stored and not NEEDS[role](ballot) for ballot in ballots),
        "unusable": sum((ballot.judged if role == "judge" else ballot.repair) is None for ballot in stored),
        "failed": sum("failed" in call for call in calls),
        "changed_with_order": fmean(changed) if changed else None,
        "seconds_per_call": fmean(seconds) if seconds else None,
        "seconds_per_question": sum(seconds) / len(ballots) if seconds else None,
    }
