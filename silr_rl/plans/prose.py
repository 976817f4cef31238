"""From a plan in prose to a typed route, by a model. What it writes is validated, and marked as its own."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError, brief, located, require_positive
from silr_rl.models.journal import NamedModel, journal_for
from silr_rl.models.requests import Request, chat, read_object
from silr_rl.models.sources import Serving
from silr_rl.plans.files import read_entries
from silr_rl.plans.routes import Route, Transition, read_price, read_state, read_worth, route_from_stages
from silr_rl.store.reading import fold_keys, read_text
from silr_rl.store.records import FORMAT
from silr_rl.store.writing import json_lines, require_new_file, write_text

MAX_STAGES = 64
_SCALES = {"%": 0.01, "percent": 0.01, "k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
_AMOUNT = re.compile(r"(\d[\d,]{0,30}(?:\.\d{1,30})?|\.\d{1,30}) ?(%|[a-z]+)?", re.ASCII)
_SYSTEM = (
    "Turn the plan into JSON. `start` is the state now and `goal` the state that the plan claims, with the same fields."
    " Each stage has its `work`, the fields that it `delivers`, its chance `p` and its `cost`."
    " Use only the plan's own numbers, and add no stage that it does not mention."
)
_EXAMPLE = (
    "We rent a shop, for 12, with a 90% chance. We hire a baker, for 7, with a 75% chance. Success is worth 80.",
    json.dumps(
        {
            "stages": [
                {"work": "rent a shop", "delivers": {"shop": True}, "p": 0.9, "cost": 12},
                {"work": "hire a baker", "delivers": {"baker": True}, "p": 0.75, "cost": 7},
            ],
            "start": {"shop": False, "baker": False},
            "goal": {"shop": True, "baker": True},
            "terminal_value": 80,
        }
    ),
)


def type_plans(
    plans: str | Path,
    out: str | Path,
    policy: str | Path,
    *,
    attempts: int = 3,
    max_tokens: int = 768,
    limit: int | None = None,
    **serving: Any,
) -> dict[str, Any]:
    """Write the routes that the model typed to the new file `out`, and return what `silr plans type --json` prints.

    Args:
        plans: a `.txt` or `.md` file with one plan, or records with an `id` and a `text`.
        policy: a hub id, folder or endpoint.
        attempts: for each plan. A retry is shown the last reply and what was wrong with it.
        max_tokens: the longest reply.
        serving: `model`, `concurrency`, `timeout`, `retries` and `api_key_env`, as for `evaluate`.
    """
    require_positive(attempts=attempts, max_tokens=max_tokens, limit=limit)
    require_new_file(out := Path(out).expanduser())
    texts = dict(list(_read_texts(Path(plans).expanduser()).items())[:limit])
    model = NamedModel(policy, Serving(**serving).check([policy]))
    turns: dict[str, list[str]] = {name: [] for name in texts}
    typed: dict[str, Route] = {}
    log: dict[str, dict[str, Any]] = {}
    with journal_for(out) as journal:
        for attempt in range(1, attempts + 1):
            waiting = [name for name in texts if name not in typed]
            requests = [Request(chat(_SYSTEM, *_EXAMPLE, texts[name], *turns[name]), max_tokens) for name in waiting]
            for name, reply in zip(waiting, journal.ask_all(model, requests, f"attempt {attempt}, plan"), strict=True):
                log[name] = {"id": name, "attempts": attempt, "error": None}
                try:
                    route = _read_typed(name, read_object(reply.text), texts[name])
                    typed[name] = replace(route, carried={"typed_by": f"model: {model.name}", "text": texts[name]})
                except InputError as error:
                    log[name]["error"] = str(error)
                    turns[name] += [reply.text, f"That is not valid: {error}. Write the whole JSON again."]
        if typed:
            write_text(out, json_lines(typed[name].record() for name in texts if name in typed), new=True)
    return {"format": FORMAT, "out": str(out) if typed else None, "typed": len(typed), "plans": list(log.values())}


def read_stages(given: Any, *, priced: bool) -> list[Transition]:
    """A model's stages, as transitions that have no states yet. Unless `priced`, any numbers are ignored."""
    if not isinstance(given, list) or not 0 < len(given) <= MAX_STAGES or not all(isinstance(s, dict) for s in given):
        raise InputError(f"expected a JSON object with `stages`, a list of 1 to {MAX_STAGES} objects")
    stages = []
    for k, record in enumerate(given):
        with located(f"stage {k}"):
            fields = fold_keys(record)
            p, cost = read_price(fields) if priced else (1.0, 0.0)
            delivers = read_state(fields.get("delivers"), "delivers")
        stages.append(Transition("", "", p, cost, str(fields.get("work") or ""), delivers))
    return stages


def _read_texts(path: Path) -> dict[str, str]:
    if path.suffix.lower() in (".txt", ".md"):
        if not (text := read_text(path).strip()):
            raise InputError(f"{path}: holds no plan")
        return {path.stem: text}
    texts = {}
    for entry in read_entries(path):
        if entry.earlier or not isinstance(given := entry.fields.get("text"), str) or not given.strip():
            raise InputError(f"{entry.place}: needs an id of its own, and the plan as `text`")
        texts[entry.id] = given
    return texts


def _read_typed(name: str, fields: Mapping[str, Any], text: str) -> Route:
    """A valid route may still be the wrong one: what the model leaves out of the goal is never found uncovered."""
    stages = read_stages(fields.get("stages"), priced=True)
    start, goal = (read_state(fields.get(key), key) for key in ("start", "goal"))
    if not goal:
        raise InputError("`goal` must hold the fields that the plan claims")
    value = read_worth(fields)
    # A plan need not say that a stage is certain or free, but any other number must be its own.
    stated = [0.0, *(n for digits, unit in _AMOUNT.findall(text.lower()) for n in _readings(digits, unit))]
    for number in (abs(value), *(stage.cost for stage in stages), *(stage.p for stage in stages if stage.p < 1)):
        if not any(math.isclose(number, reading) for reading in stated):
            raise InputError(f"the number {brief(number).removesuffix('.0')} is not in the plan")
    return route_from_stages(name, value, start, stages, goal)


def _readings(digits: str, unit: str) -> tuple[float, float]:
    number = float(digits.replace(",", ""))
    return number, number * _SCALES.get(unit, 1)
