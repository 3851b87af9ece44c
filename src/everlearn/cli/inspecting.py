"""`info` and `methods`, which answer without importing torch."""

from typing import Annotated, Any

from typer import Argument

from everlearn.bench.options import SCENARIO_OPTIONS
from everlearn.cli import arguments
from everlearn.cli.remedies import as_flags
from everlearn.cli.terminal import show, show_json, show_table
from everlearn.encoders.options import EncoderOptions
from everlearn.methods.plugins import installed, named_method
from everlearn.methods.registry import METHODS
from everlearn.report import verdicts, wording
from everlearn.runtime.options import Options
from everlearn.store import folder as store


def info(model: arguments.ModelFolder, as_json: arguments.AsJson = False) -> None:
    """Show what a model is, what it was taught and what it stores."""
    facts = store.read(model)[0].describe()
    if as_json:
        show_json(facts)
        return
    show_table(
        [
            *((key, facts[key]) for key in ("task", "method", "encoder")),
            ("input", facts["kind"]),
            ("knows", wording.knowledge(facts)),
        ]
    )
    show(f"\n{verdicts.verdict(facts)}")
    if parts := verdicts.by_part(facts):
        show()
        show_table(parts, indent="  ")
    show(f"\n{wording.storage(facts, as_flags)}\n")
    show_table(wording.history(facts))
    if not verdicts.tests_itself(facts):
        show(f"\n{wording.fit_note(facts)}")
    show()
    show_table(wording.log(facts))


def methods(
    name: Annotated[str | None, Argument(help="Explain this method's options.")] = None,
    as_json: arguments.AsJson = False,
) -> None:
    """List the methods: their tasks, what they store and their options."""
    listed = [_describe(method) for method in ([name] if name else METHODS)]
    if as_json:
        show_json(listed)
        return
    rows = [(m["name"], ", ".join(m["tasks"]), m["stores"], m["summary"]) for m in listed]
    show_table([("method", "tasks", "stores", ""), *rows])
    if not name and (others := sorted(installed().names.difference(METHODS))):
        show(f"\nInstalled plug-ins, which are loaded once you name them: {', '.join(others)}.")
    for method in listed:
        for task, options in method["options"].items():
            _show_options(f"{method['name']} ({task})", options, explain=bool(name))
    _show_options("every encoder", _options(EncoderOptions), explain=bool(name))
    if not name:
        for scenario, options in SCENARIO_OPTIONS.items():
            _show_options(f"the {scenario} scenario of bench", _options(options), explain=False)
        show("\nChange one with --set KEY=VALUE. `everlearn methods NAME` explains them.")


def _describe(name: str) -> dict[str, Any]:
    entry = named_method(name)
    return {
        "name": name,
        "tasks": list(entry.options),
        "stores": entry.stores,
        "summary": entry.summary,
        "options": {task: _options(options) for task, options in entry.options.items()},
    }


def _options(options: type[Options]) -> dict[str, dict[str, Any]]:
    described = {}
    for key, schema in options.model_json_schema()["properties"].items():
        choices = schema.get("anyOf", [schema])[0].get("enum")
        described[key] = {
            "default": schema["default"],
            "help": " ".join(schema.get("description", "").split()),
            **({"choices": choices} if choices else {}),
        }
    return described


def _show_options(title: str, options: dict[str, dict[str, Any]], explain: bool) -> None:
    from textwrap import fill

    show(f"\noptions of {title}")
    settings = [
        key if about["default"] is None else f"{key}={str(about['default']).lower()}"
        for key, about in options.items()
    ]
    if not explain:
        show(fill(" ".join(settings), 100, initial_indent="  ", subsequent_indent="  "))
        return
    for setting, about in zip(settings, options.values(), strict=True):
        choices = f"  ({' | '.join(about['choices'])})" if "choices" in about else ""
        show(f"  {setting}{choices}")
        show(fill(about["help"], 100, initial_indent=" " * 6, subsequent_indent=" " * 6))
