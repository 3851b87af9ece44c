"""Finding the repetitions in whole sets."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from everlearn.data.cutting import CutSet, Cutter, Repetition, read_example
from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Request, named_columns
from everlearn.data.sources import open_source
from everlearn.errors import EverlearnError
from everlearn.runtime.files import checked_output
from everlearn.runtime.progress import Progress, silent

if TYPE_CHECKING:
    from everlearn.learner import Learner


def repetitions(
    inputs: Any,
    *,
    like: Any = None,
    model: "str | os.PathLike[str] | Learner | None" = None,
    plot: str | os.PathLike[str] | None = None,
    with_columns: str | Sequence[str] = (),
    skip_bad: bool = False,
    path_column: str | None = None,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> list[Repetition]:
    """Find each repetition in whole sets. Nothing is trained.

    Args:
        inputs: Skeletons, sensor recordings or videos, in any form that `Learner.predict` takes. An
            array of two or three axes is one set, so several go in a list.
        like: One repetition to look for: an input, or a table whose one row cuts it out of a set.
        model: A learner or its folder, whose taught clips settle where a repetition begins.
        plot: An HTML page to write, with each input's movement and its cuts.
        with_columns: Columns to copy from a table of inputs to each repetition's `columns`.
        skip_bad, path_column, encoding: As for `Learner.learn`.
        progress: As for `Learner`.

    Returns:
        A `Repetition` for each, in order. An input at rest has none.

    Example:
        >>> len(repetitions(["set.npy"]))
        3
    """
    page = plot and checked_output(plot, ".html", ".htm")
    names = (with_columns,) if isinstance(with_columns, str) else tuple(with_columns)
    chosen = named_columns(path=path_column)
    request = Request(
        False, kind="sequence", chosen=chosen, copied_columns=names, encoding=encoding
    )
    cutter = Cutter(ReadingOptions.pick({})) if model is None else _cutter_of(model)
    if like is not None:
        cutter = replace(cutter, example=read_example(like, encoding, cutter.reading))
    is_one_array = getattr(inputs, "ndim", 0) in (2, 3) and not hasattr(inputs, "itertuples")
    source = open_source([inputs] if is_one_array else inputs, None, request)
    found, drawn = list[Repetition](), list[CutSet]()
    for cut in cutter.each_of(source, skip_bad, progress or silent):
        if isinstance(cut, CutSet):
            found += [replace(each, columns=_copied(cut, names)) for each in cut.repetitions]
            drawn += [cut] if page else []
    if page:
        from everlearn.report.sets import cuts_page

        cuts_page(drawn).write(Path(page))
    return found


def _cutter_of(model: "str | os.PathLike[str] | Learner") -> Cutter:
    # Only now, as these import torch.
    from everlearn.learner import Learner
    from everlearn.model.sets import cutter_of

    learner = model if isinstance(model, Learner) else Learner.load(model)
    return cutter_of(learner._taught()[0])


def _copied(cut: CutSet, names: Sequence[str]) -> dict[str, str]:
    if len(cut.sample.copied) != len(names):
        raise EverlearnError(
            f'{cut.sample.place} is no row of a table, so it has no "{names[0]}" to copy.'
        )
    return dict(zip(names, cut.sample.copied, strict=True))
