"""`explain`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from everlearn.cli import arguments
from everlearn.cli.terminal import progress_bar, show, show_json, show_table, tell
from everlearn.report import wording

_REASONS_SHOWN = 5


def explain(
    model: arguments.ModelFolder,
    inputs: arguments.Inputs,
    output: Annotated[Path | None, Option(help="Write an HTML page with pictures here.")] = None,
    as_json: arguments.AsJson = False,
    names: Annotated[
        str | None,
        Option(help="Joints or channels, with commas, or a skeleton that was not recognised."),
    ] = None,
    encoder: arguments.EncoderCopy = None,
    device: arguments.Device = "auto",
    skip_bad: arguments.SkipBad = False,
    path_column: arguments.PathColumn = None,
    encoding: arguments.Encoding = None,
) -> None:
    """Say which parts of each input moved its answer most."""
    from everlearn.learner import Learner

    with progress_bar() as progress:
        learner = Learner.load(model, encoder=encoder, device=device, progress=progress)
        explanations = learner.explain(
            inputs,
            output,
            names=names,
            skip_bad=skip_bad,
            path_column=path_column,
            encoding=encoding,
        )
    if output:
        tell(f"Wrote {output}.")
    if as_json:
        show_json(explanations)
        return
    show(wording.effects(learner.info()))
    for fields in explanations:
        show(f"\n{fields['input']}: {wording.answer(fields)}")
        reasons = fields["reasons"][:_REASONS_SHOWN]
        show_table(
            ((f"{reason['effect']:+.3g}", reason["part"]) for reason in reasons), indent="  "
        )
