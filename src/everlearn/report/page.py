"""A page as data, and writing it as one HTML file that needs no other and runs no script."""

import os
import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from everlearn.report.text import printable
from everlearn.runtime.files import atomic_output


@dataclass(frozen=True)
class Picture:
    content: bytes
    media_type: str

    @property
    def address(self) -> str:
        return f"data:{self.media_type};base64,{b64encode(self.content).decode()}"


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    picture: Picture


@dataclass(frozen=True)
class Fact:
    value: str
    meaning: str


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    facts: Sequence[Fact] = ()
    table: Sequence[Sequence[object]] = ()
    """The first row is the heading."""
    plots: Sequence[Plot] = ()


@dataclass(frozen=True)
class Page:
    title: str
    lead: str
    sections: Sequence[Section]

    def write(self, path: Path, plots: str | os.PathLike[str] | None = None) -> None:
        environment = Environment(
            loader=PackageLoader("everlearn.report", ""),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            finalize=lambda value: printable(str(value)),
        )
        every = [plot for section in self.sections for plot in section.plots]
        names = {id(plot): _file_name(number, plot) for number, plot in enumerate(every, 1)}
        html = environment.get_template("page.html").render(
            page=self, file_name=lambda plot: names[id(plot)]
        )
        replaced = _plots_of(path) if plots else set()
        for plot in every if plots else ():
            with atomic_output(Path(plots or "") / names[id(plot)]) as partial:
                partial.write_bytes(plot.picture.content)
        with atomic_output(path) as partial:
            partial.write_text(html, "utf-8")
        for name in replaced - {*names.values()}:
            Path(plots or "", name).unlink(missing_ok=True)


def _plots_of(page: Path) -> set[str]:
    """The files that came with an earlier page, which would pass for plots of the new one."""
    html = page.read_text("utf-8", "replace") if page.is_file() else ""
    return {*re.findall(r' download="(\d+-[a-z0-9-]*\.(?:svg|jpg))">Save<', html)}


def _file_name(number: int, plot: Plot) -> str:
    suffix = "jpg" if plot.picture.media_type == "image/jpeg" else "svg"
    return f"{number:02}-{re.sub('[^a-z0-9]+', '-', plot.title.lower())[:80].strip('-')}.{suffix}"
