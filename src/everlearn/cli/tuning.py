"""`tune`."""

from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from everlearn.cli import arguments
from everlearn.cli.terminal import progress_bar, show, show_json
from everlearn.errors import counted
from everlearn.runtime.options import TaskName

_ADVICE = {
    "helped": "Tuning helped. Create a model with --encoder {out}.",
    "harmed": "Tuning did harm. Stay with the original encoder.",
    "no clear difference": "That is no clear difference: on so few subjects, it may be chance.",
}


def tune(
    out: Annotated[Path, Argument(metavar="ENCODER_OUT", help="A new folder for the encoder.")],
    data: arguments.Data,
    encoder: arguments.EncoderName = None,
    task: arguments.Task = None,
    settings: arguments.Settings = None,
    seed: Annotated[int, Option(help="For the order of the samples.")] = 0,
    device: arguments.Device = "auto",
    as_json: arguments.AsJson = False,
    skip_bad: arguments.SkipBad = False,
    path_column: arguments.PathColumn = None,
    target_column: arguments.TargetColumn = None,
    subject_column: arguments.SubjectColumn = None,
    encoding: arguments.Encoding = None,
) -> None:
    """Adapt an encoder once to your images or videos, for use as --encoder."""
    from everlearn import tuning

    with progress_bar() as progress:
        outcome = tuning.tune(
            out,
            data,
            task=cast(TaskName | None, task),
            encoder=encoder,
            options=arguments.parse_settings(settings),
            seed=seed,
            device=device,
            skip_bad=skip_bad,
            path_column=path_column,
            target_column=target_column,
            subject_column=subject_column,
            encoding=encoding,
            progress=progress,
        )
    if as_json:
        show_json(outcome)
        return
    name, form = ("accuracy", ".0%") if outcome["metric"] == "accuracy" else ("mean error", ".3g")
    show(f"Tuned on {counted(outcome['tuned_on'], 'sample')}, and wrote {out}.")
    show(
        f"On {counted(outcome['n'], 'sample')} held out by {outcome['by']}, the {name} went from "
        f"{outcome['before']:{form}} to {outcome['after']:{form}}."
    )
    show(_ADVICE[outcome["verdict"]].format(out=out))
