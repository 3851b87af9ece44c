"""`undo`, `forget`, `correct`, `rename` and `merge`, which change a model without its data."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from everlearn.cli import arguments
from everlearn.cli.terminal import show, tell
from everlearn.errors import EverlearnError, counted
from everlearn.report import verdicts, wording
from everlearn.store import folder as store
from everlearn.store.manifest import holds_model, read_manifest
from everlearn.store.repair import repair as repair_folder

if TYPE_CHECKING:
    from everlearn.learner import Learner

Site = Annotated[str | None, Option(help="Look only among this site's lessons.")]


def undo(model: arguments.ModelFolder) -> None:
    """Take back the last lesson or edit. A withdrawal cannot be taken back."""
    undone = store.undo(model)
    change = undone.log[-1]
    if change.action == "learn":
        show(f'Took back "{undone.lessons[-1].name}".')
    else:
        show(f'Took back the last change, which was "{wording.change(change.model_dump())}".')
    if holds_model(model):
        lessons = read_manifest(model).current.model.lessons
        show(f"The model now has {counted(len(lessons), 'lesson')}.")
    else:
        show(f"That was its only lesson, so {model} is free for a new model.")


def repair(model: arguments.ModelFolder) -> None:
    """Go on from the latest state that can be read, once no more of a model's files will arrive."""
    backup = repair_folder(model)
    if backup is None:
        show(f"Nothing is wrong with {model}.")
        return
    info = store.read(model)[0].describe()
    show(f"The model now knows {wording.knowledge_from_lessons(info)}.")
    show(f"The folder as it was is in {backup}. Withdrawals do not reach that copy.")


def forget(
    model: arguments.ModelFolder,
    lesson: Annotated[
        str | None,
        Argument(
            metavar="[LESSON]", help="Its name, as `info` shows it. With a flag, where to look."
        ),
    ] = None,
    subject: Annotated[
        list[str] | None, Option(help="Withdraw this person. Repeat it for several.")
    ] = None,
    ids: Annotated[
        list[str] | None, Option("--id", help="Withdraw this sample. Repeat it for several.")
    ] = None,
    label: Annotated[str | None, Option("--class", help="Drop this class.")] = None,
    rows: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Taught rows, shown again so that they can leave the sums."),
    ] = None,
    products: Annotated[
        bool, Option("--products", help="Remove all that could give a table's rows back.")
    ] = False,
    site: Site = None,
    encoder: arguments.EncoderCopy = None,
) -> None:
    """Withdraw a lesson, a subject, a sample or a class from a keep model, for good."""
    subject, ids = subject or None, ids or None
    done = None if subject or ids or label or rows or products else f'Forgot "{lesson}".'
    _edit(
        model,
        encoder,
        lambda it: it.forget(
            lesson, subject=subject, id=ids, label=label, rows=rows, products=products, site=site
        ),
        done,
    )


def correct(
    model: arguments.ModelFolder,
    table: Annotated[
        Path, Argument(metavar="TABLE", help="Ids, each with its right score or label.")
    ],
    lesson: Annotated[str | None, Option(help="Look only in this lesson.")] = None,
    site: Site = None,
    id_column: arguments.IdColumn = None,
    target_column: arguments.TargetColumn = None,
    encoding: arguments.Encoding = None,
    accept: arguments.Accept = None,
    encoder: arguments.EncoderCopy = None,
) -> None:
    """Change the scores or labels of samples, by their ids."""
    columns = {"id_column": id_column, "target_column": target_column, "encoding": encoding}
    _edit(
        model,
        encoder,
        lambda it: it.correct(table, lesson=lesson, site=site, accept=accept or (), **columns),
    )


def rename(
    model: arguments.ModelFolder,
    old: Annotated[str, Argument(metavar="OLD", help="A class.")],
    new: Annotated[str, Argument(metavar="NEW", help="A new name, or another class to join.")],
    encoder: arguments.EncoderCopy = None,
) -> None:
    """Rename a class, or join it to another."""
    _edit(model, encoder, lambda learner: learner.rename(old, new))


def set_options(
    model: arguments.ModelFolder,
    settings: Annotated[
        list[str], Argument(metavar="KEY=VALUE...", help="Of scale, priors, passing or misses.")
    ],
    encoder: arguments.EncoderCopy = None,
) -> None:
    """Change the scale, the priors, or when the model asks a person."""
    options = arguments.parse_settings(settings, "set")
    _edit(model, encoder, lambda learner: learner.set(**options))


def merge(
    out: Annotated[Path, Argument(metavar="OUT", help="A new folder for the merged model.")],
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Two or more keep models.")],
    repeat: arguments.Repeat = False,
    accept: arguments.Accept = None,
    check: Annotated[
        bool, Option("--check", help="Say what it would add to the first and remove, and stop.")
    ] = False,
    encoder: arguments.EncoderCopy = None,
) -> None:
    """Make the model that all the lessons of several keep models would have given."""
    if len(models) < 2:
        raise EverlearnError("merge takes a new folder, and then at least two models.")
    with nullcontext() if check else store.exclusive(out):
        if holds_model(out):
            raise EverlearnError(f"{out} already holds a model. The first folder must be new.")
        from everlearn.learner import Learner

        first, *others = (Learner.load(model, encoder=encoder, device="cpu") for model in models)
        plan = first.check_merge(*others, repeat=repeat)
        show(f"{out} starts from {models[0]}. {wording.merge(plan)}")
        if check:
            for warning in plan["warnings"]:
                tell(f"warning: {warning}.")
            show("Nothing was merged or saved.")
            return
        first.merge(*others, repeat=repeat, accept=accept or ()).save(out)
    info = first.info()
    show(
        f"Merged {len(models)} models into {out}, which knows "
        f"{wording.knowledge_from_lessons(info)}."
    )
    show(verdicts.verdict(info))


def _edit(
    model: Path,
    encoder: str | None,
    change: Callable[["Learner"], "Learner"],
    done: str | None = None,
) -> None:
    read_manifest(model)
    with store.exclusive(model):
        from everlearn.learner import Learner

        learner = Learner.load(model, encoder=encoder, device="cpu")
        before = learner.info()
        info = change(learner).info()
        if info == before:
            show("The model already agrees with that, so nothing was changed.")
            return
        learner.save(model)
    done = done or f"{wording.change(info['log'][-1])}."
    show(f"{done} The model now knows {wording.knowledge_from_lessons(info)}.")
    if verdicts.tests_itself(info):
        show(verdicts.verdict(info))
