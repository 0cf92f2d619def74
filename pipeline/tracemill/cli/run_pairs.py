"""Read an option that names two runs, with a colon between them."""

from collections.abc import Collection

from tracemill.errors import UsageError, unknown_name


def require_colon(option: str, form: str, text: str) -> None:
    if ":" not in text:
        raise UsageError(f"{option} takes {form}, two runs with a colon between them, not '{text}'.")


def split_pair(option: str, form: str, text: str, runs: Collection[str], prefix: str = "") -> tuple[str, str]:
    """A run's name may hold a colon itself, and may be given without this command's prefix."""

    def known(name: str) -> str | None:
        return next((candidate for candidate in (prefix + name, name) if candidate in runs), None)

    require_colon(option, form, text)
    for colon in (index for index, character in enumerate(text) if character == ":"):
        if (first := known(text[:colon])) and (second := known(text[colon + 1 :])):
            return first, second
    raise unknown_name("run", next(name for name in text.split(":", 1) if not known(name)), runs)
