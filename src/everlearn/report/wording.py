"""The facts of a model in words, for the terminal and for reports."""

from collections.abc import Sequence
from typing import Any

from rich.filesize import decimal

from everlearn.errors import counted, listed, spelt
from everlearn.tasks.terms import TERMS

_STORED = {"separate_sums": "lesson total"}
_SAID_APART = ("lone_samples", "added_lessons", "separate_cells")
_CHANGES = {
    "learn": "Learnt a lesson of {}",
    "forget": "Forgot a lesson of {}",
    "withdraw": "Withdrew {}",
    "drop": "Dropped a class of {}",
    "correct": "Corrected {}",
    "rename": "Renamed a class",
    "join": "Joined two classes",
    "merge": "Merged with other models, which added {}",
}
_SEPARATE = {
    ("subject", False): "the statistics of each subject's features",
    ("subject", True): "each subject's statistics, and so for most the rows themselves",
    ("sample", False): "the features of every sample, each with its {task}",
    ("sample", True): "the rows themselves, each with its {task}",
}
_TRENDS = {
    True: "More data is still helping.",
    False: "More of the same data helps little now.",
    None: "",
}
_WITHOUT_SUBJECTS = (
    'With no "subject" column, this figure may flatter: one person or object may be among both '
    "the samples taught and those tested."
)
_REMOVALS = {
    "image": "that part is painted over",
    "video": "an ordinary frame replaces that moment",
    "sequence": "that part is held still",
    "features": "that column is set to its mean",
}


def knowledge(info: dict[str, Any]) -> str:
    return TERMS[info["task"]].knowledge(info)


def knowledge_from_lessons(info: dict[str, Any]) -> str:
    return f"{knowledge(info)} (from {counted(len(info['lessons']), 'lesson')})"


def tests_itself(info: dict[str, Any]) -> bool:
    """Such a model's fit to its own samples is left unsaid, as it could only mislead."""
    return bool(info["options"].get("held_out"))


def verdict(info: dict[str, Any]) -> str:
    figures = info["held_out"]
    if not tests_itself(info):
        return (
            "This model cannot tell how well it does on new data. Keep some data aside, and test "
            "it with `everlearn evaluate`."
        )
    if not figures:
        return (
            "There is too little data to tell how well it does on new subjects. Do not rely on it "
            "yet."
        )

    def judged(own: dict[str, Any] | None) -> str:
        if own is None:
            return "there is too little data to tell"
        return f"{TERMS[info['task']].held_out.format(**own)}: {own['verdict']}"

    several = (f'for "{name}" {judged(own)}' for name, own in figures.get("per_target", {}).items())
    sentences = [
        f"On {figures['by']}s that it has not seen, {'; '.join(several) or judged(figures)}.",
        _TRENDS[figures["more_data_helps"]],
        _WITHOUT_SUBJECTS if figures["by"] == "sample" else "",
    ]
    return " ".join(filter(None, sentences))


def effects(info: dict[str, Any]) -> str:
    names = info["score_columns"]
    what = (
        f'"{names[0]}"'
        if names
        else "the confidence in the label"
        if "classes" in info
        else "the score"
    )
    return (
        f"A part's effect is how far {what} falls when {_REMOVALS[info['kind']]}. It shows what "
        "the model goes by, which need not be a cause."
    )


def answer(fields: dict[str, Any]) -> str:
    """From a prediction's columns."""
    if fields["unfamiliar"] is None:
        return "This input was skipped."
    cells = {
        key: cell for key, cell in fields.items() if key not in ("input", "unfamiliar", "reasons")
    }
    said = ", ".join(
        f"{key} {cell if isinstance(cell, str) else spelt(cell, 0, 4)}"
        for key, cell in cells.items()
    )
    return (
        f"The answer is: {said}." + " The input is unlike anything taught." * fields["unfamiliar"]
    )


def fit(info: dict[str, Any], lesson: dict[str, Any], when: str) -> str:
    figure = lesson.get(f"fit_{when}")
    return "cannot tell" if figure is None else format(figure, TERMS[info["task"]].fit_format)


def fit_note(info: dict[str, Any]) -> str:
    unit = ", per unit of difficulty" if info["options"].get("difficulty") else ""
    return (
        f"The {TERMS[info['task']].fit} is estimated on each lesson's own samples{unit}. It shows "
        "whether a lesson was forgotten, and not how well the model does on new data."
    )


def storage(info: dict[str, Any]) -> str:
    kept = [
        counted(count, _STORED.get(what, what.removesuffix("s").replace("_", " ")))
        for what, count in info["remembered"].items()
        if what not in _SAID_APART
    ]
    if prints := sum(lesson["fingerprints"] for lesson in info["lessons"]):
        kept.append(counted(prints, "row fingerprint"))
    inputs = "It also holds RAW INPUTS" if info["stores"] == "raw" else "It holds no raw inputs"
    if lone := info["remembered"].get("lone_samples"):
        inputs = "It holds sums and no files" if info["kind"] == "features" else inputs
        inputs += (
            f", but the features of {counted(lone, 'sample')} can be read from sums that have no "
            "other"
        )
    if what := _SEPARATE.get((info["options"].get("separate"), info["kind"] == "features")):
        inputs = (
            f"So that it can be edited later, it stores {what.format(**info)}. Guard it as you "
            "would the data. Subjects and ids are kept only as salted hashes"
        )
    if added := info["remembered"].get("added_lessons"):
        inputs += (
            f". To save room, {added:,} lessons are added together and cannot be forgotten singly"
        )
    return (
        f"The model takes {decimal(info['bytes'])}: {', '.join(['its weights', *kept])}. {inputs}."
    )


def history(info: dict[str, Any]) -> list[Sequence[object]]:
    terms = TERMS[info["task"]]
    heading = "lesson", "date", "samples", "seconds", f"{terms.fit} then", "now", "taught"
    lessons = [
        (
            *(row["name"], row["date"][:10], row["n"], f"{row['seconds']:.1f}"),
            *(fit(info, row, "then"), fit(info, row, "now"), terms.content(row)),
        )
        for row in info["lessons"]
    ]
    rows = [(*row[:4], row[-1]) if tests_itself(info) else row for row in (heading, *lessons)]
    return _with_sites(rows, info["lessons"])


def change(entry: dict[str, Any]) -> str:
    removed = f" and removed {entry['removed']:,}" if entry["removed"] else ""
    return _CHANGES[entry["action"]].format(counted(entry["samples"], "sample")) + removed


def merge(plan: dict[str, Any]) -> str:
    """From what `Learner.check_merge` gives."""
    if not plan["changes"]:
        return "The merge changes nothing, as the other models have nothing new."

    def samples(lessons: Sequence[dict[str, Any]]) -> str:
        each = [f'{row["n"]:,} of "{row["name"]}" from {row["site"]}' for row in lessons]
        total = counted(sum(row["n"] for row in lessons), "sample")
        return f"{total} ({listed(each)})" if lessons else "no samples"

    ending = "It cannot be undone" if plan["removes"] else "It can be undone"
    return (
        f"The merge adds {samples(plan['adds'])}, and removes {samples(plan['removes'])}. Any "
        f"later corrections and names of classes are taken on. {ending}."
    )


def log(info: dict[str, Any]) -> list[Sequence[object]]:
    rows = [(entry["date"][:16].replace("T", " "), change(entry)) for entry in info["log"]]
    return _with_sites([("when (UTC)", "what changed"), *rows], info["log"])


def _with_sites(
    rows: Sequence[Sequence[object]], owners: Sequence[dict[str, Any]]
) -> list[Sequence[object]]:
    """The first row is the heading. A model from one site has no need of the column."""
    sites = [owner["site"] for owner in owners]
    if len({*sites}) == 1:
        return [*rows]
    return [(row[0], site, *row[1:]) for row, site in zip(rows, ["site", *sites], strict=True)]
