"""Bulk inserts and upserts, using each database's fastest method.

Rows are tuples in the order of their table's columns. They may all omit trailing null columns.

The SQL is built by hand because every checkpoint runs it: on both databases, SQLAlchemy's
`on_conflict_do_update` takes nearly three times the CPU time for an upsert of 300 rows.
"""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

from sqlalchemy import Boolean, Connection, LargeBinary, Table
from sqlmodel import SQLModel

type Rows = Sequence[tuple[Any, ...]]

# Each statement inserts many rows, because a thread must reacquire the GIL after every statement.
_MAX_VALUES_PER_STATEMENT = 30_000
# SQLite's driver searches for an adapter for every bool and bytes, but not for these types.
_SQLITE_CONVERTERS: dict[type, type] = {Boolean: int, LargeBinary: bytearray}


def insert_rows(connection: Connection, model: type[SQLModel], rows: Rows) -> None:
    if not rows:
        return
    if connection.dialect.name == "sqlite":
        _insert_values(connection, _get_table(model), rows)
    else:
        target = _format_target(_get_table(model), len(rows[0]))
        driver: Any = connection.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def upsert_increments(connection: Connection, model: type[SQLModel], rows: Rows) -> None:
    """Insert each row or, if its primary key exists, add its other columns to the stored row's."""
    if not rows:
        return
    table = _get_table(model)
    key = ", ".join(column.name for column in table.primary_key)
    sums = ", ".join(
        f"{column.name} = {table.name}.{column.name} + excluded.{column.name}"
        for column in table.columns
        if not column.primary_key
    )
    on_conflict = f"ON CONFLICT ({key}) DO UPDATE SET {sums}"
    if connection.dialect.name == "sqlite":
        _insert_values(connection, table, rows, on_conflict)
    else:
        target = _format_target(table, len(table.columns))
        arrays = ", ".join(
            f"%s::{column.type.compile(connection.dialect)}[]" for column in table.columns
        )
        connection.exec_driver_sql(
            f"INSERT INTO {target} SELECT * FROM unnest({arrays}) {on_conflict}",
            tuple(map(list, zip(*rows, strict=True))),
        )


def _insert_values(connection: Connection, table: Table, rows: Rows, suffix: str = "") -> None:
    column_count = len(rows[0])
    target, placeholders = _format_target(table, column_count), f"({','.join('?' * column_count)})"
    values = [*chain.from_iterable(rows)]
    for index, column in enumerate(table.columns.values()[:column_count]):
        if convert := _SQLITE_CONVERTERS.get(type(column.type)):
            values[index::column_count] = map(convert, values[index::column_count])
    start = 0
    while start < len(rows):
        # Row counts are powers of two, so that the few distinct statements stay in the cache.
        max_row_count = min(len(rows) - start, _MAX_VALUES_PER_STATEMENT // column_count)
        row_count = 1 << max_row_count.bit_length() - 1
        connection.exec_driver_sql(
            f"INSERT INTO {target} VALUES {','.join([placeholders] * row_count)} {suffix}",
            tuple(values[start * column_count : (start + row_count) * column_count]),
        )
        start += row_count


def _get_table(model: type[SQLModel]) -> Table:
    return model.metadata.tables[str(model.__tablename__)]


@cache
def _format_target(table: Table, column_count: int) -> str:
    return f"{table.name} ({', '.join(table.columns.keys()[:column_count])})"
