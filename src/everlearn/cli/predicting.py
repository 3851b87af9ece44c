"""`predict` and `evaluate`."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from everlearn.cli import arguments
from everlearn.cli.terminal import progress_bar, show, show_json, show_table, tell
from everlearn.errors import EverlearnError, counted
from everlearn.report.text import write_csv
from everlearn.runtime.files import atomic_output


def predict(
    model: arguments.ModelFolder,
    inputs: arguments.Inputs,
    output: Annotated[Path | None, Option(help="Write the CSV here.")] = None,
    with_columns: Annotated[
        list[str] | None,
        Option(
            "--with", metavar="COLUMN", help="Copy this column of the table. Repeat it for several."
        ),
    ] = None,
    review: Annotated[
        bool, Option("--review", help="Put the inputs that are most worth labelling first.")
    ] = False,
    encoder: arguments.EncoderCopy = None,
    device: arguments.Device = "auto",
    skip_bad: arguments.SkipBad = False,
    path_column: arguments.PathColumn = None,
    encoding: arguments.Encoding = None,
) -> None:
    """Predict a score or a label for each input, as CSV."""
    if output:
        _check_output(output, model, inputs)
    from everlearn.learner import Learner

    with progress_bar() as progress:
        learner = Learner.load(model, encoder=encoder, device=device, progress=progress)
        predictions = learner.predict_rows(
            inputs,
            with_columns or (),
            review=review,
            skip_bad=skip_bad,
            path_column=path_column,
            encoding=encoding,
        )
    if output is None:
        sys.stdout.write(_as_csv(predictions))
        return
    with atomic_output(output) as partial:
        partial.write_text(_as_csv(predictions), encoding="utf-8")
    tell(f"Wrote {counted(len(predictions), 'prediction')} to {output}.")


def evaluate(
    model: arguments.ModelFolder,
    data: arguments.Data,
    as_json: arguments.AsJson = False,
    encoder: arguments.EncoderCopy = None,
    device: arguments.Device = "auto",
    skip_bad: arguments.SkipBad = False,
    path_column: arguments.PathColumn = None,
    target_column: arguments.TargetColumn = None,
    encoding: arguments.Encoding = None,
) -> None:
    """Measure a model on data whose scores or labels are known."""
    from everlearn.learner import Learner

    with progress_bar() as progress:
        metrics = Learner.load(model, encoder=encoder, device=device, progress=progress).evaluate(
            data,
            skip_bad=skip_bad,
            path_column=path_column,
            target_column=target_column,
            encoding=encoding,
        )
    if as_json:
        show_json(metrics)
        return
    if each := metrics.get("per_target"):
        keys = [*dict.fromkeys(key for own in each.values() for key in own)]
        show_table(
            [
                ("", *each),
                *((key, *(_figure(own.get(key)) for own in each.values())) for key in keys),
            ]
        )
        return
    groups = {name: value for name, value in metrics.items() if isinstance(value, dict)}
    show_table((name, _figure(value)) for name, value in metrics.items() if name not in groups)
    for name, shares in groups.items():
        if shares:
            show(f"\naccuracy {name.replace('_', ' ')}")
            show_table(((group, _figure(share)) for group, share in shares.items()), indent="  ")


def _check_output(output: Path, model: Path, inputs: Sequence[Path]) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise EverlearnError(f"{output} cannot be written: it is not a file in an existing folder.")
    is_models = output.resolve().parent == model.resolve() and output.suffix != ".csv"
    if is_models or output.resolve() in map(Path.resolve, inputs):
        raise EverlearnError(f"{output} is an input or part of the model. Choose another --output.")


def _figure(value: float | None) -> str:
    return (
        "undefined" if value is None else str(value) if isinstance(value, int) else f"{value:.4g}"
    )


def _as_csv(rows: Sequence[dict[str, Any]]) -> str:
    text = io.StringIO()
    write_csv(text, [rows[0], *(row.values() for row in rows)])
    return text.getvalue()
