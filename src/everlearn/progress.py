"""A learner that was pickled in format 1 looks for `silent` here."""

from everlearn.runtime.progress import silent

__all__ = ["silent"]
