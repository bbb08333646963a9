"""Open input files as bytes or as text, with encoding detection."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

lazy import charset_normalizer
lazy import ftfy

from doxa_core.errors import InputError

_WESTERN_ENCODINGS = ("cp1252", "latin_1")
_ENCODINGS = ["utf_8", "utf_16", *_WESTERN_ENCODINGS]
_DETECTION_BYTES = 16_000_000
_ENCODING_ADVICE = "Save it as UTF-8, or name its encoding with the `encoding` option."
_NOT_WESTERN = re.compile(r"(?<![A-Za-z])[À-ÿ]{3,}(?![A-Za-z])|[¡-ÿ\x80-\x9f\u201a\u0192]{6}")
"""Matches Cyrillic, Greek, Chinese or Japanese text that was decoded as Windows-1252."""


def resolve_sibling_path(referring_file: Path, path: Path) -> Path:
    """Expand `~` in `path`, and resolve it against the directory of `referring_file`."""
    # Path.expanduser raises on a name such as ~bank.csv, which names no home directory.
    return referring_file.parent / os.path.expanduser(path)  # noqa: PTH111


def open_binary(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"cannot be read ({reason}). Check the path.", path) from None


def read_text(path: Path, encoding: str | None = None) -> str:
    return "".join(read_lines(path, encoding))


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines of `path`. Without `encoding`, detect UTF-8, UTF-16 or Windows-1252."""
    codec = encoding or _detect_encoding(path)
    is_western = not encoding and codec in _WESTERN_ENCODINGS
    line_number = 0
    with open_binary(path) as file:
        try:
            with io.TextIOWrapper(file, codec) as lines:
                for line_number, line in enumerate(lines, start=1):
                    text = line.removeprefix("\ufeff")
                    yield _repair_line(text, path, line_number) if is_western else text
        except LookupError:
            raise InputError(f"{codec!r} is not a known encoding, such as cp1251.", path) from None
        except UnicodeError:
            message = f"is not {codec.replace('_', '-')} throughout. {_ENCODING_ADVICE}"
            raise InputError(message, path, f"line {line_number + 1} or soon after") from None


def _detect_encoding(path: Path) -> str:
    with open_binary(path) as file:
        head = file.read(_DETECTION_BYTES)
        # Truncating at an even offset at a line end splits no character in these encodings.
        if rest_of_line := file.readline():
            head = (head + rest_of_line)[: (len(head) + len(rest_of_line)) // 2 * 2]
    # The default threshold rejects short French text as noise.
    match = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=10).best()
    if match is None:
        raise InputError(f"is not UTF-8, UTF-16 or Windows-1252. {_ENCODING_ADVICE}", path)
    return match.encoding


def _repair_line(line: str, path: Path, line_number: int) -> str:
    """Repair mojibake: one invalid byte makes a whole UTF-8 file decode as Windows-1252."""
    repaired = ftfy.fix_encoding(line)
    if mojibake := _NOT_WESTERN.search(repaired):
        message = f"{mojibake[0][:20]!r} is not Windows-1252 text. {_ENCODING_ADVICE}"
        raise InputError(message, path, f"line {line_number}")
    return repaired
