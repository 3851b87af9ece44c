"""Plain fine-tuning, the lower bound."""

from everlearn.methods.base import Method
from everlearn.methods.options import Training
from everlearn.tasks.base import Head


class Finetune(Method[Training, Head]):
    """Trains on each lesson in turn with the task's own loss, and guards nothing."""
