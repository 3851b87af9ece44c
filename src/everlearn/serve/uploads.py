"""The files of one request. They lie in a private folder, which goes when their work ends."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from fastapi import HTTPException, Request
from filelock import FileLock, Timeout
from python_multipart.multipart import Field, File, create_form_parser
from starlette.concurrency import run_in_threadpool

from everlearn.data.confinement import Bounds
from everlearn.data.limits import Limit
from everlearn.errors import EverlearnError, reason

FILES = Limit(10_000, "files")
BYTES = Limit(4_000_000_000, "bytes")
_PREFIX, _LOCK = "everlearn-upload-", ".lock"
_LONGEST_NAME = 700
_DEVICES = r"|(con|prn|aux|nul|com\d|lpt\d)(\..*)?" * (os.name == "nt")  # in any folder
_UNUSABLE = re.compile(rf"\.\.|[a-z]:.*|.*[\x00-\x1f].*{_DEVICES}", re.I | re.S)


class Upload:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._lock = FileLock(self.folder / _LOCK, thread_local=False)
        self._lock.acquire()
        self.root = self.folder / "0"
        """Where each file has the path that it was sent with. A second of one name goes to "1"."""
        self.files: list[Path] = []
        self.fields: dict[str, list[str]] = {}
        self._parts = 0

    async def receive(self, request: Request) -> None:
        content_type = request.headers.get("content-type", "")
        if not content_type.startswith("multipart/form-data"):
            raise EverlearnError('send the inputs as multipart/form-data, in the field "files".')
        _within(BYTES, int(request.headers.get("content-length", 0)))
        config = {
            "UPLOAD_DIR": str(self.folder),
            "MAX_MEMORY_FILE_SIZE": 0,
            "UPLOAD_DELETE_TMP": False,
        }
        try:
            headers = {"Content-Type": content_type.encode("latin-1")}
            parser, ended = create_form_parser(headers, self._add_field, self._add_file, config), []
            parser.on_end = lambda: ended.append(True)
            async for chunk in request.stream():
                _within(BYTES, parser.bytes_received + len(chunk))
                await run_in_threadpool(parser.write, chunk)
        except EverlearnError:
            raise
        except (ValueError, OSError) as error:
            raise EverlearnError(f"the upload cannot be stored: {reason(error)}.") from error
        if not ended:
            raise EverlearnError("the upload was cut off. Send it again.")
        if not self.files:
            raise EverlearnError('no file was sent. Send the inputs in the field "files".')

    def root_of(self, path: Path) -> Path:
        return self.folder / path.relative_to(self.folder).parts[0]

    def bounds(self, paths: Mapping[str, str] | None) -> Bounds:
        """`paths` has the name under which each cell's file, or folder of files, was sent."""
        if paths is None:
            return Bounds(self.root)
        sent = {own for path in self.files for own in (path, path.parent)} - {self.root}
        named = {cell: self.root / name for cell, name in paths.items()}
        return Bounds(self.root, {cell: path for cell, path in named.items() if path in sent}.get)

    def as_sent(self, content: Any) -> Any:
        """A message or a result, with its paths as the sender knows them."""
        if isinstance(content, dict):
            return {key: self.as_sent(value) for key, value in content.items()}
        if isinstance(content, list | tuple):
            return [*map(self.as_sent, content)]
        if not isinstance(content, str):
            return content
        start = re.escape(f"{self.folder}{os.sep}")
        return re.sub(
            rf"{start}\d+([/\\])?", lambda found: "" if found[1] else "the upload", content
        )

    def delete(self) -> None:
        self._lock.release()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _add_field(self, field: Field) -> None:
        self._count_a_part()
        if field.value:
            self.fields.setdefault((field.field_name or b"").decode(), []).append(
                field.value.decode()
            )

    def _add_file(self, file: File) -> None:
        _within(FILES, len(self.files) + 1)
        self._count_a_part()
        if file.in_memory:  # as an empty file is
            file.flush_to_disk()
        file.close()
        name = (file.file_name or b"").decode()
        parts = [part for part in re.split(r"[/\\]", name) if part != "."]
        if (
            not (parts and all(parts))
            or len(name) > _LONGEST_NAME
            or any(map(_UNUSABLE.fullmatch, parts))
        ):
            raise EverlearnError(
                f'"{name[:_LONGEST_NAME]}" cannot be the name of a file. Send it under a short, '
                'relative name without "..".'
            )
        if not any(part.startswith(".") for part in parts):
            path = next(place for place in self._places(parts) if not place.exists())
            path.parent.mkdir(parents=True, exist_ok=True)
            self.files.append(Path(os.fsdecode(file.actual_file_name or b"")).rename(path))

    def _places(self, parts: list[str]) -> Iterator[Path]:
        """The last is new for certain, so that a thousand files of one name cost no search."""
        return (self.folder.joinpath(str(n), *parts) for n in chain([0], count(self._parts)))

    def _count_a_part(self) -> None:
        self._parts += 1
        _within(FILES, self._parts // 2)  # fields and hidden files cost something too


def delete_leftovers() -> None:
    """Of servers that were killed. A running one holds the locks of its uploads."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(Timeout, OSError):
            if not folder.is_symlink():
                with FileLock(folder / _LOCK, blocking=False):
                    pass
                shutil.rmtree(folder)


def _within(limit: Limit, amount: int) -> None:
    if amount > limit.most:
        raise HTTPException(413, f"{limit.refusal('the upload')} Send it in several parts.")
