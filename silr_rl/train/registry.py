"""The tasks and learners, by the keys `task` and `policy`. A class is imported only once a run needs it."""

from collections.abc import Mapping
from typing import Any

from silr_rl.errors import one_of
from silr_rl.train.measures import ACCURACY, CLEAN_TICKS, RECOVERY, Measures

TASKS: dict[str, tuple[str, Measures]] = {
    "recovery": ("silr_rl.train.tasks.recovery:RecoveryTask", RECOVERY),
    "operation": ("silr_rl.train.tasks.operation:OperationTask", CLEAN_TICKS),
    "answers": ("silr_rl.train.tasks.answers:AnswersTask", ACCURACY),
}
# Each policy has one learner for each kind of task that it can be trained for.
LEARNERS: dict[str, list[str]] = {
    "language_model": ["silr_rl.train.learners.agent:Agent", "silr_rl.train.learners.respondent:Respondent"],
    "numeric": ["silr_rl.train.learners.numeric:Numeric"],
}
# Defaults that were tuned for one task with one policy; docs/results.md has what each is worth.
TUNED: Mapping[tuple[str, str], Mapping[str, Any]] = {
    ("recovery", "numeric"): {"horizon": 8, "numeric.exploration": 0.02},
}


def measures_of(record: Mapping[str, Any]) -> Measures:
    """Of the task that a configuration, a summary or a comparison names."""
    return TASKS[one_of("task", record.get("task"), TASKS)][1]
