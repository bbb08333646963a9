"""Writes lines and tables to a console, with untrusted text sanitized."""

import textwrap
from collections.abc import Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from doxa_core.utils.text import sanitize_line
from doxa_scoring.presentation.descriptions import list_run_labels
from doxa_scoring.schemas.result import RunInfo

_LABEL_WIDTH = 46


def list_run_flags(run: RunInfo) -> list[str]:
    return [label.upper() for label in list_run_labels(run)]


def print_line(console: Console, line: str = "", style: str = "") -> None:
    console.print(_create_text(console, line, 2000, style))


def print_table(
    console: Console,
    headings: Iterable[str],
    rows: Iterable[Iterable[str]],
    label_column_count: int = 1,
    *,
    has_leading_blank: bool = True,
) -> None:
    """Print a table whose first `label_column_count` columns wrap. The others are right-aligned and
    never truncated.
    """
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column_index, heading in enumerate(headings):
        if column_index < label_column_count:
            table.add_column(_create_text(console, heading), overflow="fold")
        else:
            table.add_column(_create_text(console, heading), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(_create_text(console, cell) for cell in row))
    if has_leading_blank:
        console.print()
    console.print(table)


def print_fixed_width_rows(console: Console, rows: Iterable[Sequence[str]]) -> None:
    """Print rows of a label and short values, about 30 times faster than `print_table`."""
    lines = []
    for label, *values in rows:
        first_line, *other_lines = textwrap.wrap(sanitize_line(label, 120), _LABEL_WIDTH) or [""]
        padding = " " * (_LABEL_WIDTH - cell_len(first_line))
        lines += [first_line + padding + "".join(f"{value:>8}" for value in values), *other_lines]
    console.out(_replace_unencodable(console, "\n".join(map(str.rstrip, lines))), highlight=False)


def _create_text(console: Console, text: str, max_length: int = 120, style: str = "") -> Text:
    """Return `text` as one line, with no markup or control characters interpreted."""
    return Text(_replace_unencodable(console, sanitize_line(text, max_length)), style)


def _replace_unencodable(console: Console, text: str) -> str:
    return text.encode(console.encoding, "replace").decode(console.encoding)
