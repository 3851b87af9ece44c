"""Optional dependencies."""

from importlib.util import find_spec

from everlearn.errors import EverlearnError


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise EverlearnError(
            f"this needs {', '.join(missing)}. In everlearn's source folder, run: "
            f"pip install '.[{extra}]'"
        )
