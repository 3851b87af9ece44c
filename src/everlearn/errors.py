"""The errors that a user can put right."""


class EverlearnError(ValueError):
    """Bad input or usage. The message names the place and the cause; the model is unchanged."""


class BadSampleError(EverlearnError):
    """One input is unusable. The message is the cause alone: the catcher knows the place."""


def reason(error: BaseException) -> str:
    """A library's explanation of a failure, cut to one line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"
