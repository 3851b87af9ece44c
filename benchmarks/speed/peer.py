"""everlearn against Avalanche, which is installed in an environment of its own."""

import json
import os
import subprocess
import venv
from collections.abc import Iterator
from pathlib import Path

from plain_loops import lessons_of, our_run
from timing import ratio, timed

OPTIONS = {"size": 56, "whole_matrix": False}
EPOCHS = 2


def avalanche(data: Path, scratch: Path) -> Iterator[str]:
    splits = data / "digits/train", data / "digits/test"
    python = _environment(Path(os.environ.get("AVALANCHE_ENV", "runs/avalanche")))
    digits, stages = lessons_of(splits, "versatile", OPTIONS)
    files = [(str(s.content), digits.classes.index(s.target)) for s in digits.samples]
    lessons = [[[files[row] for row in rows] for rows in (s.train, s.test)] for s in stages]
    (plan := scratch / "plan.json").write_text(json.dumps({"epochs": EPOCHS, "lessons": lessons}))

    theirs = {}
    for strategy in ("ewc", "lwf", "si", "slda"):
        command = [python, Path(__file__).with_name("peer_run.py"), plan, strategy]
        seconds, accuracy = json.loads(subprocess.check_output(command).splitlines()[-1])
        theirs[strategy] = seconds, accuracy
        yield f"Avalanche's {strategy}: accuracy {accuracy:.3f} in {seconds:.1f} s"
    best = max(theirs, key=lambda strategy: theirs[strategy][1])
    for method, rival in (("ewc", "ewc"), ("lwf", "lwf"), ("keep", best)):
        options = OPTIONS | ({} if method == "keep" else {"epochs": EPOCHS})
        seconds, ours = timed(our_run, splits, "versatile", method, options, scratch)
        yield ratio(f"Avalanche's {rival} / {method}", theirs[rival][0], seconds)
        yield f"accuracy {theirs[rival][1]:.3f} and {ours['accuracy']['mean']:.3f}"


def _environment(folder: Path) -> Path:
    python = folder / "bin" / "python"
    if not (folder / "installed").exists():
        venv.create(folder, with_pip=True)
        packages = ["avalanche-lib==0.6.0", "transformers"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (folder / "installed").touch()
    return python
