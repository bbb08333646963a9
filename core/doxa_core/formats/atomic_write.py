"""Atomic file replacement."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from doxa_core.errors import InputError


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` only if the block raises no exception."""
    try:
        if path.exists() and not path.is_file():
            # A pipe or device has no contents to preserve, and must not be replaced.
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        temporary_path = target.with_name(f".doxa-{secrets.token_hex(6)}.part")
        try:
            with temporary_path.open("xb") as file:
                if target.exists():
                    temporary_path.chmod(target.stat().st_mode)
                yield file
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror}). Check the path.", path) from None
