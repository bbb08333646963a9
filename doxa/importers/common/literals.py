"""Parsing, without evaluation, of the Python list and dict literals in published CSV cells."""

import ast

from pydantic import ConfigDict, NonNegativeFloat, TypeAdapter

from doxa_core.formats.tabular.reader import Row, Table

_FINITE = ConfigDict(allow_inf_nan=False)
TEXTS = TypeAdapter(list[str | int | float], config=_FINITE)
NUMBERS = TypeAdapter(list[float], config=_FINITE)
SHARES = TypeAdapter(list[NonNegativeFloat], config=_FINITE)
SHARES_BY_NAME = TypeAdapter(dict[str, list[NonNegativeFloat]], config=_FINITE)

_DEFAULTDICT_PREFIX = "defaultdict(<class 'list'>,"
_MAX_LITERAL_LENGTH = 100_000


def parse_literal[Value](table: Table, row: Row, column: str, adapter: TypeAdapter[Value]) -> Value:
    """Parse the literal in `column` of `row`, and validate it with `adapter`."""
    cell = get_required_cell(table, row, column)
    if cell.startswith(_DEFAULTDICT_PREFIX):
        cell = cell.removeprefix(_DEFAULTDICT_PREFIX).removesuffix(")").strip()
    try:
        return adapter.validate_python(ast.literal_eval(cell[:_MAX_LITERAL_LENGTH]))
    except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
        message = f"{column} is not a plain list of values. Use the file as it was published."
        raise table.create_error(row, message) from None


def get_required_cell(table: Table, row: Row, column: str) -> str:
    if column not in row.cells:
        raise table.create_error(row, f"the {column} cell is empty. Fill it in, or delete the row.")
    return row.cells[column]
