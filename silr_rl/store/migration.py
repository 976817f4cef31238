"""Format 1, brought to format 2 as it is read. No other module knows that it existed.

Format 1 left out keys at their defaults, and gained others over time. A key that a record lacks gets the value that
the record was made under, or null where that is not known. Stored files are never rewritten.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

from silr_rl.errors import InputError
from silr_rl.store.reading import parse_yaml, read_text

Record = dict[str, Any]

_UNKNOWN_COSTS = dict.fromkeys(("cost", "curtailed_mwh", "shed_mwh"))
_NO_ORDERS = dict.fromkeys(("orders_broken", "episodes_with_orders", "notes_not_enforced"), 0)
_NOTHING_FORESEEN = {"foreseen": "", "nearest_call": None}
_RECOVERY_BY_A_MODEL = {"task": "recovery", "policy": "language_model"}
_NO_DEV = {"every": 0, "limit": None, "patience": None}
# By task, the values that a run trained under if its configuration does not have these keys.
_TRAINED_UNDER: Mapping[str, Record] = {
    "recovery": {
        **{"reward": "geometric", "refusal_slope": 0.0, "rank_by_cost": False, "joint": False, "dev": _NO_DEV},
        "eval": {"baselines": None},
        "playout": {"policy": "rule", "cost_weight": 3.0},  # no credit of the time read it
    },
    "operation": {
        **{"calls_per_tick": 1, "cost_weight": 1.0, "safety_first": False, "foresight": False, "rehearse": None},
        "playout": {"policy": "rule", "cost_weight": 3.0},
    },
    "answers": {"reward": "ra_msd", "answers": {"hold_out_every": 0, "normalisation": "default", "tolerance": 0.0}},
}
_PROMPTING = {
    "constrained": False,
    "exploration": 0.0,
    "drills": {"steps": 0, "states": 2, "texts": 8, "learning_rate": 3e-3},
    "readings": {"layers": None, "skip": ["severity.*", "violated.*"]},
}
_OF_RECOVERY = (
    *("backend", "stall_guard", "step_cost", "recovery_bonus", "refusal_slope"),
    *("rank_by_cost", "gate", "step_weight", "dev"),
)
# By task, the other tasks' keys, which its configuration stored too.
_UNREAD = {
    "recovery": ("answers", "safety_first"),
    "operation": (*_OF_RECOVERY, "answers"),
    "answers": (*_OF_RECOVERY, "horizon", "credit", "discount", "max_proposals", "prompt"),
}
_REPEATED_IN_SUMMARY = ("refusal_slope", "rank_by_cost", "joint", "constrained", "calls_per_tick", "foresight")
_UNREAD_IN_LORA = ("revision", "base_model_name_or_path", "inference_mode")


def migrate(record: Record, kind: str, folder: Path) -> Record:
    """`kind` and `folder` are as for `records.upgraded`."""
    match kind:
        case "run_config":
            return _configuration(record)
        case "comparison_plan":
            return record if "runs" in record else {"vary": [], **_configuration(record)}
        case "versions":
            return {"files": {}, **record}
        case "eval_config":
            return {"files": {}, **_looked_ahead(record), **_evaluated_under(record)}
        case "silr_state":
            return record if "sha256" in record else {**record, "sha256": _checkpoint_digests(folder)}
        case "silr_policy":
            trained = {"task": "recovery", "calls_per_tick": 1, "joint": False, "constrained": False, "dtype": "auto"}
            return trained | record
        case "silr_network" if record.get("sparse") is None:
            # Only a user's domain, which has tools of its own, may leave features out of some states.
            tools = {call["name"] for calls in record["calls"].values() for call in calls}
            return {**record, "sparse": not tools <= {"set_power", "set_battery"}}
        case "scenario":  # mining writes `class`
            return {**_reactive_limits(record.get("domain"), folder), **record} if "class" in record else record
    return _result(_with_cost(record))


def as_digested(fields: Mapping[str, Any], domain: str = "") -> Record:
    """A question, or the fields of a state of `domain`, in the form that format 1 took its digest of.

    A run is resumed only on data with the digest that it recorded, so this form must never change.
    """
    if not domain:
        return {**fields, "format": 1}
    if fields.get("enforce_q_lims") is True and _reactive_limits(domain, Path()):
        return {key: value for key, value in fields.items() if key != "enforce_q_lims"}
    return dict(fields)


def as_json_lines(file: BinaryIO) -> Iterator[bytes]:
    """An evaluation's journal had a file for each record, indented, and mining's a bare word on each line."""
    for number, line in enumerate(file):
        if number == 0 and line.rstrip() == b"{":
            yield line + file.read()
        elif file.name.endswith(".partial") and re.fullmatch(rb"[a-z-]+\r?\n", line):
            yield b'{"format": 1, "class": "%s"}\n' % line.strip()
        else:
            yield line


def numbered_samples(head: Record, *samples: Record) -> Iterator[Record]:
    """Mining's journal had the sizes of the splits in its head, and its samples in one row, some of them unsearched."""
    left, numbers = {split: head.get(split, 0) for split in ("train", "dev", "test")}, Counter[str]()
    for sample in samples:
        if "split" in sample:
            yield sample
        elif split := next((name for name in left if left[name]), None):
            if sample["class"] != "repeated":
                yield {**sample, "split": split, "sample": numbers[split]}
            numbers[split] += 1
            left[split] -= sample["class"] == head["keep"]


def _configuration(stored: Record) -> Record:
    config: Record = _RECOVERY_BY_A_MODEL | stored
    task, policy = (str(config[key]).strip().lower() for key in ("task", "policy"))
    lacking = dict(_TRAINED_UNDER.get(task, {}))
    if policy == "numeric":
        lacking["numeric"] = {"exploration": 0.0}
    else:
        lacking |= {"optimizer": None, "warm_start": {"teacher": None}} | (_PROMPTING if task != "answers" else {})
    for key, value in lacking.items():
        given = config.get(key, value)
        config[key] = value | given if isinstance(value, dict) and isinstance(given, dict) else given
    if task == "operation":  # an invalid call used up its tick, whatever this key said
        config["max_proposals"] = 1
    if task == "answers" and isinstance(config["reward"], str) and "hold_out_every" not in stored.get("answers", {}):
        # That key came with today's formula of the verified reward.
        config["reward"] = re.sub(r"^verified\b", "verified_mean", config["reward"])
    if isinstance(config.get("lora"), dict):
        config["lora"] = {key: value for key, value in config["lora"].items() if key not in _UNREAD_IN_LORA}
    return {key: value for key, value in config.items() if key not in _UNREAD.get(task, ())}


def _checkpoint_digests(folder: Path) -> dict[str, str | None]:
    """Of the files as they are now. A file that is missing or cannot be parsed has null, which no digest matches."""
    sharded = any(folder.glob("global_step*/")) or any(folder.glob("*fsdp*"))
    needed = ["trainer_state.json", *(() if sharded else ("adapter_model.safetensors", "optimizer.pt", "scheduler.pt"))]
    paths = [folder / name for name in needed] + ([*folder.glob("rng_state*.pth")] or [folder / "rng_state.pth"])
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() if _parses(path) else None for path in paths}


def _parses(path: Path) -> bool:
    from safetensors import safe_open

    with suppress(Exception):  # each format raises kinds of its own
        if path.suffix == ".json":
            return bool(json.loads(path.read_bytes()))
        if path.suffix == ".safetensors":
            return bool(safe_open(path, "np").keys())
        with ZipFile(path) as archive:
            return archive.testzip() is None
    return False


def _reactive_limits(domain: object, folder: Path) -> Record:
    """What a state means by silence. A MATPOWER case enforced its reactive limits unless its description said no."""
    kind, _, source = str(domain).partition(":")
    if kind != "grid":
        return {}
    if source.lower().endswith((".yaml", ".yml")):
        with suppress(InputError):  # the domain says what is wrong with it
            source = _undecided_network(read_text(folder / Path(source).expanduser()))
    return {"enforce_q_lims": True} if source.lower().endswith(".m") else {}


@lru_cache
def _undecided_network(description: str) -> str:
    given = parse_yaml(description)
    return str(given.get("network")) if isinstance(given, dict) and given.get("enforce_q_lims") is None else ""


def _with_cost(value: Any) -> Any:
    """Violation states, at any depth, left their cost out where the domain has none."""
    if isinstance(value, list):
        return [*map(_with_cost, value)]
    if not isinstance(value, dict):
        return value
    if "penalty" in value and "margins" in value:
        return {**value, "cost": value.get("cost")}
    return {key: _with_cost(inner) for key, inner in value.items()}


def _result(record: Record) -> Record:
    """A result may lie under any name, so its keys tell what it is."""
    match record:
        case {"ungated": _, "trained_minus": _}:
            return _run_summary(_RECOVERY_BY_A_MODEL | record)
        case {"kind": "comparison", "differences": conditions}:
            gaps = {condition: pairs and _pairs(pairs) for condition, pairs in conditions.items()}
            return {"task": "recovery", "margin": None, **record, "differences": gaps}
        case {"kind": "evaluations", "policies": policies, "differences": pairs}:
            results = {name: _result(found) for name, found in policies.items()}
            return {"margin": None, **record, "policies": results, "differences": _pairs(pairs)}
        case {"kind": "audit", "arms": arms}:
            arms = {name: {"waste": None, **found} for name, found in arms.items()}
            return {"rank_by_cost": False, "networks": {}, **record, "arms": arms}
        case {"kind": "fidelity" | "gates"}:
            return {"networks": {}, **record}
        case {"kind": "selection", "calls": calls}:
            return {**record, "calls": {role: {"changed_with_order": None, **made} for role, made in calls.items()}}
        case {"kind": "steps"}:
            return {"reward": "ra_msd", "separation": None, **record}
        case {"recovery": _, "outcomes": _}:
            return _evaluation(record)
        case {"violation_ticks": _, "day": day}:  # an operation's summary
            unknown = _UNKNOWN_COSTS | _NO_ORDERS | dict.fromkeys(("out_of_context", "lost_ticks", "operations"))
            unknown |= {"nearest_calls": 0}
            episodes = {name: unknown | totals for name, totals in record["episodes"].items()}
            record = _looked_ahead(record) | record
            return unknown | record | {"episodes": episodes, "day": {"shed_mwh": [None] * len(day["tick"]), **day}}
        case {"episode": _, "tick": _}:
            return {**_UNKNOWN_COSTS, **_NOTHING_FORESEEN, "out_of_context": False, "operations": {}, **record}
        case {"outcome": _, "proposals": _}:  # an episode's trace
            return _trace({"network": None, "failure": None, "diagram": None, "open": [], **record})
        case {"domain": _, "state": _, "start": _}:
            return _situation(record)
        case {"answers": _}:  # a block of an evaluation's journal
            return {"cut_off": {}, **record}
    return record


def _trace(stored: Record) -> Record:
    shadow = {"open": stored["open"], "changes": [], "readings": {}}
    proposals = [{"shadow": shadow, **proposal} for proposal in stored["proposals"]]
    diagram = stored["diagram"] and {"labels": {}, **stored["diagram"]}
    return {"readings": {}, **stored, "diagram": diagram, "proposals": proposals}


def _run_summary(stored: Record) -> Record:
    settings = _configuration({key: stored[key] for key in ("task", "policy")})
    return {
        **{key: settings[key] for key in _REPEATED_IN_SUMMARY if key in settings},
        **stored,
        "ungated": {name: _result(found) for name, found in stored["ungated"].items()},
        "trained_minus": {name: {"networks": {}, **gap} for name, gap in stored["trained_minus"].items()},
    }


def _situation(stored: Record) -> Record:
    state, implied = stored["state"], _reactive_limits(stored["domain"], Path())
    history = [{**turn, "state": implied | turn["state"]} for turn in stored.get("history", ())]
    on_timeline = state.keys() >= {"track", "tick", "calls", "known"}  # there `steps` counted ticks, and not calls
    steps = state["calls"] if on_timeline else stored["steps"]
    return {"joint": False, "refusals": [], **stored, "state": implied | state, "history": history, "steps": steps}


def _pairs(pairs: list[Record]) -> list[Record]:
    return [{"equivalent": False, "networks": {}, **pair} for pair in pairs]


def _looked_ahead(settings: Record) -> Record:
    """An operation's shield judged one tick."""
    hours = 0.0 if settings.get("fallback") else None
    return {"lookahead": hours, "forecast": None, "margin": None} if "fallback" in settings else {}


def _evaluated_under(settings: Record) -> Record:
    is_local_model = "max_tokens" in settings and "model" not in settings
    return {"joint": False, **({"constrained": False} if is_local_model else {}), **settings}


def _evaluation(stored: Record) -> Record:
    lacking: Record = {"beside_opf": None, "days": None, "failures": {}, "networks": {}, "out_of_context": 0}
    summary = {
        **_UNKNOWN_COSTS,
        **_NO_ORDERS,
        **lacking,
        "complete": not stored["unanswered"],
        **_evaluated_under(stored),
    }
    summary["networks"] = {name: _NO_ORDERS | found for name, found in summary["networks"].items()}
    if beside := summary["beside_opf"]:
        summary["beside_opf"] = dict.fromkeys(("cost_ratio", "shed_mwh", "opf_shed_mwh")) | beside
    if "complete" in stored or summary["complete"]:
        return summary
    # The episodes that an outage left unanswered were left out of the rate. Their days, and so the interval, are lost.
    outcomes = summary["outcomes"] | dict.fromkeys(summary["unanswered"], "unanswered")
    counted = {"outcomes": outcomes, "episodes": len(outcomes), "recovery": summary["recovered"] / len(outcomes)}
    return summary | counted | {"ci95": None, "days": None}
