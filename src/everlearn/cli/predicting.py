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
    repetitions: Annotated[
        bool, Option("--repetitions", help="Answer for each repetition in whole sets.")
    ] = False,
    like: Annotated[
        Path | None, Option(metavar="CLIP", help="One repetition, to show what to look for.")
    ] = None,
    encoder: arguments.EncoderCopy = None,
    device: arguments.Device = "auto",
    skip_bad: arguments.SkipBad = False,
    path_column: arguments.PathColumn = None,
    encoding: arguments.Encoding = None,
) -> None:
    """Predict a score or a label for each input, as CSV."""
    if output:
        check_output(output, model, [*inputs, like])
    from everlearn.learner import Learner

    with progress_bar() as progress:
        learner = Learner.load(model, encoder=encoder, device=device, progress=progress)
        predictions = learner.predict_rows(
            inputs,
            with_columns or (),
            review=review,
            repetitions=repetitions,
            like=like,
            skip_bad=skip_bad,
            path_column=path_column,
            encoding=encoding,
        )
    info = learner.info()
    scores = [] if "classes" in info else list(info.get("score_ranges") or ["score"])
    write_rows(predictions, ["input", *(scores or ["label"]), "start", "end"], output)
    if (repetitions or like) and not review:
        from everlearn.report.sets import summaries

        for summary in summaries(predictions, scores):
            tell(summary)
    if output:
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


def check_output(output: Path, model: Path | None, inputs: Sequence[Path | None]) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise EverlearnError(f"{output} cannot be written: it is not a file in an existing folder.")
    is_models = model and output.resolve().parent == model.resolve() and output.suffix != ".csv"
    if is_models or output.resolve() in (path.resolve() for path in inputs if path):
        raise EverlearnError(f"{output} is an input or part of the model. Choose another --output.")


def _figure(value: float | None) -> str:
    return (
        "undefined" if value is None else str(value) if isinstance(value, int) else f"{value:.4g}"
    )


def write_rows(rows: Sequence[dict[str, Any]], heading: Sequence[str], output: Path | None) -> None:
    """As CSV, with every column that any row has. `heading` stands in where there is no row."""
    names = list(dict.fromkeys(name for row in rows for name in row)) or heading
    text = io.StringIO()
    write_csv(text, [names, *(map(row.get, names) for row in rows)])
    if output is None:
        sys.stdout.write(text.getvalue())
        return
    with atomic_output(output) as partial:
        partial.write_text(text.getvalue(), encoding="utf-8")
