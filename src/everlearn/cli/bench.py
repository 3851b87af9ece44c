"""`bench`."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Exit, Option

from everlearn.bench.options import SCENARIO_OPTIONS
from everlearn.cli import arguments
from everlearn.cli.terminal import progress_bar, show, show_json, show_table, tell
from everlearn.errors import counted
from everlearn.report import wording
from everlearn.runtime.options import TaskName


def bench(
    train: Annotated[Path | None, Argument(metavar="TRAIN", help="The data to teach.")] = None,
    test: Annotated[Path | None, Option(help="The data to test on.")] = None,
    scenario: Annotated[str | None, Option(help=f"{', '.join(SCENARIO_OPTIONS)}.")] = None,
    methods: Annotated[
        str, Option(help='Names with commas between, each as NAME or NAME:KEY=VALUE; or "all".')
    ] = "",
    out: Annotated[Path | None, Option(help="The run folder. Use it again to resume.")] = None,
    seeds: Annotated[int, Option(help="How many, counting from 0.")] = 3,
    encoder: arguments.EncoderName = None,
    settings: arguments.Settings = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="KEY=A,B,...", help="Run each value of an option.")
    ] = None,
    study: Annotated[
        list[str] | None, Option(help="A paper's study, such as ablations or memory-size.")
    ] = None,
    preset: Annotated[str | None, Option(help="A published protocol, such as mtl-aqa.")] = None,
    root: Annotated[Path | None, Option(help="The folder of the preset's data set.")] = None,
    parts: Annotated[str, Option(help="Only these of its sports, actions or domains.")] = "",
    check: Annotated[
        bool, Option("--check", help="Read the data and list the lessons; train nothing.")
    ] = False,
    cache: Annotated[
        Path | None, Option(help="Keep the frozen layers' outputs here, for later commands.")
    ] = None,
    report: Annotated[bool, Option(help="Also write report.html and its plots.")] = True,
    task: arguments.Task = None,
    as_json: arguments.AsJson = False,
    device: arguments.Device = "auto",
    jobs: arguments.Jobs = 1,
    scheduler: arguments.Scheduler = None,
    path_column: arguments.PathColumn = None,
    target_column: arguments.TargetColumn = None,
    encoding: arguments.Encoding = None,
) -> None:
    """Compare methods on your own data, or under a published protocol."""
    options, swept = arguments.parse_settings(settings), arguments.parse_settings(sweep, "--sweep")
    from everlearn.bench.api import benchmark

    with progress_bar() as progress:
        results = benchmark(
            train,
            test,
            scenario=scenario,
            methods=methods,
            out=out,
            seeds=seeds,
            encoder=encoder,
            options=options,
            sweep={key: [v.strip() for v in values.split(",")] for key, values in swept.items()},
            studies=study or (),
            preset=preset,
            root=root,
            parts=parts,
            check=check,
            cache=cache,
            report=report,
            task=cast(TaskName | None, task),
            path_column=path_column,
            target_column=target_column,
            encoding=encoding,
            device=device,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    (show_json if as_json else _show_lessons if check else _show_results)(results)
    if not check:
        tell(f"The {'report, ' if report else ''}matrices, predictions and settings are in {out}.")
    if results.get("failures"):
        raise Exit(1)


def _show_lessons(checked: Any) -> None:
    runs = counted(len(checked["variants"]) * checked["seeds"], "run")
    show(f"Every input can be read. There would be {runs}; the first has these lessons.")
    rows = [(row["name"], row["train"], row["test"]) for row in checked["lessons"]]
    show_table([("lesson", "train", "test"), *rows], indent="  ")


def _show_results(results: Any) -> None:
    show(wording.comparison_title(results))
    show_table(wording.comparison(results))
    if gaps := wording.gaps(results):
        show()
        show_table(gaps)
