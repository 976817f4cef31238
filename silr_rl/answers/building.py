"""Making a frozen pool: each policy's samples for each question."""

import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from silr_rl.answers.extraction import extract, is_marked
from silr_rl.answers.idle import refuse_changed
from silr_rl.answers.pools import MAX_CANDIDATES, Question, read_pool, write_pool
from silr_rl.answers.prompts import direct_prompt, worked_prompt
from silr_rl.errors import InputError, require_positive, require_temperature
from silr_rl.models.journal import NamedModel, journal_for
from silr_rl.models.requests import Field, Request, read_object
from silr_rl.models.solving import solve_all
from silr_rl.models.sources import Serving
from silr_rl.store.records import FORMAT
from silr_rl.store.writing import require_new_file


def build_pool(
    source: str | Path,
    out: str | Path,
    policies: str | Path | Iterable[str | Path] = (),
    *,
    samples: int = 4,
    temperature: float = 0.7,
    top_p: float = 0.9,
    max_tokens: int | None = None,
    direct: bool = False,
    limit: int | None = None,
    seed: int = 0,
    **serving: Any,
) -> dict[str, Any]:
    """Write a pool, and return what `silr answers pool --json` prints.

    Args:
        source: a pool, or a file of GSM8K, its model solutions, or HotpotQA.
        out: the new JSON Lines file. Until it is written, the same call resumes.
        policies: hub ids, model or run folders, or endpoints. Their samples replace the source's candidates and stored
            results; without any, the source is only converted.
        samples: candidates from each policy.
        temperature: for sampling; 0 is greedy.
        top_p: for nucleus sampling.
        max_tokens: 256 by default, or 32 if `direct`.
        direct: ask for the answer alone, and not for a worked solution.
        seed: for sampling.
        serving: `model`, `concurrency`, `timeout`, `retries` and `api_key_env`, as for `evaluate`.
    """
    require_positive(samples=samples, max_tokens=max_tokens)
    require_temperature(temperature)
    specs = [policies] if isinstance(policies, str | Path) else list(policies)
    if not 0 < top_p <= 1 or samples * len(specs) > MAX_CANDIDATES:
        raise InputError(f"top_p must be above 0 and at most 1, and a question may have {MAX_CANDIDATES:,} candidates")
    sampling: dict[str, Any] = {"temperature": temperature, "top_p": top_p, "seed": seed}
    sampling |= {"samples": samples, "max_tokens": max_tokens, "direct": direct}
    if not specs:
        refuse_changed([(name, "without a --policy to sample from") for name in sampling], build_pool, **sampling)
    elif not temperature:
        refuse_changed([(name, "at a temperature of 0") for name in ("top_p", "seed")], build_pool, **sampling)
    served = Serving(**serving).check(specs)
    require_new_file(out := Path(out).expanduser())
    questions, models = read_pool(source, limit), [NamedModel(spec, served) for spec in specs]

    def request(question: Question, draw: int) -> Request:
        draw_seed = zlib.crc32(f"{seed}/{question.id}/{draw}".encode(errors="replace")) >> 1
        messages, fields = (direct_prompt(question), (Field("answer"),)) if direct else (worked_prompt(question), ())
        return Request(messages, max_tokens or (32 if direct else 256), fields, temperature, top_p, draw_seed)

    names = [model.name for model in models for _ in range(samples)]
    with journal_for(out) as journal:
        drawn: list[list[str]] = [[] for _ in questions]
        while models:  # taken off the list, so that one model at a time is in memory
            model, draws = models.pop(0), range(len(drawn[0]), len(drawn[0]) + samples)
            asked = [request(question, draw) for question in questions for draw in draws]
            replies = journal.ask_all(model, asked, "sample") if direct else solve_all(model, journal, asked, is_marked)
            for number, reply in enumerate(replies):
                text = str(read_object(reply.text).get("answer", "")) if direct else reply.text
                drawn[number // samples].append(text)
        if names:
            stored = {"policies": names}
            questions = [replace(q, candidates=tuple(c), stored=stored) for q, c in zip(questions, drawn, strict=True)]
        write_pool(out, questions)
    answers = [extract(candidate, question.task) for question in questions for candidate in question.candidates]
    counts = {"questions": len(questions), "candidates": len(answers), "without_answer": answers.count(None)}
    return {"format": FORMAT, "out": str(out), **counts}
