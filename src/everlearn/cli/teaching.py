"""`learn`, and what it says of a lesson."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Annotated, Any, cast

from typer import Option

from everlearn.cli import arguments
from everlearn.cli.remedies import as_flags
from everlearn.cli.terminal import progress_bar, show, show_table
from everlearn.errors import EverlearnError, counted, listed
from everlearn.methods.validation import refuse_contradictions
from everlearn.remedies import to
from everlearn.report import verdicts, wording
from everlearn.runtime.options import TaskName
from everlearn.runtime.progress import Progress
from everlearn.store import folder as store
from everlearn.store.manifest import holds_model, read_manifest
from everlearn.store.records import require_hidden_rows
from everlearn.tasks.terms import TERMS


def learn(
    model: arguments.ModelFolder,
    data: arguments.Data,
    name: Annotated[str | None, Option(help="A name for the lesson.")] = None,
    task: arguments.Task = None,
    method: Annotated[str | None, Option(help="Default: keep.")] = None,
    encoder: arguments.EncoderName = None,
    settings: arguments.Settings = None,
    seed: Annotated[int | None, Option(help="Default: the first lesson's, or 0.")] = None,
    device: arguments.Device = "auto",
    skip_bad: arguments.SkipBad = False,
    repeat: arguments.Repeat = False,
    replace: Annotated[
        str | None, Option(metavar="LESSON", help="This data takes the place of that lesson.")
    ] = None,
    readmit: Annotated[
        bool, Option("--readmit", help="Take back the withdrawn subjects and samples that it has.")
    ] = False,
    accept: arguments.Accept = None,
    path_column: arguments.PathColumn = None,
    target_column: Annotated[
        list[str] | None,
        Option(
            help='The column of targets, if not "score" or "label". Repeat it for several scores.'
        ),
    ] = None,
    subject_column: arguments.SubjectColumn = None,
    id_column: arguments.IdColumn = None,
    site: Annotated[
        str | None,
        Option(help="Where this and later lessons are taught. Sites' subjects are told apart."),
    ] = None,
    ignore_column: Annotated[
        list[str] | None, Option(help="A column to leave out. Repeat it for several.")
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Say what would be taught, with warnings, and stop.")
    ] = False,
    encoding: arguments.Encoding = None,
    jobs: arguments.Jobs = 1,
    scheduler: arguments.Scheduler = None,
) -> None:
    """Create a model, or teach it one more lesson."""
    started, options = time.perf_counter(), arguments.parse_settings(settings)
    with _taking_part(device, nullcontext() if check else store.exclusive(model)) as (
        device,
        progress,
    ):
        from everlearn.learner import Learner

        if holds_model(model):
            refuse_contradictions(read_manifest(model).current.model, task, method, options)
            learner = Learner.load(model, encoder=encoder, device=device, progress=progress)
        else:
            learner = Learner(
                cast(TaskName | None, task),
                method,
                encoder,
                options=options,
                seed=seed or 0,
                device=device,
                progress=progress,
            )
        lesson: dict[str, Any] = {
            "name": name,
            "seed": seed,
            "skip_bad": skip_bad,
            "repeat": repeat,
            "replace": replace,
            "readmit": readmit,
            "accept": accept or (),
            "options": options,
            "path_column": path_column,
            "target_column": target_column,
            "subject_column": subject_column,
            "id_column": id_column,
            "site": site,
            "ignore_columns": ignore_column or (),
            "encoding": encoding,
            "jobs": jobs,
            "scheduler": scheduler,
        }
        if check:
            info = learner.check(data, **lesson)
            require_hidden_rows(info["exposure"])
        else:
            learner.learn(data, **lesson).save(model)
            info = learner.info()
    if progress:
        (_show_check if check else _show_lesson)(info, time.perf_counter() - started)
    if codes := tuple(dict.fromkeys(finding.code for finding in info.get("stopped_by", ()))):
        raise EverlearnError(
            f"this lesson would stop, for {listed(codes)}.", to("teach it as it is", accept=codes)
        )


@contextmanager
def _taking_part(
    device: str, lock: AbstractContextManager[None]
) -> Iterator[tuple[str, Progress | None]]:
    """Gives the device and the bar. Of several launched processes, only the first has a bar."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or device not in ("auto", "accelerate"):
        with lock, progress_bar() as progress:
            yield device, progress
        return
    from everlearn.runtime.devices import SEVERAL, processes

    team = processes()
    if team.is_main_process:
        with lock, progress_bar() as progress:
            team.wait_for_everyone()  # so that none reads the model before it is locked
            yield SEVERAL, progress
    else:
        team.wait_for_everyone()
        yield SEVERAL, None
    team.destroy_process_group()


def _show_content(info: dict[str, Any]) -> None:
    lesson, is_first = info["lessons"][-1], len(info["lessons"]) == 1
    if info["columns"] and is_first:
        show(f"It reads these columns: {listed(info['columns'])}.")
    if lesson.keys() & {"classes", "score_range", "score_ranges"}:
        show(f"This lesson had {TERMS[info['task']].content(lesson)}.")
    if info["log"][-1]["joins_sums"]:
        show(
            "So that no row can be told from the change, it cannot be undone. Rows can still be "
            "taken out, with `everlearn forget MODEL --rows TABLE`."
        )
    if corrected := info["log"][-1]["corrected"]:
        show(f"It also corrects {counted(corrected, 'earlier sample')}.")
    if is_first and (scale := lesson.get("likely_scale")):
        show(
            "They look like ratings. To keep answers on their scale, run `everlearn set MODEL "
            f"scale={scale}`."
        )


def _samples(lesson: dict[str, Any]) -> str:
    kinds = ("skipped", "already_taught")
    others = ", ".join(f"{lesson[key]:,} {key.replace('_', ' ')}" for key in kinds if lesson[key])
    return counted(lesson["n"], "sample") + (f" ({others})" if others else "")


def _show_check(info: dict[str, Any], seconds: float) -> None:
    change = info["log"][-1]
    if change["action"] == "correct":
        show(
            f"Checked in {seconds:.1f} s. It would correct {counted(change['samples'], 'sample')}."
        )
    else:
        show(f"Checked in {seconds:.1f} s. It would learn from {_samples(info['lessons'][-1])}.")
        _show_content(info)
    if verdicts.tests_itself(info):
        show(verdicts.verdict(info))
    show("Nothing was taught or saved.")


def _show_lesson(info: dict[str, Any], seconds: float) -> None:
    lesson, change = info["lessons"][-1], info["log"][-1]
    if change["action"] == "correct":
        show(f"{wording.change(change)} in {seconds:.1f} s. No row was new.")
    else:
        show(f'Learnt "{lesson["name"]}" from {_samples(lesson)} in {seconds:.1f} s.')
        _show_content(info)
    show(
        "The model now knows "
        f"{wording.knowledge_from_lessons(info)}.\n{verdicts.verdict(info)}\n"
        f"{wording.storage(info, as_flags)}"
    )
    if len(info["lessons"]) > 1 and "separate" not in info["options"]:
        fits = [
            (row["name"], wording.fit(info, row, "then"), wording.fit(info, row, "now"))
            for row in info["lessons"]
        ]
        show(f"\nDid it forget? {wording.fit_note(info)}")
        show_table([("lesson", "then", "now"), *fits], indent="  ")
