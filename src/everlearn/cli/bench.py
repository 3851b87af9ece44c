"""`bench`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

from everlearn.bench.description import read_description
from everlearn.bench.options import SCENARIO_OPTIONS
from everlearn.cli import arguments
from everlearn.cli.terminal import progress_bar, show, show_json, show_table, tell
from everlearn.errors import EverlearnError, counted, listed
from everlearn.report import comparison


def bench(
    context: Context,
    train: Annotated[
        Path | None,
        Argument(
            metavar="TRAIN", help="The data to teach, or a .toml file that describes the run."
        ),
    ] = None,
    to_teach: Annotated[
        Path | None, Option("--train", help="The data to teach, where TRAIN is a .toml file.")
    ] = None,
    test: Annotated[Path | None, Option(help="The data to test on.")] = None,
    scenario: Annotated[
        str | None, Option(help=f"One or more of {', '.join(SCENARIO_OPTIONS)}.")
    ] = None,
    methods: Annotated[
        str, Option(help='Names with commas between, each as NAME or NAME:KEY=VALUE; or "all".')
    ] = "",
    out: Annotated[Path | None, Option(help="The run folder. Use it again to resume.")] = None,
    seeds: Annotated[
        str,
        Option(
            metavar="N|A,B,...",
            help='How many, counting from 0. With a comma, the seeds themselves: "7,42" or "42,".',
        ),
    ] = "3",
    encoder: arguments.EncoderName = None,
    settings: arguments.Settings = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="KEY=A,B,...", help="Run each value of an option.")
    ] = None,
    tune: Annotated[
        list[str] | None,
        Option(
            metavar="[METHOD:]KEY=A,B,...", help="Choose a value on folds of the training data."
        ),
    ] = None,
    trials: Annotated[int, Option(help="Settings that each method may try in tuning.")] = 12,
    tuning_folds: Annotated[int, Option(help="Folds that each such trial is run on.")] = 3,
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
    keep_models: Annotated[
        bool, Option("--keep-models", help="Also save each run's last model in the run folder.")
    ] = False,
    report: Annotated[bool, Option(help="Also write report.html and its plots.")] = True,
    plot: Annotated[str, Option(help="The methods to plot. Default: the first that fit.")] = "",
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Also write losses and curves for TensorBoard.")
    ] = False,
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
    flags: dict[str, Any] = {
        "test": test,
        "scenario": scenario,
        "methods": methods,
        "out": out,
        "seeds": _seeds(seeds),
        "encoder": encoder,
        "trials": trials,
        "tuning_folds": tuning_folds,
        "preset": preset,
        "root": root,
        "parts": parts,
        "cache": cache,
        "keep_models": keep_models,
        "report": report,
        "plot": plot,
        "tensorboard": tensorboard,
        "task": task,
        "path_column": path_column,
        "target_column": target_column,
        "encoding": encoding,
    }
    run = _described(train, to_teach)
    run |= {name: value for name, value in flags.items() if _was_typed(context, name)}
    run |= {"study": study, "studies": ()} if study else {}
    run["options"] = run.get("options", {}) | arguments.parse_settings(settings)
    for name, texts in (("sweep", sweep), ("tune", tune)):
        run[name] = run.get(name, {}) | _grid(texts, f"--{name}")
    from everlearn.bench.api import benchmark

    with progress_bar() as progress:
        results = benchmark(
            **run, check=check, device=device, jobs=jobs, scheduler=scheduler, progress=progress
        )
    (show_json if as_json else _show_lessons if check else _show_results)(results)
    if reused := results.get("reused"):
        names = listed(dict.fromkeys(each["method"] for each in reused))
        tell(f"Reused {counted(len(reused), 'finished run')}, of {names}.")
    if not check:
        page = "report, " if run.get("report", True) else ""
        tell(f"The {page}matrices, predictions and settings are in {run['out']}.")
    if results.get("failures"):
        raise Exit(1)


def _described(train: Path | None, to_teach: Path | None) -> dict[str, Any]:
    if train and train.suffix.casefold() == ".toml":
        return read_description(train) | ({"train": to_teach} if to_teach else {})
    if train and to_teach:
        raise EverlearnError(f"both {train} and --train {to_teach} name the data to teach.")
    return {"train": train or to_teach}


def _seeds(text: str) -> int | list[int]:
    try:
        return [int(seed) for seed in text.split(",") if seed.strip()] if "," in text else int(text)
    except ValueError:
        raise EverlearnError(f'--seeds takes whole numbers, and not "{text}".') from None


def _was_typed(context: Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _grid(texts: list[str] | None, flag: str) -> dict[str, list[str]]:
    """A method's name before the key keeps its hyphens."""
    grid = {}
    for text in texts or ():
        start = text[: text.partition("=")[0].rfind(":") + 1]
        ((key, values),) = arguments.parse_settings([text.removeprefix(start)], flag).items()
        grid[start + key] = [value.strip() for value in values.split(",")]
    return grid


def _show_lessons(checked: Any) -> None:
    show("Every input can be read.")
    for each in checked.get("scenarios", {"": checked}).values():
        runs = counted(len(each["variants"]) * each["seeds"], "run")
        show(f"The {each['scenario']} scenario would have {runs}; the first has these lessons.")
        rows = [(row["name"], row["train"], row["test"]) for row in each["lessons"]]
        show_table([("lesson", "train", "test"), *rows], indent="  ")


def _show_results(results: Any) -> None:
    for each in results.get("scenarios", {}).values():
        _show_results(each)
        show()
    show(comparison.title(results))
    show_table(comparison.figures(results))
    for table in filter(None, (comparison.gaps(results), comparison.tuning(results))):
        show()
        show_table(table)
