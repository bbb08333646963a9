"""Parse a reference: one group's human answers to one question."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import isclose
from typing import Self

from doxa_core.domain.question import Reference
from doxa_core.formats.tabular.number_parser import is_percentage, scale_to_fraction
from doxa_core.formats.tabular.reader import Row, Table

NUMBER_COLUMNS = ("share", "count", "n", "n_effective", "refusal_rate")


@dataclass
class ReferenceParser:
    table: Table
    are_refusal_rates_percentages: bool
    """Whether any refusal rate without a percent sign exceeds 1, making all of them percentages."""

    @classmethod
    def from_rows(cls, table: Table, rows_by_question: Iterable[Sequence[Row]]) -> Self:
        """Create a parser with the number format inferred from all of the file's rows."""
        rows = [*question_rows for question_rows in rows_by_question]
        table.infer_decimal_separator(rows, NUMBER_COLUMNS)
        unitless_rows = (
            row for row in rows if not is_percentage(row.cells.get("refusal_rate", ""))
        )
        return cls(
            table,
            any((table.parse_non_negative(row, "refusal_rate") or 0) > 1 for row in unitless_rows),
        )

    def parse_reference(
        self, subject: str, options: Sequence[str], rows: Mapping[str, Row]
    ) -> Reference | None:
        """Parse `rows`, which is keyed by option. An option without a row has share 0."""
        first_row = next(iter(rows.values()))
        shares, counts = (
            self._parse_option_values(subject, column, rows) for column in ("share", "count")
        )
        if shares and counts and not sum(counts.values()):
            counts = None
        if not (values := shares or counts):
            return None
        last_option = list(values)[-1]
        if last_option.casefold() == "total" and isclose(
            2 * values[last_option], sum(values.values()), rel_tol=0.02
        ):
            raise self.table.create_error(
                rows[last_option], "a total is not an option. Delete the row."
            )
        are_shares_percentages = shares is not None and sum(shares.values()) > 2
        refusal_rate = self._parse_refusal_rate(subject, rows, are_shares_percentages)
        if shares:
            values = self._convert_to_fractions(subject, shares, rows, refusal_rate or 0)
        if not (total := sum(values.values())):
            raise self.table.create_error(
                first_row, f"the counts of {subject} are all 0. Leave them empty."
            )
        sample_size = self._parse_group_value(subject, "n", rows, is_integer=True)
        return Reference(
            shares=tuple(values.get(option, 0) / total for option in options),
            counts=tuple(counts.get(option, 0) for option in options) if counts else None,
            n=sample_size or (sum(counts.values()) if counts else None),
            n_effective=self._parse_group_value(subject, "n_effective", rows) or None,
            refusal_rate=refusal_rate,
        )

    def _parse_option_values(
        self, subject: str, column: str, rows: Mapping[str, Row]
    ) -> dict[str, float] | None:
        if not any(column in row.cells for row in rows.values()):
            return None
        values = {}
        for option, row in rows.items():
            value = self.table.parse_non_negative(
                row, column, is_integer=column == "count" and self._is_integer_count(row)
            )
            if value is None:
                message = f"{subject} has no {column} for {option!r}. Write 0 if nobody chose it."
                raise self.table.create_error(row, message)
            values[option] = value
        return values

    def _is_integer_count(self, row: Row) -> bool:
        """Assume an integer unless the count has the file's decimal separator, as if weighted."""
        return (
            self.table.decimal_separator is None
            or self.table.decimal_separator not in row.cells["count"]
        )

    def _convert_to_fractions(
        self, subject: str, shares: dict[str, float], rows: Mapping[str, Row], refusal_rate: float
    ) -> dict[str, float]:
        # Each share that is rounded to a whole percentage can be off by 0.5 points.
        tolerance = min(0.03, max(0.01, 0.005 * len(shares))) + 1e-9
        for default_scale in (1, 100):
            fractions = {
                option: scale_to_fraction(share, rows[option].cells["share"], default_scale)
                for option, share in shares.items()
            }
            total = sum(fractions.values())
            if total and min(abs(total - 1), abs(total + refusal_rate - 1)) <= tolerance:
                return fractions
        raise self.table.create_error(
            next(iter(rows.values())),
            f"the shares of {subject} add up to {sum(shares.values()):.4g}, not 1 or 100%. "
            "Correct them, or add the missing option.",
        )

    def _parse_refusal_rate(
        self, subject: str, rows: Mapping[str, Row], are_shares_percentages: bool
    ) -> float | None:
        if not (rate := self._parse_group_value(subject, "refusal_rate", rows)):
            return rate
        row = next(row for row in rows.values() if "refusal_rate" in row.cells)
        cell = row.cells["refusal_rate"]
        if is_percentage(cell) or self.are_refusal_rates_percentages:
            rate /= 100
        elif rate == 1 or (are_shares_percentages and not is_percentage(row.cells["share"])):
            message = f"refusal_rate {cell} may mean {rate:g}% or {rate * 100:g}%. Add a % sign."
            raise self.table.create_error(row, message)
        if rate >= 1:
            raise self.table.create_error(
                row, f"refusal_rate {cell} is too high. Write under 100%."
            )
        return rate

    def _parse_group_value(
        self, subject: str, column: str, rows: Mapping[str, Row], *, is_integer: bool = False
    ) -> float | None:
        """Parse a per-group value, which is given on one row or repeated on several."""
        rows_by_cell = {row.cells[column]: row for row in rows.values() if column in row.cells}
        rows_by_value = {
            self.table.parse_non_negative(row, column, is_integer=is_integer): row
            for row in rows_by_cell.values()
        }
        if len(rows_by_value) > 1:
            hint = " Respondents per option go in a 'count' column." if column == "n" else ""
            message = (
                f"{subject} has more than one {column}. Write one value for all its rows.{hint}"
            )
            raise self.table.create_error(list(rows_by_value.values())[1], message)
        return next(iter(rows_by_value), None)
