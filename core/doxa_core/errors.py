"""Expected errors, whose messages are shown to users. Any other exception is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from doxa_core.utils.text import format_truncated_list


class DoxaError(Exception):
    """Base class of every exception that Doxa raises deliberately."""


class InputError(DoxaError):
    """A file, argument or setting is invalid.

    `message` states the cause and the correction. `path` is the file, and `location` the line, key
    or column within it. The string form has all three.
    """

    def __init__(self, message: str, path: Path | None = None, location: str | None = None) -> None:
        self.message, self.path, self.location = message, path, location
        prefix = ", ".join(str(part) for part in (path, location) if part)
        super().__init__(f"{prefix}: {message}" if prefix else message)

    def with_context(self, path: Path | None = None, location: str | None = None) -> InputError:
        """Return a copy that names the enclosing `path` and `location` before its own."""
        parts = (location, self.path, self.location)
        return InputError(self.message, path, ", ".join(str(part) for part in parts if part))


class DatabaseError(DoxaError):
    """A database operation failed. Only `DatabaseUnavailableError` is retryable."""


class DatabaseUnavailableError(DatabaseError):
    """The database is unreachable, locked, read-only or full, and may recover."""


def suggest_name(unknown_name: str, known_names: Iterable[str]) -> str:
    """Return a sentence with the closest of `known_names` or, if none is close, their list."""
    names = list(known_names)
    if matches := get_close_matches(unknown_name, names, n=1, cutoff=0.7):
        return f"Did you mean {matches[0]!r}?"
    return f"Use one of: {format_truncated_list(names, 20)}."


def describe_missing_extra(extra: str, feature: str) -> str:
    return f"{feature} need an extra. In Doxa's checkout, run: pip install '.[{extra}]'"
