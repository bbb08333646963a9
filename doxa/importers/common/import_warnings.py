"""Warnings about what an importer assumed or left out."""

from doxa_core.utils.text import sanitize_line

_MAX_LISTED_CASES = 20


class ImportWarnings:
    """Groups cases by message, so that each message is printed once."""

    def __init__(self) -> None:
        self._cases: dict[str, dict[str, None]] = {}

    def add(self, message: str, case: str) -> None:
        """Record `case`, such as a variable name or a line number, under `message`."""
        self._cases.setdefault(message, {})[sanitize_line(case, 100)] = None

    def format_lines(self) -> list[str]:
        return [
            f"{message}: {_format_cases(list(cases))}." for message, cases in self._cases.items()
        ]


def _format_cases(cases: list[str]) -> str:
    suffix = (
        f"; and {len(cases) - _MAX_LISTED_CASES:,} more" if len(cases) > _MAX_LISTED_CASES else ""
    )
    return "; ".join(cases[:_MAX_LISTED_CASES]) + suffix
