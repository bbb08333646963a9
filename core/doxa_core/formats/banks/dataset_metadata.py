"""Load dataset metadata from a bank's columns and from its sidecar TOML file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from doxa_core.domain.question_bank import BankInfo
from doxa_core.formats.documents import read_toml, validate_document
from doxa_core.formats.tabular.reader import Row, Table

INFO_COLUMNS = tuple(BankInfo.model_fields)


class DatasetMetadata(NamedTuple):
    dataset: str
    info: BankInfo


def read_dataset_metadata(
    table: Table, rows_by_key: Mapping[str, Sequence[Row]]
) -> dict[str, DatasetMetadata]:
    """Return the metadata for each question key. Each cited report becomes its own dataset."""
    sidecar_fields = _read_sidecar(table.path).model_dump(exclude_unset=True)
    columns = [column for column in INFO_COLUMNS if column in table.columns]
    values_by_key = {
        key: tuple(
            table.get_consistent_text(f"question {key!r}", column, rows) for column in columns
        )
        for key, rows in rows_by_key.items()
    }
    first, *others = values_by_key.values()
    # Metadata that only the first question has applies to every question.
    if not any(map(any, others)):
        values_by_key = dict.fromkeys(values_by_key, first)
    info_by_values = {}
    for values in dict.fromkeys(values_by_key.values()):
        cells = {column: value for column, value in zip(columns, values, strict=True) if value}
        info_by_values[values] = validate_document(BankInfo, sidecar_fields | cells, table.path)
    report_numbers = {
        report: number
        for number, report in enumerate(
            dict.fromkeys(map(_get_report_key, info_by_values.values())), 1
        )
    }

    def create_metadata(info: BankInfo) -> DatasetMetadata:
        suffix = f"-{report_numbers[_get_report_key(info)]}" if len(report_numbers) > 1 else ""
        return DatasetMetadata(info.dataset or table.path.stem + suffix, info)

    return {key: create_metadata(info_by_values[values]) for key, values in values_by_key.items()}


def _get_report_key(info: BankInfo) -> tuple[str | None, ...]:
    return info.citation, info.source_url, info.country


def _read_sidecar(bank_path: Path) -> BankInfo:
    path = bank_path.with_suffix(".toml")
    data = read_toml(path) if path.is_file() else {}
    is_study_file = "bank" in data
    return validate_document(BankInfo, {} if is_study_file else data, path)
