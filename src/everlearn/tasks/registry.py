"""The tasks by name."""

from everlearn.runtime.options import TaskName
from everlearn.store.records import ModelRecord
from everlearn.tasks.base import Task
from everlearn.tasks.label import LabelTask
from everlearn.tasks.score import ScoreTask
from everlearn.tasks.scores import ScoresTask

TASKS: dict[TaskName, type[Task]] = {"score": ScoreTask, "label": LabelTask}


def untaught_task(record: ModelRecord) -> Task:
    if record.task == "label":
        return LabelTask()
    task = ScoreTask(scale=record.options.get("scale"))
    return (
        ScoresTask(each=dict.fromkeys(record.score_columns, task)) if record.score_columns else task
    )
