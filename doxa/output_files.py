"""Writing of a generated study's files into an output directory."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from doxa_core.errors import InputError
from doxa_core.formats.atomic_write import write_atomically


def reject_existing_files(output_directory: Path, names: Iterable[str], advice: str) -> None:
    """Raise InputError, ending in `advice`, if any of `names` exists in `output_directory`."""
    for name in names:
        if (output_directory / name).exists():
            raise InputError(f"already exists. {advice}", output_directory / name)


def write_files(output_directory: Path, text_by_name: Mapping[str, str]) -> None:
    """Create `output_directory` if necessary, and write each file atomically as UTF-8."""
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"cannot be created ({error.strerror}). Choose another directory."
        raise InputError(message, output_directory) from None
    for name, text in text_by_name.items():
        # Without a byte-order mark, Excel reads UTF-8 as Windows-1252.
        needs_bom = name.endswith(".csv") and not text.isascii()
        with write_atomically(output_directory / name) as file:
            file.write(text.encode("utf-8-sig" if needs_bom else "utf-8", "replace"))
