"""torch Datasets and other streams of `(input, target)` pairs or dictionaries."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from itertools import chain
from typing import Any

from everlearn.data.arrays import as_plain, input_entry
from everlearn.data.records import RecordParser, infer_task
from everlearn.data.sample import Entry, Request, Source
from everlearn.errors import EverlearnError
from everlearn.runtime.options import TaskName

_ORIGIN = "the Dataset"


def open_dataset(dataset: Any, request: Request) -> Source:
    if request.score_columns and request.with_targets:
        raise EverlearnError(
            "several scores come from a table, or from arrays, not from a Dataset."
        )
    if hasattr(dataset, "batch_sampler"):
        raise EverlearnError("a DataLoader gives batches, not inputs. Pass its .dataset instead.")
    count = len(dataset) if isinstance(dataset, Sized) else None
    indexed = count is not None and not hasattr(dataset, "__iter__")
    items = (dataset[i] for i in range(count or 0)) if indexed else iter(dataset)
    first = next(items, None)
    if first is None:
        raise EverlearnError(f"{_ORIGIN} is empty.")
    classes = _class_names(dataset)
    task: TaskName | None = None
    if isinstance(first, Mapping):
        task = infer_task(_ORIGIN, list(first), request)
    elif request.with_targets:
        if not isinstance(first, tuple | list) or len(first) < 2:
            raise EverlearnError(f"{_ORIGIN} must give (input, target) pairs or dictionaries.")
        task = request.task or ("label" if classes else task_of_targets([first[1]]))
    parser = RecordParser(task, request.with_difficulty)
    return Source(_ORIGIN, task, _entries(chain([first], items), classes, parser), count)


def task_of_targets(targets: Any) -> TaskName:
    example = next(iter(as_plain(targets)), "")
    while isinstance(example := as_plain(example), list) and example:
        example = example[0]
    if isinstance(example, float):
        return "score"
    if isinstance(example, str | bytes | bool):
        return "label"
    raise EverlearnError(
        'whole numbers may be scores or labels. Say which: Learner(task="score") or "label".'
    )


def _class_names(dataset: Any) -> Sequence[str]:
    """ImageFolder and its kin number classes afresh in each folder; only names carry over."""
    if hasattr(dataset, "dataset"):  # a Subset
        return _class_names(dataset.dataset)
    if hasattr(dataset, "datasets"):  # a ConcatDataset
        lists = {tuple(_class_names(part)) for part in dataset.datasets}
        if len(lists) > 1:
            raise EverlearnError(f"the parts of {_ORIGIN} number their classes differently.")
        return lists.pop()
    # With its targets transformed, a data set's numbers no longer index its class list.
    transformed = getattr(dataset, "target_transform", None) is not None
    return () if transformed else list(getattr(dataset, "classes", ()))


def _entries(items: Iterator[Any], classes: Sequence[str], parser: RecordParser) -> Iterator[Entry]:
    for index, item in enumerate(items):
        values: dict[str, Any] = {}
        if isinstance(item, Mapping):
            values = {name: _scalar(item[name]) for name in item if name != "x"}
            item = item.get("x", values.get("path"))
        elif isinstance(item, tuple | list):
            values = {parser.task: _scalar(item[1])} if parser.task else {}
            item = item[0]
        if isinstance(label := values.get("label"), int) and 0 <= label < len(classes):
            values["label"] = classes[label]
        yield input_entry(_ORIGIN, index, item, values, parser)


def _scalar(value: Any) -> object:
    value = as_plain(value)
    return value[0] if isinstance(value, list) and len(value) == 1 else value
