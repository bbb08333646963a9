"""Output of the commands: standard output, standard error, logs and files."""

import logging
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import typer
lazy from pydantic import BaseModel
lazy from rich.console import Console

from doxa_core.errors import InputError
from doxa_core.formats.atomic_write import write_atomically
lazy from doxa_core.formats.file_input import open_binary
lazy from doxa_core.formats.study_loader import STUDY_FILE_NAME

_SQLITE_MAGIC = b"SQLite format 3"


def create_console() -> Console:
    """Return a console that prints users' text literally, without markup or emoji codes."""
    return Console(markup=False, emoji=False, highlight=False)


def print_to_stderr(message: str) -> None:
    typer.echo(message, err=True)


def print_document[Document: BaseModel](
    document: Document, print_text: Callable[[Document, Console], None], *, as_json: bool
) -> None:
    """Print `document` to standard output, as JSON or with `print_text`."""
    if as_json:
        typer.echo(document.model_dump_json().encode())
    else:
        print_text(document, create_console())


def print_next_step(summary: str, study_directory: Path) -> None:
    """Print `summary`, then the command that runs the study in `study_directory`."""
    typer.echo(f"{summary}\nNext: doxa run {shlex.quote(str(study_directory / STUDY_FILE_NAME))}")


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Open `path` for an atomic write, or standard output if it is None or "-"."""
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if path.is_file() and _is_sqlite_database(path):
        raise InputError("is a database, and would be overwritten. Give another path.", path)
    with write_atomically(path) as file:
        yield file


def write_json(document: BaseModel, path: Path | None) -> None:
    with open_output(path) as file:
        file.write(f"{document.model_dump_json()}\n".encode())


def configure_logging(formatter: logging.Formatter | None = None, level: str = "info") -> None:
    """Log to standard error, at `level` for Doxa's own packages."""
    handler = _StderrHandler()
    handler.setFormatter(formatter or logging.Formatter())
    logging.basicConfig(handlers=[handler], force=True)
    for package in ("doxa", "doxa_core", "doxa_scheduler", "doxa_scoring", "doxa_worker"):
        logging.getLogger(package).setLevel(level.upper())


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because the progress bar replaces it while active."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            print(self.format(record), file=sys.stderr, flush=True)


def _is_sqlite_database(path: Path) -> bool:
    with open_binary(path) as file:
        return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
