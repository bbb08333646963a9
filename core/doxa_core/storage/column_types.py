"""Column definitions that several tables share."""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel
from sqlalchemy import BigInteger, Column, Dialect, Enum, Text, TypeDecorator
from sqlmodel import Field


class JsonDocument(TypeDecorator[BaseModel]):
    """A pydantic model, stored as JSON text."""

    impl = Text
    cache_ok = True

    def __init__(self, model: type[BaseModel]) -> None:
        super().__init__()
        self.model = model

    def process_bind_param(self, value: BaseModel | None, dialect: Dialect) -> str | None:
        return None if value is None else value.model_dump_json()

    def process_result_value(self, value: str | None, dialect: Dialect) -> BaseModel | None:
        return None if value is None else self.model.model_validate_json(value)


def define_document_column(model: type[BaseModel]) -> Any:
    return Field(sa_column=Column(JsonDocument(model), nullable=False))


def define_enum_column(enum_type: type[StrEnum], *, primary_key: bool = False) -> Any:
    """Return a text column that stores the values of `enum_type`, not the member names."""
    column_type = Enum(
        enum_type, native_enum=False, length=16, values_callable=lambda enum: [*map(str, enum)]
    )
    return Field(sa_column=Column(column_type, nullable=False, primary_key=primary_key))


def define_counter_column() -> Any:
    return Field(default=0, sa_type=BigInteger)
