"""What programs may rely on. `public_surface.txt` only ever gains lines.

To add what is new, run this file: python tests/test_public_surface.py
"""

import inspect
from pathlib import Path

from typer.main import get_command

import everlearn
from everlearn import extending
from everlearn.bench.options import SCENARIO_OPTIONS
from everlearn.cli.app import app
from everlearn.encoders.options import EncoderOptions
from everlearn.methods.registry import METHODS

PINNED = Path(__file__).with_name("public_surface.txt")
HOOKS = ("begin_lesson", "loss", "before_step", "after_step", "end_lesson")


def parameters(name, function):
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
        default = "required" if parameter.default is parameter.empty else repr(parameter.default)
        if parameter.name != "self":
            yield f"{name}({parameter.name}) {place} {default}"


def python_names():
    for name in set(everlearn.__all__) - {"EverlearnError"}:
        yield from parameters(name, thing := getattr(everlearn, name))
        for member, function in inspect.getmembers(thing, inspect.isroutine):
            is_ours = str(getattr(function, "__module__", "")).startswith("everlearn")
            if is_ours and not member.startswith("_"):
                yield from parameters(f"{name}.{member}", function)
    yield from everlearn.__all__
    yield from (f"extending.{name}" for name in extending.__all__)
    yield from parameters("extending.register", extending.register)
    for hook in HOOKS:
        yield from parameters(f"extending.Method.{hook}", getattr(extending.Method, hook))


def commands():
    for name, command in get_command(app).commands.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        yield from (f"everlearn {name} {i} {each.name}" for i, each in enumerate(arguments))
        for flag in set(command.params) - set(arguments):
            yield from (f"everlearn {name} {word}" for word in (*flag.opts, *flag.secondary_opts))


def options():
    owners = {"encoder": EncoderOptions, **SCENARIO_OPTIONS}
    for name, entry in METHODS.items():
        if isinstance(entry.location, str):
            owners |= {f"{name} {task}": each for task, each in entry.options.items()}
    return (f"--set {owner} {key}" for owner, each in owners.items() for key in each.model_fields)


def surface():
    return {*python_names(), *commands(), *options()}


def test_nothing_that_was_released_is_gone_or_changed():
    # An argument that was required may gain a default.
    given = {f"{line.rpartition(' ')[0]} required" for line in surface()}
    assert set(PINNED.read_text().splitlines()) - surface() - given == set()


def test_all_that_is_public_is_pinned():
    assert surface() - set(PINNED.read_text().splitlines()) == set()


if __name__ == "__main__":
    lines = sorted({*PINNED.read_text().splitlines(), *surface()})
    PINNED.write_text("".join(f"{line}\n" for line in lines))
