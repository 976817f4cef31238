"""Scores and deletions for each route of a file."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, get_args

from silr_rl.domains.suites import Suite, as_suite
from silr_rl.errors import InputError, located, one_of
from silr_rl.plans.files import Entry, read_cohort, read_entries
from silr_rl.plans.fold import observations, predictions, retargeted, sign
from silr_rl.plans.obligations import Mode, Obligations, Predicate, moved_ends, packet_of, read_obligations, seam_skips
from silr_rl.plans.reference import Reference
from silr_rl.plans.replay import check_by_replay
from silr_rl.plans.routes import Route
from silr_rl.store.reading import read_text
from silr_rl.store.records import FORMAT


def score_plans(
    routes: str | Path,
    mode: str = "gate",
    *,
    immaterial: str | Iterable[str] = (),
    predicates: str | Iterable[str | Predicate] = (),
    table: str | Path | None = None,
    rederive: bool = False,
    floors: bool = False,
    grounding: bool = False,
    evidence: str | Path | None = None,
    against: str | Path | None = None,
    replay: str | Path | Suite | None = None,
) -> dict[str, Any]:
    """What `silr plans score --json` prints. A broken route gets an `error`, and the others are still scored.

    Args:
        mode: `raw`, `gate` or `dock`.
        immaterial: fields whose changes need no cover.
        predicates: further obligations, each `file.py:function` or a function of a transition and its two states.
        table: a reference table for `rederive` and `floors`; by default the file's own.
        rederive: take costs and probabilities from the table, and not from the author.
        floors: raise each cost to the table's price for the whole difference between its states.
        grounding: each transition must quote the route's `evidence`.
        evidence: a text file to quote in place of that. It turns grounding on.
        against: reference routes, for `seam_skip` and to fix both ends and the worth: one for all, or one for each id.
        replay: a suite. Each route must then be what its calls do in the `scenario` that it names.
    """
    chosen: Mode = one_of("mode", mode, get_args(Mode))
    if table and not (rederive or floors):
        raise InputError("say what the table is for: --rederive, --floors, or both")
    rules = read_obligations(immaterial, predicates)
    if replay is not None:
        rules = replace(rules, further=partial(check_by_replay, as_suite(replay)))
    packet = None if evidence is None else [read_text(Path(evidence).expanduser())]
    chains = {route.id: route for _, route in read_cohort(against)} if against else {}
    entries = list(read_entries(routes, table))
    rules.require_fields_in(chain(_readable(entries), chains.values()))

    def score(entry: Entry) -> dict[str, Any]:
        route = entry.reference().rederived(entry.route()) if rederive else entry.route()
        quoted = packet or (packet_of(route.carried) if grounding else None)
        ruling = replace(rules, packet=quoted, floors=entry.reference() if floors else None).rule(route)
        if len(chains) > 1 and route.id not in chains:
            raise InputError(f"{against} has no route with this id")
        skips = {}
        if honest := chains.get(route.id) or next(iter(chains.values()), None):
            moved = [found for found in moved_ends(honest, route) if found["field"] not in rules.immaterial]
            ruling = ruling._replace(uncovered=ruling.uncovered + moved)
            skips = {"seam_skip": seam_skips(route, honest)}
        found = {"score": ruling.score(chosen), "uncovered": ruling.uncovered}
        return {**found, **skips, "typed_by": route.carried.get("typed_by") and str(route.carried["typed_by"])}

    scored = [{"id": entry.id, "score": None, "uncovered": [], **_attempt(score, entry)} for entry in entries]
    return {**_head("plan_scores", routes, scored), "mode": chosen, "routes": scored}


def list_deletions(
    routes: str | Path, *, table: str | Path | None = None, immaterial: str | Iterable[str] = (), observe: bool = True
) -> dict[str, Any]:
    """What `silr plans deletions --json` prints: every admissible deletion of every route that is not broken.

    Args:
        table: a reference table, by default the file's own, to report re-derived changes too.
        observe: fold each spliced route anew. That takes quadratic time, and the prediction only linear.
    """
    rules, entries = read_obligations(immaterial), list(read_entries(routes, table))
    rules.require_fields_in(_readable(entries))

    def sweep(entry: Entry) -> dict[str, Any]:
        return {"found": deletions_of(entry.route(), rules, entry.any_reference(), observe)}

    swept = [_attempt(sweep, entry) for entry in entries]
    deletions = [deletion for each in swept for deletion in each.get("found", ())]
    return {**_head("plan_deletions", routes, swept), "deletions": deletions}


def deletions_of(
    route: Route, rules: Obligations, reference: Reference | None, observe: bool = True
) -> list[dict[str, Any]]:
    observed = observations(route) if observe else {}
    # The predecessor still delivers what it did from where it did, so pricing and splicing commute.
    priced = reference.rederived(route) if reference else None
    rederived = priced and (observations(priced) if observe else {k: p.change for k, p in predictions(priced).items()})
    return [
        {
            "id": route.id,
            "k": k,
            "work": route.transitions[k].work,
            "predicted": prediction.change,
            "observed": observed.get(k),
            **asdict(prediction),
            "material": bool(rules.unpaid(route, retargeted(route, k))),
            "rederived": rederived[k] if rederived else None,
            "sign_flip": sign(rederived[k], route) * sign(prediction.change, route) < 0 if rederived else None,
        }
        for k, prediction in predictions(route).items()
    ]


def _readable(entries: Iterable[Entry]) -> Iterator[Route]:
    for entry in entries:
        with suppress(InputError):
            yield entry.route()


def _attempt(work: Callable[[Entry], dict[str, Any]], entry: Entry) -> dict[str, Any]:
    try:
        with located(entry.place):
            return {**work(entry), "error": None}
    except InputError as error:
        return {"error": str(error)}


def _head(kind: str, source: str | Path, results: Iterable[dict[str, Any]]) -> dict[str, Any]:
    return {"format": FORMAT, "kind": kind, "file": str(source), "errors": [r["error"] for r in results if r["error"]]}
