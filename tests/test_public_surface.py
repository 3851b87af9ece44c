"""What programs may rely on: the names that the user docs show.

`public_surface.txt` loses a line only with an upgrade step in the changelog. To add what the docs
have gained, run this file: python tests/test_public_surface.py
"""

import inspect
import re
from pathlib import Path

from typer.main import get_command

import everlearn
from everlearn import extending
from everlearn.bench.options import SCENARIO_OPTIONS
from everlearn.cli.app import app
from everlearn.encoders.options import EncoderOptions
from everlearn.methods.registry import METHODS

ROOT = Path(__file__).parents[1]
PINNED = Path(__file__).with_name("public_surface.txt")
HOOKS = ("begin_lesson", "loss", "before_step", "after_step", "end_lesson")


def shown_in_the_docs():
    """The words of their code, with flags also as the keywords of the same name."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    text = "".join(page.read_text("utf-8") for page in pages if page.stem != "architecture")
    code = re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL)
    code += [example.read_text("utf-8") for example in ROOT.glob("examples/*.py")]
    words = set(re.findall(r"--[\w-]+|\w+", " ".join(code)))
    return words | {word[2:].replace("-", "_") for word in words if word.startswith("--")}


def parameters(name, function):
    yield name.rpartition(".")[2], name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
        if parameter.name != "self":
            yield parameter.name, f"{name}({parameter.name}) {place}"


def python_names():
    for name in everlearn.__all__:
        yield name, name
        if not callable(thing := getattr(everlearn, name)) or name == "EverlearnError":
            continue
        yield from parameters(name, thing)
        for member, function in inspect.getmembers(thing, inspect.isroutine):
            is_ours = str(getattr(function, "__module__", "")).startswith("everlearn")
            if is_ours and not member.startswith("_"):
                yield from parameters(f"{name}.{member}", function)
    yield from ((name, f"extending.{name}") for name in extending.__all__)
    yield from parameters("extending.register", extending.register)
    for hook in HOOKS:
        yield from parameters(f"extending.Method.{hook}", getattr(extending.Method, hook))


def commands():
    for name, command in get_command(app).commands.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        yield from ((name, f"everlearn {name} {i} {p.name}") for i, p in enumerate(arguments))
        for flag in set(command.params) - set(arguments):
            yield from ((word, f"everlearn {name} {word}") for word in flag.opts)


def options():
    owners = {"encoder": EncoderOptions, **SCENARIO_OPTIONS}
    for name, entry in METHODS.items():
        if isinstance(entry.location, str):
            owners |= {f"{name} {task}": each for task, each in entry.options.items()}
    for owner, each in owners.items():
        yield from ((key, f"--set {owner} {key}") for key in each.model_fields)


def surface():
    """Each line, with the word by which the docs would show it."""
    return [*python_names(), *commands(), *options()]


def documented():
    words = shown_in_the_docs()
    return {line for word, line in surface() if word in words}


def pinned():
    return set(PINNED.read_text().splitlines())


def test_nothing_that_was_released_is_gone_or_moved():
    assert pinned() - {line for _, line in surface()} == set()


def test_all_that_the_docs_show_is_pinned():
    assert documented() - pinned() == set()


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | documented())))
