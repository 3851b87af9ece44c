"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from everlearn.errors import EverlearnError

ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="The model's folder.")]
Data = Annotated[
    Path, Argument(metavar="DATA", help="A folder of classes, a table or an .npz file.")
]
Inputs = Annotated[
    list[Path], Argument(metavar="INPUT...", help="Files, folders, tables or .npz files.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda, mps or another torch device.")]
Jobs = Annotated[int, Option(help="Work in this many local processes.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on a running Dask cluster.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Go on without unusable rows and files.")]
Repeat = Annotated[
    bool, Option("--repeat", help="Let a keep model count data that it already has once more.")
]
Accept = Annotated[
    list[str] | None,
    Option(metavar="CODE", help="Go on despite findings with this code. Repeat it for several."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
PathColumn = Annotated[str | None, Option(help='The table\'s column of paths, if not "path".')]
TargetColumn = Annotated[
    str | None, Option(help='The table\'s column of targets, if not "score" or "label".')
]
SubjectColumn = Annotated[
    str | None, Option(help='The column that says whose sample each row is, if not "subject".')
]
IdColumn = Annotated[str | None, Option(help='The column that names each sample, if not "id".')]
Encoding = Annotated[str | None, Option(help="The table's text encoding, if not UTF-8.")]
Task = Annotated[str | None, Option(help="score or label. Default: from the data.")]
EncoderName = Annotated[
    str | None, Option(help="A Hugging Face or timm name, a folder, or i3d:CHECKPOINT.")
]
EncoderCopy = Annotated[
    str | None, Option("--encoder", help="Another copy of the model's pretrained weights.")
]
Plugins = Annotated[
    list[str] | None,
    Option(metavar="FILE|NAME", help="A Python file or an entry point with a method of your own."),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="An option; `everlearn methods` lists them."),
]


def parse_settings(settings: list[str] | None, flag: str = "--set") -> dict[str, str]:
    options = {}
    for setting in settings or ():
        key, equals, value = setting.partition("=")
        if not equals:
            raise EverlearnError(f'{flag} takes KEY=VALUE, not "{setting}".')
        options[key.strip().replace("-", "_")] = value.strip()
    return options
