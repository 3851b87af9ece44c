"""What each request may say. None can name an encoder, an output or any other path."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, ValidationError

from everlearn.errors import EverlearnError
from everlearn.serve.uploads import Upload

_MOST_JSON_BYTES = 10_000_000


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Form(Fields):
    """Multipart, beside `files`."""


class Change(Fields):
    state: str | None = None
    """The `state` of the model that this change was planned on, or "none" for no model yet. If
    the model has moved on since, the change is refused with status 409."""


class Inputs(Form):
    table: str | None = None
    """Which of the files lists the inputs, where several could."""
    skip_bad: bool = False
    path_column: str | None = None
    encoding: str | None = None


class Lesson(Inputs, Change):
    check: bool = False
    """Learn it, but wait for a commit before it is saved."""
    task: Literal["score", "label"] | None = None
    separate: Literal["lesson", "subject", "sample"] | None = None
    """What a new model stores separately, and so what can be withdrawn later."""
    scale: str | None = None
    """The range of the model's scores, such as 0..4."""
    name: str | None = None
    site: str | None = None
    repeat: bool = False
    replace: str | None = None
    readmit: bool = False
    accept: list[str] = []
    """The codes of findings that are not to stop the lesson."""
    target_column: list[str] | None = None
    subject_column: str | None = None
    id_column: str | None = None
    ignore_columns: list[str] = []


class Merging(Form, Change):
    check: bool = False
    """Only say what it would add and remove."""
    repeat: bool = False
    accept: list[str] = []


class Forgetting(Change):
    lesson: str | None = None
    subject: str | list[str] | None = None
    id: str | list[str] | None = None
    label: str | None = None
    site: str | None = None


class Correcting(Change):
    targets: dict[str, str | float]
    """The right score or label for each id."""
    accept: list[str] = []
    lesson: str | None = None
    site: str | None = None


class Setting(Change):
    """A field that is left out stays as it is, and null clears one."""

    scale: str | None = None
    priors: Literal["taught", "equal"] = "taught"
    passing: str | None = None
    misses: float = 0.05


class Renaming(Change):
    old: str
    new: str


Own = TypeVar("Own", bound=Fields)


def described(kind: type[Fields]) -> dict[str, Any]:
    """For OpenAPI. Bodies are read by hand, so that their limits hold before they are stored."""
    schema, media = kind.model_json_schema(), "application/json"
    if issubclass(kind, Form):
        files = {"type": "array", "items": {"type": "string", "format": "binary"}}
        schema |= {"properties": {"files": files, **schema["properties"]}, "required": ["files"]}
        media = "multipart/form-data"
    return {"requestBody": {"required": True, "content": {media: {"schema": schema}}}}


def form_of(upload: Upload, kind: type[Own]) -> Own:
    several = ("target_column", "ignore_columns", "accept")
    fields = {key: given if key in several else given[-1] for key, given in upload.fields.items()}
    with _explained():
        return kind.model_validate(fields)


async def json_of(request: Request, kind: type[Own]) -> Own:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_JSON_BYTES:
            raise HTTPException(
                413, f"the request is past the limit of {_MOST_JSON_BYTES:,} bytes."
            )
    with _explained():
        return kind.model_validate_json(body or "{}")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        where = f'the field "{first["loc"][0]}"' if first["loc"] else "the request"
        raise EverlearnError(f"{where} is refused: {first['msg'].lower()}.") from error
