"""The tasks by name."""

from everlearn.runtime.options import TaskName
from everlearn.tasks.base import Task
from everlearn.tasks.label import LabelTask
from everlearn.tasks.score import ScoreTask

TASKS: dict[TaskName, type[Task]] = {"score": ScoreTask, "label": LabelTask}
