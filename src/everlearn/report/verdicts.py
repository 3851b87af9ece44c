"""What a model can say of itself, in words."""

from collections.abc import Iterator, Sequence
from typing import Any

from everlearn.errors import counted
from everlearn.tasks.terms import (
    GUESSING,
    IN_PART,
    ONE_CLASS,
    TERMS,
    UNCLEAR,
    USEFUL,
    Figures,
    parts_of,
)

_TRENDS = {
    True: "More data is still helping.",
    False: "More of the same data helps little now.",
    None: "",
}
_WORST_FIRST = (GUESSING, IN_PART, UNCLEAR, USEFUL)
_TOO_FEW = "there is too little data to tell"


def tests_itself(info: dict[str, Any]) -> bool:
    """Such a model's fit to its own samples is left unsaid, as it could only mislead."""
    return bool(info["options"].get("held_out"))


def verdict(info: dict[str, Any]) -> str:
    if len(classes := info.get("classes", ())) == 1:
        said = ONE_CLASS.format(*classes)
        return f"{said[0].upper()}{said[1:]}."
    if not tests_itself(info):
        sentences = [
            "This model cannot tell how well it does on new data.",
            "Keep some data aside, and evaluate it on that.",
        ]
    elif not (figures := info["held_out"]):
        sentences = [
            "There is too little data to tell how well it does on new subjects.",
            "Do not rely on it yet.",
        ]
    else:
        sentences = [*_of_the_figures(info, figures)]
    return " ".join(filter(None, [*sentences, _asking(info)]))


def by_part(info: dict[str, Any]) -> list[Sequence[object]]:
    """A heading, and a row for each score, domain and class, the worst first."""
    is_label = "classes" in info
    keys, form = (
        (("accuracy", "guess_accuracy"), ".0%") if is_label else (("mae", "guess_mae"), ".3g")
    )
    rows = [
        (
            name,
            own["n"],
            *(format(own[key], form) for key in keys),
            own["verdict"] + " (estimated)" * own.get("is_estimated", False),
        )
        for name, own in _parts(info["held_out"] or {})
    ]
    heading = "held out", "samples", "right" if is_label else "mean error", "guessing", "verdict"
    return [heading, *rows] if rows else []


def _of_the_figures(info: dict[str, Any], figures: Figures) -> Iterator[str]:
    def judged(own: Figures | None) -> str:
        return (
            f"{TERMS[info['task']].held_out.format(**own)}: {own['verdict']}" if own else _TOO_FEW
        )

    several = (f'for "{name}" {judged(own)}' for name, own in figures.get("per_target", {}).items())
    yield f"On {figures['by']}s that it has not seen, {'; '.join(several) or judged(figures)}."
    for name, own in [part for part in _parts(figures) if not part[0].startswith("score")][:1]:
        if "accuracy" in own:
            how = f"it is right {own['accuracy']:.0%} of the time"
        else:
            how = f"it misses by {own['mae']:.3g}, and guessing by {own['guess_mae']:.3g}"
        yield f"It is weakest for the {name}, where {how}: {own['verdict']}."
    if commonest := figures.get("commonest"):
        yield (
            f"Of {counted(commonest['others'], 'sample')} of the other classes, "
            f'{commonest["passed"]:,} are taken for "{commonest["label"]}".'
        )
    yield _TRENDS[figures["more_data_helps"]]
    if figures["by"] == "sample":
        groups = figures.get("subjects", figures["n"])
        together = f"near twins were tested together, in about {groups:,} groups. Still, "
        yield (
            f"As no subjects are named, {together * (groups < 0.9 * figures['n'])}this figure may "
            "flatter if one person or object gave several samples that differ."
        )


def _parts(figures: Figures) -> list[tuple[str, Figures]]:
    """With their names, the worst first."""
    scores = {name: own for name, own in figures.get("per_target", {}).items() if own}
    parts = [(f'score "{name}"', own) for name, own in scores.items()]
    for score, whole in (scores or {"": figures}).items():
        of = f' of "{score}"' if score else ""
        parts += [(f'{kind} "{name}"{of}', own) for kind, name, own in parts_of(whole)]

    def rank(part: tuple[str, Figures]) -> tuple[int, float]:
        own = part[1]
        skill = own["accuracy"] if "accuracy" in own else -own["mae"] / (own["guess_mae"] or 1)
        return _WORST_FIRST.index(own["verdict"]), skill

    return sorted(parts, key=rank)


def _asking(info: dict[str, Any]) -> str:
    if (passing := info["options"].get("passing")) is None:
        return ""
    if passing not in info["classes"]:
        return f'It has not been taught the class "{passing}", so nothing passes.'
    asking, misses = (info["held_out"] or {}).get("asking"), f"{100 * info['options']['misses']:g}%"
    if not asking or asking["threshold"] > 1:
        return (
            f"It has tested too few samples of the other classes to promise that at most {misses} "
            f'of them pass, so it asks a person to check every "{passing}".'
        )
    if not asking["threshold"]:
        return (
            f'Fewer than {misses} of the other classes pass as "{passing}", so it asks a person '
            "only where such an input is unfamiliar."
        )
    return (
        f'So that at most {misses} of the other classes pass as "{passing}", it asks a person to '
        f"check that answer below a confidence of {asking['threshold']:.3g}. That will be about "
        f"{asking['asked']:.0%} of all answers, and {asking['held_back']:.0%} of the true "
        f'"{passing}" will not pass at once.'
    )
