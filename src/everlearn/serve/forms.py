"""What each request may say. None can name an encoder, an output or any other path."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, Json, ValidationError

from everlearn.errors import EverlearnError
from everlearn.serve.uploads import Upload

_MOST_JSON_BYTES = 10_000_000


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Form(Fields):
    """Multipart, beside `files`."""

    paths: Json[dict[str, str]] | None = None
    """For each path in the table, the name under which its file was sent. With this, no file is
    looked for by the end of a path."""


class Change(Fields):
    state: str | None = None
    """The `state` of the model that this change was planned on, or "none" for no model yet. If
    the model has moved on since, the change is refused with status 409."""
    check: bool = False
    """Start a job that works the change out, and saves it only once the job is committed."""


class Inputs(Form):
    table: str | None = None
    """Which of the files lists the inputs, where several could."""
    skip_bad: bool = False
    path_column: str | None = None
    encoding: str | None = None


class Predicting(Inputs):
    repetitions: bool = False
    """Take each input as a whole set, and give a row for each repetition."""


class Columns(Inputs):
    """How a table of examples is to be read."""

    task: Literal["score", "label"] | None = None
    difficulty: bool | None = None
    """Whether a new model's examples each have a difficulty, by which their scores are scaled."""
    target_column: list[str] | None = None
    subject_column: str | None = None
    id_column: str | None = None
    ignore_columns: list[str] = []


class Sorting(Columns):
    with_targets: bool = False
    """Whether the files are for a lesson."""
    csv_as: Literal["table", "recording"] | None = None
    """Settles what a CSV file is, where it could be either."""


class Lesson(Columns, Change):
    separate: Literal["lesson", "subject", "sample"] | None = None
    """What a new model stores separately, and so what can be withdrawn later."""
    scale: str | None = None
    """The range of the model's scores, such as 0..4."""
    time_axis: int | None = None
    zeros: Literal["real", "gaps"] | None = None
    name: str | None = None
    site: str | None = None
    repeat: bool = False
    replace: str | None = None
    readmit: bool = False
    accept: list[str] = []
    """The codes of findings that are not to stop the lesson."""


OPTIONS = {"separate", "scale", "difficulty", "time_axis", "zeros"}
"""The fields of a lesson that are options of the model."""


class Merging(Form, Change):
    repeat: bool = False
    accept: list[str] = []


class Answer(Fields):
    subject: str
    date: str
    domain: str | None = None
    scores: dict[str, tuple[float, float, float]]
    """Each with the low and the high end of its interval."""
    unfamiliar: bool = False


class Visits(Fields):
    answers: list[Answer]


class Forgetting(Change):
    lesson: str | None = None
    subject: str | list[str] | None = None
    id: str | list[str] | None = None
    label: str | None = None
    site: str | None = None


class Correcting(Change):
    targets: dict[str, str | float | list[str | float | None]]
    """The right score or label for each id. Of several scores, those that are null stay."""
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
