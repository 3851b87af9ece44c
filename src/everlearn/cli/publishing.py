"""`report` and `export`, which turn a model or a benchmark into a file for others."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from everlearn.cli import arguments
from everlearn.cli.terminal import progress_bar, show
from everlearn.errors import EverlearnError
from everlearn.runtime.files import checked_output
from everlearn.store.manifest import holds_model


def report(
    folder: Annotated[
        Path, Argument(metavar="MODEL|RUN_DIR", help="A model, or a benchmark's run folder.")
    ],
    output: Annotated[Path, Option(help="The HTML file to write.")] = Path("report.html"),
    data: Annotated[Path | None, Option(help="Test a model on this data.")] = None,
    thumbnails: Annotated[
        bool, Option("--thumbnails", help="Put pictures of the worst mistakes on the page.")
    ] = False,
    date_column: Annotated[
        str | None, Option(help='To follow each subject over time: the dates, if not "date".')
    ] = None,
    repetitions: Annotated[
        bool, Option("--repetitions", help="Cut each whole set in the data into its repetitions.")
    ] = False,
    plots: Annotated[Path | None, Option(help="Also save each plot in this folder.")] = None,
    encoder: arguments.EncoderCopy = None,
    device: arguments.Device = "auto",
    skip_bad: arguments.SkipBad = False,
    path_column: arguments.PathColumn = None,
    target_column: arguments.TargetColumn = None,
    encoding: arguments.Encoding = None,
) -> None:
    """Write one HTML page on a model or a benchmark."""
    from everlearn.report.benchmark_files import BenchmarkFiles

    checked_output(output, ".html", ".htm")
    if holds_model(folder):
        from everlearn.learner import Learner

        with progress_bar() as progress:
            Learner.load(folder, encoder=encoder, device=device, progress=progress).report(
                output,
                data,
                thumbnails=thumbnails,
                date_column=date_column,
                repetitions=repetitions,
                plots=plots,
                skip_bad=skip_bad,
                path_column=path_column,
                target_column=target_column,
                encoding=encoding,
            )
    elif not BenchmarkFiles.are_in(folder):
        raise EverlearnError(f"{folder} is neither a model nor a benchmark's run folder.")
    elif data or thumbnails:
        raise EverlearnError(f"--data and --thumbnails are for a model; {folder} is a benchmark.")
    else:
        from everlearn.report.benchmark import benchmark_page

        benchmark_page(folder).write(output, plots)
    show(f"Wrote {output}.")


def export(
    model: arguments.ModelFolder,
    output: Annotated[
        Path, Argument(metavar="FOLDER|OUT.onnx", help="A new folder, or an ONNX file.")
    ],
    encoder: arguments.EncoderCopy = None,
) -> None:
    """Write a model that only answers, to hand on. As ONNX, it predicts without torch."""
    from everlearn.learner import Learner

    difference = Learner.load(model, encoder=encoder, device="cpu").export(output)
    if output.is_dir():
        show(f"Wrote {output}. It gives answers, and holds nothing of the lessons but its weights.")
        return
    show(f"Wrote {output}. In ONNX Runtime it differs from the model by at most {difference:.1g}.")
