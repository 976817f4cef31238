"""Evidence-locked answer selection (EL-DGR) and the seven-channel reward (RA-MSD), after arXiv 2608.07813.

The names in `__all__` are the public API; docs/answers.md describes them.
"""

from silr_rl.answers.audit import select_answers
from silr_rl.answers.building import build_pool
from silr_rl.answers.callback import build_dataset, reward_func
from silr_rl.answers.diagnostics import score_steps

__all__ = ["build_dataset", "build_pool", "reward_func", "score_steps", "select_answers"]
