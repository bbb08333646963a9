"""The ZIP file: JSON documents and JSON Lines files, with an index of their checksums."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from itertools import batched
from pathlib import Path, PurePosixPath
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from pydantic import BaseModel, ValidationError

from doxa.archive.schema import (
    CONTENT_FILES,
    FORMAT_VERSION,
    INDEX_FILE,
    ArchivedCall,
    ArchiveIndex,
)
from doxa_core.errors import InputError
from doxa_core.formats.file_input import open_binary
from doxa_core.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_RECORD_BYTES
from doxa_core.utils.text import sanitize_line

_LINES_PER_WRITE = 200
# Deflate reaches 1,030 on constant bytes, and about 100 on an archive's most repetitive file.
_MAX_COMPRESSION_RATIO = 700
_MAX_UNCHECKED_BYTES = 50_000_000
_ZIP_ERRORS = (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class ArchiveWriter:
    def __init__(self, zip_file: ZipFile) -> None:
        self._zip_file = zip_file
        self.checksums: dict[str, str] = {}

    def write_records(self, name: str, records: Iterable[object]) -> None:
        """Write each of `records` as a line of JSON. A `.json` file has exactly one."""
        digest = hashlib.sha256()
        with self._zip_file.open(name, "w", force_zip64=True) as file:
            for group in batched(records, _LINES_PER_WRITE, strict=False):
                content = "".join(f"{_encode_record(record)}\n" for record in group).encode()
                digest.update(content)
                file.write(content)
        self.checksums[name] = digest.hexdigest()


class ArchiveReader:
    def __init__(self, zip_file: ZipFile, path: Path) -> None:
        self._zip_file, self._path = zip_file, path
        # An archive that was extracted and compressed again has its files in a directory.
        self._members = {PurePosixPath(info.filename).name: info for info in zip_file.infolist()}

    def read_document[Record: BaseModel](self, name: str, model: type[Record]) -> Record:
        for record in self.iter_records(name, model):
            return record
        raise self.build_error(f"{name} is empty")

    def iter_records[Record: BaseModel](self, name: str, model: type[Record]) -> Iterator[Record]:
        with self._translate_zip_errors(), self._zip_file.open(self._members[name]) as file:
            read_line = partial(file.readline, MAX_ARCHIVE_RECORD_BYTES + 1)
            for line_number, line in enumerate(iter(read_line, b""), start=1):
                yield self._parse_record(line, model, f"{name}, line {line_number}")

    def verify(self) -> None:
        """Raise InputError unless every file is within the limits and matches its checksum."""
        self._check_members([INDEX_FILE])
        index = self.read_document(INDEX_FILE, ArchiveIndex)
        if index.version != FORMAT_VERSION:
            message = f"has format version {index.version}, and this Doxa reads {FORMAT_VERSION}."
            raise InputError(f"{message} Upgrade Doxa.", self._path)
        self._check_members(CONTENT_FILES)
        for name in CONTENT_FILES:
            with self._translate_zip_errors(), self._zip_file.open(self._members[name]) as file:
                checksum = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
            if checksum != index.sha256.get(name):
                raise self.build_error(f"{name} does not match its checksum")

    def build_error(self, cause: str) -> InputError:
        return _build_damage_error(self._path, cause)

    def _check_members(self, names: Iterable[str]) -> None:
        total_bytes = 0
        for name in names:
            if name not in self._members:
                raise self.build_error(f"it has no {name}")
            info = self._members[name]
            if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise self.build_error(f"{name} is not compressed with Deflate")
            total_bytes += info.file_size
            max_bytes = max(_MAX_UNCHECKED_BYTES, info.compress_size * _MAX_COMPRESSION_RATIO)
            if info.file_size > max_bytes or total_bytes > MAX_ARCHIVE_BYTES:
                raise InputError(
                    f"is too large: {name} expands to {info.file_size:,} bytes. The limits are "
                    f"{_MAX_COMPRESSION_RATIO} times a file's compressed size, and "
                    f"{MAX_ARCHIVE_BYTES:,} bytes in all.",
                    self._path,
                )

    def _parse_record[Record: BaseModel](
        self, line: bytes, model: type[Record], location: str
    ) -> Record:
        if len(line) > MAX_ARCHIVE_RECORD_BYTES:
            message = f"is too large: the limit is {MAX_ARCHIVE_RECORD_BYTES:,} bytes per line."
            raise InputError(message, self._path, location)
        try:
            # pydantic's parser rejects lone surrogates, which only a reply may contain.
            if model is ArchivedCall:
                return model.model_validate(json.loads(line))
            return model.model_validate_json(line)
        except ValidationError as error:
            details = error.errors()[0]
            key = ".".join(map(str, details["loc"]))
            raise self.build_error(f"{location}, {key}: {details['msg']}") from None
        except ValueError, RecursionError:
            raise self.build_error(f"{location} is not JSON") from None

    @contextmanager
    def _translate_zip_errors(self) -> Iterator[None]:
        try:
            yield
        except _ZIP_ERRORS as error:
            raise self.build_error(str(error)) from None


@contextmanager
def create_archive(file: BinaryIO, *, is_redacted: bool) -> Iterator[ArchiveWriter]:
    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=4) as zip_file:
        yield (writer := ArchiveWriter(zip_file))
        index = ArchiveIndex(
            format="doxa-archive",
            version=FORMAT_VERSION,
            doxa_version=version("doxa"),
            is_redacted=is_redacted,
            sha256=writer.checksums,
        )
        writer.write_records(INDEX_FILE, [index])


@contextmanager
def open_archive(path: Path) -> Iterator[ArchiveReader]:
    """Yield a reader of the archive at `path`, once all its files have been verified."""
    with open_binary(path) as file:
        try:
            zip_file = ZipFile(file)
        except _ZIP_ERRORS as error:
            raise _build_damage_error(path, str(error)) from None
        with zip_file:
            reader = ArchiveReader(zip_file, path)
            reader.verify()
            yield reader


def _encode_record(record: object) -> str:
    return record.model_dump_json() if isinstance(record, BaseModel) else json.dumps(record)


def _build_damage_error(path: Path, cause: str) -> InputError:
    message = f"is damaged, or is not a Doxa archive ({sanitize_line(cause)}). Nothing was changed."
    return InputError(message, path)
