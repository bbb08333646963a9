"""A dictionary-encoded column of a data file, with the file's labels for it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Column:
    name: str
    codes: Sequence[str]
    """The distinct cell values. An empty cell is "", and Stata's missing values are .a to .z."""
    rows: NDArray[np.int32]
    """Each respondent's index into `codes`."""
    label: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    missing: frozenset[str] = frozenset()
    """The codes that the file itself declares missing."""
    decimal_separator: str | None = "."

    def filter_rows(self, mask: NDArray[np.bool_]) -> Self:
        """Return the column of the respondents in `mask`, without the codes that become unused."""
        code_indexes, rows = np.unique(self.rows[mask], return_inverse=True)
        codes = [self.codes[index] for index in code_indexes.tolist()]
        return replace(self, codes=codes, rows=rows.astype(np.int32))


def build_column(
    name: str, cells: Iterable[str], indexes: Sequence[int] | NDArray[np.integer]
) -> Column:
    """Build a column whose rows are `indexes` into `cells`, merging equal cells into one code."""
    codes: dict[str, int] = {}
    merged = np.array([codes.setdefault(cell, len(codes)) for cell in cells], dtype=np.int32)
    return Column(name, list(codes), merged[np.asarray(indexes, dtype=np.int32)])
