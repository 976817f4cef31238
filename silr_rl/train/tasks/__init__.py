"""What a run can train for. A new task is a subclass of `Task`, and its line here."""

from collections.abc import Mapping
from typing import Any

from silr_rl.errors import one_of
from silr_rl.train.tasks.answers import AnswersTask
from silr_rl.train.tasks.base import Task
from silr_rl.train.tasks.numeric import NumericTask
from silr_rl.train.tasks.operation import NumericOperationTask, OperationTask
from silr_rl.train.tasks.recovery import RecoveryTask

# By the keys `task` and `policy`.
TASKS: Mapping[str, Mapping[str, type[Task]]] = {
    "recovery": {"language_model": RecoveryTask, "numeric": NumericTask},
    "operation": {"language_model": OperationTask, "numeric": NumericOperationTask},
    "answers": {"language_model": AnswersTask},
}


def task_of(record: Mapping[str, Any]) -> type[Task]:
    """The task that a configuration, a summary or a comparison names."""
    by_policy = TASKS[one_of("task", record.get("task", "recovery"), TASKS)]
    return by_policy[one_of("policy", record.get("policy", "language_model"), by_policy)]
