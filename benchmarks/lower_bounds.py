"""Run the tests with every direct dependency at the lowest version that pyproject.toml allows.

    python benchmarks/lower_bounds.py FOLDER [PYTEST ARGUMENTS]

FOLDER becomes a virtual environment. Where it is one already, it is used again.
"""

import os
import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def lowest_versions() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [each for group in project["optional-dependencies"].values() for each in group]
    bounds = (re.match(r"([\w-]+)>=([\d.]+)", each) for each in project["dependencies"] + extras)
    return [f"{bound[1]}=={bound[2]}" for bound in bounds if bound]


def main(folder: str, *arguments: str) -> int:
    venv.create(folder, with_pip=True)
    python = Path(folder, "Scripts" if os.name == "nt" else "bin", "python").absolute()
    install = ["-m", "pip", "install", "--quiet", "--editable", ".[dev]", *lowest_versions()]
    subprocess.run([python, *install], cwd=ROOT, check=True)
    return subprocess.run([python, "-m", "pytest", *arguments], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
