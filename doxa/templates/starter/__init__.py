"""The example study that `doxa init` writes."""

from importlib.resources import files
from pathlib import Path

from doxa.output_files import reject_existing_files, write_files
from doxa_core.formats.study_loader import STUDY_FILE_NAME

FILE_NAMES = (STUDY_FILE_NAME, "bank.csv", "bank.toml", "personas.csv")


def write_starter(output_directory: Path) -> None:
    """Copy FILE_NAMES into `output_directory`. Write nothing if any of them exists there."""
    advice = "Choose another directory, as in `doxa init pilot`."
    reject_existing_files(output_directory, FILE_NAMES, advice)
    text_by_name = {name: (files(__name__) / name).read_text("utf-8") for name in FILE_NAMES}
    write_files(output_directory, text_by_name)
