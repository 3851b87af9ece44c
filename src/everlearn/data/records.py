"""From an input and its named values, however they were stored, to a sample."""

from everlearn.data.values import RecordParser

__all__ = ["RecordParser"]
