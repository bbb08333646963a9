"""Selection of the reader for a data file by its suffix."""

from collections.abc import Sequence
from pathlib import Path

from doxa.importers.microdata.readers.column import Column
from doxa.importers.microdata.readers.labelled_files import LABELLED_SUFFIXES, read_labelled_columns
from doxa.importers.microdata.readers.table_files import read_table_columns


def read_columns(
    path: Path, selectors: Sequence[str], encoding: str | None = None
) -> dict[str, list[Column]]:
    """Return the columns of each selector: a comma-separated list of case-insensitive names."""
    is_labelled = path.suffix.lower() in LABELLED_SUFFIXES
    return (read_labelled_columns if is_labelled else read_table_columns)(path, selectors, encoding)
