"""What an upload's files are meant as: a table with its inputs, a folder, or inputs alone."""

from pathlib import Path

from everlearn.data.folders import LABEL_FILES
from everlearn.data.sample import Request, named_columns
from everlearn.data.tables.opening import lists_inputs
from everlearn.data.tables.sheets import TABLE_SUFFIXES
from everlearn.errors import EverlearnError, listed
from everlearn.motion.files import is_one_recording
from everlearn.serve.uploads import Upload


def lesson_in(upload: Upload, table: str | None, path_column: str | None) -> Path:
    if twins := [path for path in upload.files if not path.is_relative_to(upload.root)]:
        raise EverlearnError(f"two files are named {twins[0]}. Give each its own name.")
    if len(upload.files) == 1 and upload.files[0].parent == upload.root:
        return upload.files[0]
    if found := _table_in(upload, table, path_column):
        return found
    # A dropped folder's own name is no class and no domain.
    tops, depths = zip(
        *((p[0], len(p)) for p in (f.relative_to(upload.root).parts for f in upload.files)),
        strict=True,
    )
    return upload.root / tops[0] if len({*tops}) == 1 and max(depths) > 2 else upload.root


def inputs_in(upload: Upload, table: str | None, path_column: str | None) -> list[Path]:
    """In the order sent. OpenPose's files, or a phone's sensors, make one input of their folder."""
    if found := _table_in(upload, table, path_column):
        return [found]
    parents = {path.parent for path in upload.files}
    whole = {folder for folder in parents if is_one_recording([*folder.iterdir()])}
    return [*dict.fromkeys(path.parent if path.parent in whole else path for path in upload.files)]


def _table_in(upload: Upload, named: str | None, path_column: str | None) -> Path | None:
    tables = {
        upload.as_sent(str(path)).replace("\\", "/"): path
        for path in upload.files
        if path.suffix.lower() in TABLE_SUFFIXES and path.name not in LABEL_FILES
    }
    if named:
        if named not in tables:
            raise EverlearnError(f'no table named "{named}" was sent.')
        return tables[named]
    request = Request(with_targets=False, chosen=named_columns(path=path_column))
    lists = [name for name, path in tables.items() if lists_inputs(path, request)]
    if len(lists) > 1:
        raise EverlearnError(
            f"several tables list inputs: {listed(lists)}. Send one, or name it in the field "
            '"table".'
        )
    return tables[lists[0]] if lists else None
