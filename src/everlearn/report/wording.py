"""The facts of a model in words, for the terminal and for reports."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.filesize import decimal

from everlearn.errors import counted, listed, spelt
from everlearn.remedies import Speller, to, unspoken, with_remedies
from everlearn.report.verdicts import tests_itself
from everlearn.tasks.terms import TERMS

_CHANGES = {
    "learn": "Learnt a lesson of {}",
    "forget": "Forgot a lesson of {}",
    "withdraw": "Withdrew {}",
    "drop": "Dropped a class of {}",
    "correct": "Corrected {}",
    "rename": "Renamed a class",
    "join": "Joined two classes",
    "merge": "Merged with other models, which added {}",
    "set": "Changed its options",
    "conceal": "Forgot all that could give a row back",
}
_FEWEST_DESCRIBED = 3
_GUARD_IT = "Guard it as you would the data."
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
    unsaid = ("input", "unfamiliar", "strangeness", "ask_a_person", "reasons")
    cells = {key: cell for key, cell in fields.items() if key not in unsaid and cell is not None}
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


def storage(info: dict[str, Any], spell: Speller = unspoken) -> str:
    size = f"The model takes {decimal(info['bytes'])}"
    if info["answers_only"]:
        return f"{size}. It only gives answers, and holds nothing of its lessons but its weights."
    if "separate" in info["options"]:
        return " ".join([f"{size}.", *_ledger(info, spell)])
    kept = [
        counted(count, what.removesuffix("s").replace("_", " "))
        for what, count in info["remembered"].items()
    ]
    if prints := sum(lesson["fingerprints"] for lesson in info["lessons"]):
        kept.append(counted(prints, "row fingerprint"))
    inputs = "It also holds RAW INPUTS" if info["stores"] == "raw" else "It holds no raw inputs"
    return f"{size}: {', '.join(['its weights', *kept])}. {inputs}."


def _ledger(info: dict[str, Any], spell: Speller) -> Iterator[str]:
    """The earlier formats did not count their samples, and had only one kind of entry."""
    options, counts = info["options"], info["remembered"]
    total = sum(lesson["n"] for lesson in info["lessons"])
    summed = counts.get("summed_samples", total if options["separate"] == "lesson" else 0)
    single = counts.get("samples", total - summed)
    if info["kind"] != "features":
        yield "It holds no pictures or recordings."
        if single:
            yield (
                f"So that it can be corrected, it holds numbers that describe each of "
                f"{counted(single, 'sample')}, with its {info['task']}."
            )
        if summed:
            yield (
                f"For {counted(summed, 'sample')} it holds sums of the numbers that describe them. "
                "A sum over very few gives their numbers away."
            )
    elif options["separate"] != "lesson" or info["exposure"]:
        yield f"It holds the rows themselves, each with its {info['task']}. {_GUARD_IT}"
    elif options["products"] or options["descriptor_version"] < 3:
        yield with_remedies(
            f"It holds sums from which the rows of its table may be worked out. {_GUARD_IT}",
            [to("remove what gives them away", "forget", products=True)],
            spell,
        )
    else:
        yield "It holds sums over at least ten rows each, and no row."
    if added := counts.get("added_lessons"):
        yield f"{added:,} lessons are added together, and cannot be forgotten by name."
    if any(lesson["with_subject"] for lesson in info["lessons"]):
        yield "Subjects and ids are kept only as hashes."
    if withdrawn := info["withdrawn"]:
        yield f"It has hashes of {withdrawn:,} withdrawn subjects or ids, to keep them out."


def content(info: dict[str, Any], lesson: dict[str, Any]) -> str:
    """The range or the classes of a tiny lesson would be those of single samples."""
    is_told = lesson.keys() & {"classes", "score_range", "score_ranges"}
    if not is_told or lesson["n"] < _FEWEST_DESCRIBED:
        return "too few to describe" if is_told else "added to the totals"
    return TERMS[info["task"]].content(lesson)


def history(info: dict[str, Any]) -> list[Sequence[object]]:
    terms = TERMS[info["task"]]
    heading = "lesson", "date", "samples", "seconds", f"{terms.fit} then", "now", "taught"
    lessons = [
        (
            *(row["name"], row["date"][:10], row["n"], f"{row['seconds']:.1f}"),
            *(fit(info, row, "then"), fit(info, row, "now"), content(info, row)),
        )
        for row in info["lessons"]
    ]
    rows = [(*row[:4], row[-1]) if tests_itself(info) else row for row in (heading, *lessons)]
    return _with_sites(rows, info["lessons"])


def change(entry: dict[str, Any]) -> str:
    removed = f" and removed {entry['removed']:,}" if entry["removed"] else ""
    corrected = f" and corrected {entry['corrected']:,}" if entry["corrected"] else ""
    done = _CHANGES[entry["action"]].format(counted(entry["samples"], "sample"))
    return done + removed + corrected


def merge(plan: dict[str, Any]) -> str:
    """From what `Learner.check_merge` gives."""
    if not plan["changes"]:
        return "The merge changes nothing, as the other models have nothing new."

    def samples(lessons: Sequence[dict[str, Any]]) -> str:
        each = [f'{row["n"]:,} of "{row["name"]}" from {row["site"]}' for row in lessons]
        total = counted(sum(row["n"] for row in lessons), "sample")
        return f"{total} ({listed(each)})" if lessons else "no samples"

    ending = " It cannot be undone." if plan["removes"] else ""
    return (
        f"The merge adds {samples(plan['adds'])}, and removes {samples(plan['removes'])}. Any "
        f"later corrections and names of classes are taken on.{ending}"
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
