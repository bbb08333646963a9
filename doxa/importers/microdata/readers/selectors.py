"""Splitting of a comma-separated option whose values can themselves contain commas."""

from collections.abc import Callable


def split_selector(selector: str, is_known: Callable[[str], bool]) -> list[str]:
    """Split `selector` at commas, except inside the longest spans for which `is_known` is true."""
    pieces, names = selector.split(","), []
    while pieces:
        lengths = range(min(len(pieces), 30), 1, -1)
        length = next((count for count in lengths if is_known(",".join(pieces[:count]))), 1)
        names.append(",".join(pieces[:length]).strip())
        del pieces[:length]
    return [name for name in names if name]
