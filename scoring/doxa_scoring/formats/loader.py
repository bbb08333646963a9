"""Loads a `ResponseSet` from a stored run, a result file or an in-memory `Result`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic_core import from_json

from doxa_core.domain.question_bank import Bank
from doxa_core.errors import InputError
from doxa_core.formats.banks.loader import read_banks
from doxa_core.formats.file_input import read_text
from doxa_core.limits import MAX_RESULT_FILE_BYTES
from doxa_core.storage.database import Database
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.aggregation.run_loader import aggregate_run, load_run_record
from doxa_scoring.formats.native.reader import convert_result, parse_native_file
from doxa_scoring.formats.result_file import ResultFile
from doxa_scoring.formats.synthbench.reader import parse_synthbench_file
from doxa_scoring.schemas.result import Result
from doxa_scoring.transforms.alignment import align_to_bank


@dataclass(frozen=True)
class ResponseSetLoader:
    open_database: Callable[[], Database]
    """Called only to load a run, so that scoring a file needs no database."""
    bank: Bank | None = None

    @classmethod
    def from_bank_paths(cls, open_database: Callable[[], Database], banks: Sequence[Path]) -> Self:
        return cls(open_database, read_banks(banks) if banks else None)

    def load_all(self, sources: Sequence[str | Result]) -> list[ResponseSet]:
        """Load each of `sources`, aligned to `bank` if there is one."""
        return [self._align_responses(self._load_source(source)) for source in sources]

    def load_run(self, reference: str) -> ResponseSet:
        with self._database as database:
            return aggregate_run(load_run_record(database, reference))

    @cached_property
    def _database(self) -> Database:
        """Reused across runs, because its compiled statements outlive its connections."""
        return self.open_database()

    def _load_source(self, source: str | Result) -> ResponseSet:
        if isinstance(source, Result):
            try:
                return convert_result(source)
            except InputError as error:
                raise error.with_context(location=source.run.id) from None
        if is_result_file(source):
            return read_result_file(Path(source)).response_set
        return self.load_run(source)

    def _align_responses(self, response_set: ResponseSet) -> ResponseSet:
        try:
            return align_to_bank(response_set, self.bank) if self.bank else response_set
        except InputError as error:
            raise error.with_context(location=response_set.label) from None


def is_result_file(name: str) -> bool:
    # Path.is_file raises if `name` exceeds the file name length limit.
    return name.lower().endswith(".json") or os.path.isfile(name)  # noqa: PTH113


def read_result_file(path: Path) -> ResultFile:
    """Read a result file in either format. Every `InputError` has `path`."""
    if path.is_file() and path.stat().st_size > MAX_RESULT_FILE_BYTES:
        raise InputError(f"is over the limit of {MAX_RESULT_FILE_BYTES // 10**6} MB.", path)
    try:
        data = from_json(read_text(path))
    except ValueError as error:
        raise InputError(f"is not a result file: its JSON is invalid ({error}).", path) from None
    try:
        return _parse_result_file(data, str(path))
    except InputError as error:
        raise error.with_context(path) from None


def _parse_result_file(data: object, source: str) -> ResultFile:
    if isinstance(data, dict) and ("benchmark" in data or "per_question" in data):
        return parse_synthbench_file(data, source)
    if isinstance(data, dict) and ("format" in data or "questions" in data):
        return parse_native_file(data, source)
    raise InputError(
        "is not a result file: it has neither Doxa's `format` nor SynthBench's `benchmark`. "
        "`doxa export RUN -o result.json` writes one."
    )
