"""Writes reference.md from the public docstrings. `make reference` runs it."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path
from textwrap import dedent, fill
from typing import Any

import everlearn
from everlearn import extending

PAGE = Path(__file__).with_suffix(".md")
HEAD = """\
# Python reference

<!-- Built from the docstrings by `make reference`. Change those, and not this page. -->

These names are public, and keep working in later releases. Other modules may change. Import them
from `everlearn`, or from `everlearn.extending` where their heading says so. Bad input raises
`EverlearnError`, and warnings go to the logger `everlearn`.

In the examples, `learner` is `Learner.load("model")`, a model that was taught the scored squats in
`week1.csv`. `new.npy` is one squat, `set.npy` is a set of three, and `sets.csv` lists whole sets
with their subjects and dates. The model `animals` knows cats and dogs. `x` is an array of 40 rows,
with its `scores` and `labels`. [Data](data.md) describes every form of input.
"""
FIRST = ("Learner", "repetitions", "tune", "benchmark", "EverlearnClassifier", "EverlearnRegressor")
COLUMNS = {"Args": "parameter", "Attributes": "name", "Hooks": "hook"}


def public() -> Iterator[tuple[str, Any]]:
    for name in dict.fromkeys([*FIRST, *everlearn.__all__]):
        yield name, (thing := getattr(everlearn, name))
        if name in FIRST and inspect.isclass(thing):
            for member, function in vars(thing).items():
                if inspect.isfunction(inspect.unwrap(function)) and not member.startswith("_"):
                    yield f"{name}.{member}", getattr(thing, member)
    yield "extending", extending
    yield "extending.Method", extending.Method
    yield "extending.register", extending.register


def parameters(thing: Any) -> list[inspect.Parameter]:
    own = inspect.signature(thing).parameters.values()
    return [each.replace(annotation=each.empty) for each in own if each.name != "self"]


def sections(thing: Any) -> dict[str, str]:
    """A docstring's parts by their headings. The opening has an empty one."""
    opening, *rest = re.split(r"^(\w+):\n", inspect.cleandoc(thing.__doc__), flags=re.MULTILINE)
    pairs = zip(["", *rest[::2]], [opening, *rest[1::2]], strict=True)
    return {heading: dedent(text).strip() for heading, text in pairs}


def entries(section: str) -> Iterator[tuple[list[str], str]]:
    """The names that each entry begins with, and its text."""
    for entry in filter(None, re.split(r"\n(?! )", section)):
        names, text = entry.split(": ", 1)
        yield names.split(", "), " ".join(text.split())


def described(name: str, thing: Any) -> Iterator[str]:
    """As blocks of Markdown."""
    yield f"{'###' if '.' in name else '##'} {name}"
    if callable(thing) and not is_dataclass(thing) and thing is not everlearn.EverlearnError:
        call = f"{name.rpartition('.')[2]}{inspect.Signature(parameters(thing))}"
        yield f"```text\n{fill(call, 100, subsequent_indent='    ')}\n```"
    for heading, text in sections(thing).items():
        if heading in COLUMNS:
            rows = (f"| `{'`, `'.join(names)}` | {words} |" for names, words in entries(text))
            yield "\n".join([f"| {COLUMNS[heading]} | meaning |", "|---|---|", *rows])
        elif heading == "Example":
            yield f"```pycon\n{text}\n```"
        else:
            yield f"**{heading}:** {text}" if heading else text


def page() -> str:
    things = dict(public())
    contents = ", ".join(f"[`{name}`](#{name.lower()})" for name in things if "." not in name)
    blocks = (block for name, thing in things.items() for block in described(name, thing))
    return "\n\n".join([HEAD.strip(), fill(contents, 100), *blocks]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
