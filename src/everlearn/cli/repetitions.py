"""`repetitions`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from everlearn.cli import arguments
from everlearn.cli.predicting import check_output, write_rows
from everlearn.cli.terminal import progress_bar, tell
from everlearn.errors import counted

_HEADING = ("path", "start", "end")


def repetitions(
    inputs: arguments.Inputs,
    like: Annotated[
        Path | None, Option(metavar="CLIP", help="One repetition, to show what to look for.")
    ] = None,
    model: Annotated[
        Path | None, Option(help="A model whose taught clips show where a repetition begins.")
    ] = None,
    output: Annotated[Path | None, Option(help="Write the CSV here.")] = None,
    plot: Annotated[
        Path | None, Option(help="Write an HTML page with each movement and its cuts here.")
    ] = None,
    angles: Annotated[
        bool, Option("--angles", help="Add the range of each main joint's angle, in degrees.")
    ] = False,
    with_columns: Annotated[
        list[str] | None,
        Option(
            "--with", metavar="COLUMN", help="Copy this column of the table. Repeat it for several."
        ),
    ] = None,
    skip_bad: arguments.SkipBad = False,
    path_column: arguments.PathColumn = None,
    encoding: arguments.Encoding = None,
) -> None:
    """Find each repetition in whole sets, as a table to score and teach."""
    if output:
        check_output(output, model, [*inputs, like])
    from everlearn import counting

    with progress_bar() as progress:
        found = counting.repetitions(
            inputs,
            like=like,
            model=model,
            plot=plot,
            with_columns=with_columns or (),
            skip_bad=skip_bad,
            path_column=path_column,
            encoding=encoding,
            progress=progress,
        )
    rows = []
    for each in found:
        cut = dict(
            zip(_HEADING, (_as_listed(each.path, output), each.start, each.end), strict=True)
        )
        copied = {f"given_{k}" if k in cut else k: cell for k, cell in each.columns.items()}
        rows.append(cut | copied | (each.range_columns() if angles else {}))
    write_rows(rows, _HEADING, output)
    written = " and ".join(str(path) for path in (output, plot) if path)
    tell(f"Found {counted(len(rows), 'repetition')}." + (f" Wrote {written}." if written else ""))


def _as_listed(path: str, table: Path | None) -> str:
    """A table's paths lead from its own folder."""
    if table is None or Path(path).is_absolute() or not Path(path).exists():
        return path
    whole = Path(path).parent.resolve() / Path(path).name
    folder = table.parent.resolve()
    return os.path.relpath(whole, folder) if whole.drive == folder.drive else str(whole)
