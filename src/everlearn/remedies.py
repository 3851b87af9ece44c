"""What a user can ask for in order to go on. Each way in words the request in its own terms."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple


class Remedy(NamedTuple):
    purpose: str
    """It completes a sentence that begins with "To"."""
    arguments: Mapping[str, Any]
    """As Python's keywords. The user must choose a value that is `...`."""
    call: str = ""
    """The method of `Learner` that takes them, if it is not the one that was just called."""


Speller = Callable[[Remedy], str | None]
"""Says how to ask for a remedy, or gives None where that way in cannot."""


def to(purpose: str, call: str = "", **arguments: Any) -> Remedy:
    return Remedy(purpose, arguments, call)


def in_python(remedy: Remedy) -> str:
    keywords = [f"{name}={_literal(value)}" for name, value in remedy.arguments.items()]
    if remedy.call:
        return f"call {remedy.call}({', '.join(keywords)})"
    return f"pass {' and '.join(keywords)}"


def unspoken(remedy: Remedy) -> None:
    """For a page, which has buttons instead, and for a report."""


def with_remedies(text: str, remedies: Iterable[Remedy], spell: Speller) -> str:
    sentences = [f"To {each.purpose}, {how}." for each in remedies if (how := spell(each))]
    if not sentences:
        return text
    if "\n" in text:
        return "\n".join([text, *sentences])
    return " ".join([f"{text.removesuffix('.')}.", *sentences])


def _literal(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_literal(own)}" for key, own in value.items()) + "}"
    return "..." if value is ... else repr(value)
