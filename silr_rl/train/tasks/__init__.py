"""What a run can train for. A new task is a subclass of `Task`, and its line here."""

from collections.abc import Mapping
from typing import Any

from silr_rl.errors import one_of
from silr_rl.train.tasks.answers import AnswersTask
from silr_rl.train.tasks.base import Task
from silr_rl.train.tasks.recovery import RecoveryTask

TASKS: Mapping[str, type[Task]] = {"recovery": RecoveryTask, "answers": AnswersTask}


def task_of(record: Mapping[str, Any]) -> type[Task]:
    """The task that a configuration, a summary or a comparison names."""
    return TASKS[one_of("task", record.get("task", "recovery"), TASKS)]
