"""The `everlearn` command."""

import logging
import os
import sys
import warnings
from collections.abc import Callable
from functools import update_wrapper
from inspect import Parameter, Signature, signature
from io import TextIOWrapper
from typing import Annotated, Any, cast

import typer

from everlearn import __version__
from everlearn.cli import (
    arguments,
    bench,
    demo,
    editing,
    explaining,
    inspecting,
    predicting,
    publishing,
    repetitions,
    serving,
    teaching,
    tuning,
)
from everlearn.cli.remedies import Warnings, as_flags
from everlearn.cli.terminal import show, tell
from everlearn.errors import EverlearnError, reason
from everlearn.methods.plugins import load_plugin


def _with_plugins(command: Callable[..., None]) -> Callable[..., None]:
    """Any command may meet a model with a user's own method, so they all take that flag."""

    def run(plugin: list[str] | None, **own: Any) -> None:
        for name in plugin or ():
            load_plugin(name)
        command(**own)

    flag = Parameter("plugin", Parameter.KEYWORD_ONLY, default=None, annotation=arguments.Plugins)
    wrapped: Any = update_wrapper(run, command)
    wrapped.__signature__ = Signature([*signature(command).parameters.values(), flag])
    return wrapped


app = typer.Typer(
    help="Teach a vision model in instalments. It keeps what it learnt and none of the raw data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        show(f"everlearn {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


for command in (
    demo.demo,
    serving.serve,
    serving.token,
    teaching.learn,
    predicting.predict,
    predicting.evaluate,
    explaining.explain,
    repetitions.repetitions,
    inspecting.info,
    editing.undo,
    editing.forget,
    editing.correct,
    editing.rename,
    editing.set_options,
    editing.merge,
    editing.repair,
    tuning.tune,
    publishing.report,
    publishing.export,
    inspecting.methods,
    bench.bench,
):
    app.command(command.__name__.removesuffix("_options"))(_with_plugins(command))


def main() -> None:
    # The libraries' loading reports would bury our own messages.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    warnings.filterwarnings("ignore", module="PIL|openpyxl")
    # Labels may be in any script, whatever the locale says.
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    logging.getLogger("everlearn").handlers = [Warnings()]
    try:
        app(prog_name="everlearn")
    except EverlearnError as error:
        tell(f"error: {error.worded(as_flags)}")
        sys.exit(2)
    except OSError as error:  # a folder that may not be entered, or a full disk
        tell(f"error: {error.filename or 'a file'} cannot be used: {reason(error)}.")
        sys.exit(2)
