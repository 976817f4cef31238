"""From a plan in prose to a typed route, by a model. What it writes is validated, and marked as its own."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError, brief, require_positive
from silr_rl.models.journal import NamedModel, journal_for
from silr_rl.models.requests import Field, Request, chat, object_schema, read_object
from silr_rl.models.sources import Serving
from silr_rl.plans.files import read_entries
from silr_rl.plans.routes import Route, State, Transition, read_price, read_state, read_worth, route_from_stages
from silr_rl.store.reading import fold_keys, read_text
from silr_rl.store.records import FORMAT
from silr_rl.store.writing import json_lines, require_new_file, write_text

MAX_STAGES = 64
_SCALES = {"%": 0.01, "percent": 0.01, "k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
_AMOUNT = re.compile(r"(\d[\d,]{0,30}(?:\.\d{1,30})?|\.\d{1,30}) ?(%|[a-z]+)?", re.ASCII)
_SYSTEM = (
    "Turn the plan into JSON. Each stage has its `work`, what it `delivers`, its `cost` and its chance `p`. `start`"
    " lists what the plan has already, and `goal` all that it claims to have in the end, under the same names."
    " Use only the plan's own numbers, and add no stage that it does not mention."
)
_EXAMPLE = (
    "We rent a shop, for 12, with a 90% chance. We buy an oven and hire a baker, for 7, with a 75% chance."
    " We open to the public, for 3, with a 50% chance. Success is worth 80.",
    json.dumps(
        {
            "stages": [
                {"work": "rent a shop", "delivers": ["shop"], "cost": 12, "p": 0.9},
                {"work": "buy an oven and hire a baker", "delivers": ["oven", "baker"], "cost": 7, "p": 0.75},
                {"work": "open to the public", "delivers": ["opening"], "cost": 3, "p": 0.5},
            ],
            "start": [],
            "goal": ["shop", "oven", "baker", "opening"],
            "terminal_value": 80,
        }
    ),
)


def type_plans(
    plans: str | Path,
    out: str | Path,
    policy: str | Path,
    *,
    max_tokens: int = 768,
    limit: int | None = None,
    **serving: Any,
) -> dict[str, Any]:
    """Write the routes that the model typed to the new file `out`, and return what `silr plans type --json` prints.

    Args:
        plans: a `.txt` or `.md` file with one plan, or records with an `id` and a `text`.
        policy: a hub id, folder or endpoint.
        max_tokens: the longest reply.
        serving: `model`, `concurrency`, `timeout`, `retries` and `api_key_env`, as for `evaluate`.
    """
    require_positive(max_tokens=max_tokens, limit=limit)
    require_new_file(out := Path(out).expanduser())
    texts = dict(list(_read_texts(Path(plans).expanduser()).items())[:limit])
    model = NamedModel(policy, Serving(**serving).check([policy]))
    requests = [Request(chat(_SYSTEM, *_EXAMPLE, text), max_tokens, _form(text)) for text in texts.values()]
    typed, log = list[Route](), [dict[str, Any](id=name, error=None) for name in texts]
    with journal_for(out) as journal:
        for entry, request, reply in zip(log, requests, journal.ask_all(model, requests, "plan"), strict=True):
            try:
                route = _read_typed(name := entry["id"], read_object(reply.text), request.schema)
                typed.append(replace(route, carried={"typed_by": f"model: {model.name}", "text": texts[name]}))
            except InputError as error:
                entry["error"] = str(error)
        if typed:
            write_text(out, json_lines(route.record() for route in typed), new=True)
    return {"format": FORMAT, "out": str(out) if typed else None, "typed": len(typed), "plans": log}


def read_stages(given: Any) -> list[Transition]:
    """A model's stages, as transitions that have no states and no numbers yet."""
    if not isinstance(given, list) or not 0 < len(given) <= MAX_STAGES or not all(isinstance(s, dict) for s in given):
        raise InputError(f"expected a JSON object with `stages`, a list of 1 to {MAX_STAGES} objects")
    return [
        Transition("", "", 1.0, 0.0, str(fields.get("work") or ""), read_state(fields.get("delivers"), "delivers"))
        for fields in map(fold_keys, given)
    ]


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


def _form(text: str) -> tuple[Field, ...]:
    """Whatever fits this schema is a valid record. Its numbers are those that the plan states."""

    def among(numbers: Iterable[float]) -> dict[str, Any]:
        return {"type": "number", "enum": [int(n) if n.is_integer() else n for n in sorted(set(numbers))]}

    stated, name = _stated(text), {"type": "string", "pattern": r"^\w[\w ]{0,39}$"}
    names, chances = {"type": "array", "items": name, "maxItems": MAX_STAGES}, [1.0, *(n for n in stated if n <= 1)]
    stage = (Field("work"), Field("delivers", names), Field("cost", among(stated)), Field("p", among(chances)))
    stages = {"type": "array", "items": object_schema(stage), "minItems": 1, "maxItems": MAX_STAGES}
    worth = Field("terminal_value", among([*stated, *(-n for n in stated)]))
    return Field("stages", stages), Field("start", names), Field("goal", {**names, "minItems": 1}), worth


def _read_typed(name: str, reply: Mapping[str, Any], schema: Mapping[str, Any]) -> Route:
    """A valid route may still be the wrong one: what the model leaves out of the goal is never found uncovered."""
    from jsonschema import Draft202012Validator  # slow to import

    def true(names: Iterable[str]) -> State:
        return dict.fromkeys((each.strip().lower() for each in names), True)

    for error in Draft202012Validator(schema).iter_errors(reply):  # a server may ignore the schema
        cause = f"{error.json_path}: {brief(error.message, 200)}" if reply else "it is cut off, or is no JSON"
        raise InputError(f"the model's reply is not a valid route: {cause}")
    stages = [Transition("", "", *read_price(s), s["work"], true(s["delivers"])) for s in reply["stages"]]
    return route_from_stages(name, read_worth(reply), true(reply["start"]), stages, true(reply["goal"]))


def _stated(text: str) -> list[float]:
    """A plan need not say that a stage is free, so 0 is always among them."""
    amounts = [(float(digits.replace(",", "")), unit) for digits, unit in _AMOUNT.findall(text.lower())]
    return [0.0, *(float(f"{n * scale:.15g}") for n, unit in amounts for scale in (1, _SCALES.get(unit, 1)))]
