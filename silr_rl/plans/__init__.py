"""Staged plan scores, the deletion exploit, and typed-state gating (PCSC), after arXiv 2607.12986.

The names in `__all__` are the public API; docs/plans.md describes them.
"""

from silr_rl.plans.callback import build_dataset, reward_func
from silr_rl.plans.cohorts import write_cohort
from silr_rl.plans.optimisers import run_coauthor, run_optimiser
from silr_rl.plans.prose import type_plans
from silr_rl.plans.replay import replay_plans, run_forgeries
from silr_rl.plans.routes import Transition
from silr_rl.plans.scoring import list_deletions, score_plans
from silr_rl.plans.splices import run_ladder, run_splices

__all__ = [
    "Transition",
    "build_dataset",
    "list_deletions",
    "replay_plans",
    "reward_func",
    "run_coauthor",
    "run_forgeries",
    "run_ladder",
    "run_optimiser",
    "run_splices",
    "score_plans",
    "type_plans",
    "write_cohort",
]
