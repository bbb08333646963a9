"""Sanitize, normalize and format text."""

from collections.abc import Sequence
from unicodedata import normalize


def sanitize_line(text: str, max_length: int = 300) -> str:
    """Collapse `text` to one line, truncate it to `max_length` and escape control characters."""
    line = " ".join(text.split())
    if len(line) > max_length:
        line = line[: max_length - 1] + "…"
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def normalize_text(text: str) -> str:
    """Return a comparison key that ignores case, whitespace and Unicode composition."""
    return " ".join(normalize("NFC", text).casefold().split())


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_truncated_list(names: Sequence[str], max_count: int) -> str:
    return ", ".join(names[:max_count]) + ", …" * (len(names) > max_count)


def format_usd(amount: float | None, *, is_estimated: bool = False) -> str:
    if amount is None:
        return "unknown"
    decimal_places = 2 if amount >= 0.1 or amount == 0 else 4 if amount >= 0.001 else 6
    return f"{'~' * is_estimated}${amount:,.{decimal_places}f}"
