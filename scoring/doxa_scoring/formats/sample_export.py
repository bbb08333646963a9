"""Exports one row per sample, page by page, as CSV, JSON Lines or Parquet."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import groupby
from operator import attrgetter
from types import NoneType
from typing import Any, BinaryIO, NamedTuple, get_args

from doxa_core.domain.design import Design
from doxa_core.domain.outcome import decode_outcome
from doxa_core.errors import InputError, describe_missing_extra
from doxa_core.formats.tabular.formula_escaping import escape_formula
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.designs import load_design
from doxa_core.storage.repositories.runs import find_run
from doxa_core.storage.repositories.samples import StoredSample, iter_sample_pages
from doxa_core.storage.schema import Run


class SampleRow(NamedTuple):
    run: str
    simulated: bool
    dataset: str
    question: str
    persona: str
    weight: float
    condition: str
    sample: int
    outcome: str
    option_index: int | None
    option: str | None
    """For a probabilistic sample, the most probable option."""
    shares: tuple[float, ...] | None
    """A probabilistic sample, by option index. The remainder to 1 is on tokens of no option."""
    order_shown: tuple[int, ...]
    """The option indexes in display order."""
    reply: str
    finish: str | None
    model: str | None
    call: int
    call_input_tokens: int | None
    """For the entire call, which may have produced several samples."""
    call_output_tokens: int | None
    reader_version: int


type SamplePages = Iterable[list[SampleRow]]


def read_sample_pages(database: Database, reference: str) -> SamplePages:
    with database.read() as session:
        run = find_run(session, reference)
        design = load_design(session, run.id)
    return (list(_build_rows(run, design, page)) for page in iter_sample_pages(database, run.id))


def escape_surrogates(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot encode, with backslash escapes."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _build_rows(run: Run, design: Design, page: list[StoredSample]) -> Iterator[SampleRow]:
    @cache
    def decode_sample(
        question_index: int, permutation_index: int, code: int, shares: str | None
    ) -> tuple[Any, ...]:
        """Return the fields from `outcome` to `order_shown`."""
        option = design.questions[question_index].options[code].text if code >= 0 else None
        return (
            decode_outcome(code).value,
            code if code >= 0 else None,
            option,
            tuple(json.loads(shares)) if shares else None,
            design.get_display_order(question_index, permutation_index),
        )

    by_cell = {cell: list(samples) for cell, samples in groupby(page, attrgetter("cell"))}
    run_fields = run.public_id, run.is_simulated
    for cell in design.resolve_cells(list(by_cell)):
        question, persona = (
            design.questions[cell.question_index],
            design.personas[cell.persona_index],
        )
        weight = design.metadata.panel.get_weight(persona, question.key)
        condition = design.manifest.conditions[cell.condition_index]
        cell_fields = (*run_fields, question.dataset, question.key, persona.key, weight, condition)
        for sample in by_cell[cell.number]:
            outcome_fields = decode_sample(
                cell.question_index, sample.permutation_index, sample.outcome, sample.shares
            )
            call_fields = sample.model, sample.call, sample.input_tokens, sample.output_tokens
            yield SampleRow._make(
                (
                    *cell_fields,
                    sample.number,
                    *outcome_fields,
                    sample.text,
                    sample.finish_reason,
                    *call_fields,
                    sample.parser_version,
                )
            )


def _encode_columns(
    page: list[SampleRow], encode: Callable[[Any], str]
) -> Iterator[tuple[str, ...]]:
    """Yield the rows of `page` as encoded cells, calling `encode` once per distinct column value.

    Columns have few distinct values. Encoding them with `csv` or `json` and joining the cells takes
    half the CPU time of `csv.writer.writerows` or one `json.dumps` per row.
    """
    columns = zip(*page, strict=True)
    return zip(*(map(cache(encode), column) for column in columns), strict=True)


def _write_csv(pages: SamplePages, file: BinaryIO) -> None:
    # Without the byte-order mark, Excel reads the file as the system's code page.
    file.write(f"{','.join(SampleRow._fields)}\r\n".encode("utf-8-sig"))
    for page in pages:
        lines = "\r\n".join(map(",".join, _encode_columns(page, _encode_csv_cell)))
        file.write(f"{lines}\r\n".encode(errors="backslashreplace"))


def _encode_csv_cell(cell: object) -> str:
    if isinstance(cell, int | float):
        return str(cell)
    if not cell:
        return ""
    text = (
        str([*cell])
        if isinstance(cell, tuple)
        else escape_formula(str(cell).replace("\0", r"\x00"))
    )
    csv.writer(line := io.StringIO()).writerow([text])
    return line.getvalue().removesuffix("\r\n")


def _write_jsonl(pages: SamplePages, file: BinaryIO) -> None:
    line = "{" + ", ".join(f'"{name}": %s' for name in SampleRow._fields) + "}\n"
    file.writelines(
        "".join(line % row for row in _encode_columns(page, json.dumps)).encode() for page in pages
    )


def _write_parquet(pages: SamplePages, file: BinaryIO) -> None:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise InputError(describe_missing_extra("parquet", "Parquet files")) from None

    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    lists = {tuple[int, ...]: pa.list_(pa.int64()), tuple[float, ...]: pa.list_(pa.float64())}
    fields = SampleRow.__annotations__.items()
    schema = pa.schema(
        {name: (types | lists)[_unwrap_optional(annotation)] for name, annotation in fields}
    )
    with pq.ParquetWriter(file, schema) as writer:
        for page in pages:
            columns = dict(zip(SampleRow._fields, zip(*page, strict=True), strict=True))
            columns["reply"] = tuple(map(escape_surrogates, columns["reply"]))
            writer.write_table(pa.table(columns, schema=schema))


def _unwrap_optional(annotation: Any) -> Any:
    return get_args(annotation)[0] if NoneType in get_args(annotation) else annotation


SAMPLE_WRITERS: Mapping[str, Callable[[SamplePages, BinaryIO], None]] = {
    "csv": _write_csv,
    "jsonl": _write_jsonl,
    "parquet": _write_parquet,
}
