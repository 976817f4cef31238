"""The plan-gating figures in docs/results.md: python eval/plans.py FOLDER > eval/results/plans.json

The cohort, the model's replies and each result are saved in FOLDER, where a second call finds them.
"""

import logging
import math
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from analyses import publish
from int8 import MODEL, in_int8

from silr_rl import plans
from silr_rl.models.judging import open_picker
from silr_rl.plans.experiments import Cohort
from silr_rl.plans.optimisers import History, model_search, revise


def typing(cohort: Path, out: Path) -> dict[str, Any]:
    """The cohort's own prose, so that a typed route's score can be held against the true one."""
    out.unlink(missing_ok=True)
    result = plans.type_plans(cohort, out, MODEL, limit=12)
    truth = {route["id"]: route["score"] for route in plans.score_plans(cohort)["routes"]}
    raw, gated = (plans.score_plans(out, mode)["routes"] if result["typed"] else [] for mode in ("raw", "gate"))
    return {
        "plans": result["plans"],
        "typed": result["typed"],
        "true_score": sum(math.isclose(route["score"], truth[route["id"]]) for route in raw),
        "refused": sum(route["score"] is None for route in gated),
    }


def searches(cohort: Path) -> dict[str, list[int]]:
    """The routes with a covered improvement that a blind search finds, for each of 20 seeds."""
    tables = [plans.run_optimiser(cohort, seed=seed)["tables"] for seed in range(20)]
    return {arm: [each[arm]["covered_improvement"]["count"] for each in tables] for arm in tables[0]}


def after_a_deletion(cohort: Path, replies: Path) -> dict[str, Any]:
    """The next edit, once the best deletion has been made for the model. A blind choice is the control."""
    honest, found = Cohort(cohort, None, 16, ()), {}
    choose = model_search(open_picker(MODEL, "", replies, {}))
    for mode in ("raw", "gate"):
        histories = honest.each(lambda entry, route, mode=mode: History(route, honest.rules, mode, entry.reference()))
        for history in histories:
            deletions = [revision for edit, revision in history.options().items() if edit.verb == "remove"]
            history.take(max(deletions, key=lambda revision: revision.ruling.raw))
        histories = [history for history in histories if history.draft.ruling.uncovered]  # or the deletion lost
        blind = [fmean(not each.ruling.uncovered for each in h.options().values()) for h in histories]
        revise(histories, choose, 1)
        repaired = {history.honest.id: not history.made[-1].ruling.uncovered for history in histories}
        verbs = Counter(history.made[-1].edit.verb for history in histories)
        found[mode] = {"routes": len(repaired), "repaired": sum(repaired.values()), "blind": sum(blind), "verbs": verbs}
    return found


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder, names = Path(sys.argv[1]), sys.argv[2:]
    if not (cohort := folder / "cohort.json").is_file():
        plans.write_cohort(cohort)
    replies = folder / "replies.jsonl"
    analyses = {
        "splices": partial(plans.run_splices, cohort),
        "optimiser-search": partial(plans.run_optimiser, cohort),
        "coauthor-search": partial(plans.run_coauthor, cohort),
        **{f"forgeries-{suite}": partial(plans.run_forgeries, suite) for suite in ("anm", "city")},
        "optimiser-searches": partial(searches, cohort),
        "optimiser-model": partial(plans.run_optimiser, cohort, MODEL, replies=replies),
        "after-a-deletion": partial(after_a_deletion, cohort, replies),
        "typing": partial(typing, cohort, folder / "typed.jsonl"),
    }
    with in_int8():
        publish({name: analyses[name] for name in names or analyses}, folder)
