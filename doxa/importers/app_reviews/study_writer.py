"""Serialization of a `ReviewStudy` as an ordinary study directory."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import tomli_w

from doxa.importers.app_reviews.persona_builder import AUDIENCE
from doxa.importers.app_reviews.pipeline import ReviewStudy
from doxa.importers.common.import_warnings import ImportWarnings
from doxa.importers.common.study_writer import (
    MODEL_SECTION,
    check_overwrites,
    compute_samples_per_cell,
    format_bank_files,
    format_inline_array,
)
from doxa.output_files import write_files
from doxa_core.formats.documents import read_toml
from doxa_core.formats.study_loader import STUDY_FILE_NAME
from doxa_core.formats.writers import format_csv, format_personas_csv

THEMES_FILE_NAME = "themes.toml"

_GENERATED_FILE_NAMES = ("bank.csv", "bank.toml", "personas.csv", "weights.csv", "evidence.csv")
_SAMPLES_PER_QUESTION = 150
"""Unequal persona weights reduce the effective sample size to about 100."""

_EVIDENCE_KEYS = """\
evidence = "evidence.csv"
conditions = ["neutral", "ungrounded"]  # the second is the baseline without the evidence
"""


def check_review_output(output_directory: Path, inputs: Iterable[Path], *, force: bool) -> None:
    """Raise InputError if writing would replace one of `inputs` or, unless `force`, any output."""
    overwritten_inputs = [
        path
        for path in inputs
        if (path.name in _GENERATED_FILE_NAMES or path.match("bank-*-[0-9]*.csv"))
        and path.resolve().parent == output_directory.resolve()
    ]
    check_overwrites(output_directory, _GENERATED_FILE_NAMES, overwritten_inputs, force=force)


def write_review_study(
    study: ReviewStudy, themes_text: str, output_directory: Path, warnings: ImportWarnings
) -> list[str]:
    """Write the files of `study` and return their names.

    An existing study file or themes file is preserved.
    """
    files = format_bank_files("bank", study.questions, study.info)
    for bank in study.custom_banks:
        files |= format_bank_files(bank.name, bank.questions, bank.info)
    bank_names = [name for name in files if name.endswith(".csv")]
    files |= {
        "personas.csv": format_personas_csv(study.personas),
        "weights.csv": _format_cell_csv("weight", study.weights),
        "evidence.csv": _format_cell_csv("text", study.evidence),
    }
    if not (output_directory / THEMES_FILE_NAME).exists():
        files[THEMES_FILE_NAME] = themes_text
    if not (study_path := output_directory / STUDY_FILE_NAME).exists():
        name = output_directory.resolve().name
        files[STUDY_FILE_NAME] = _format_study_toml(study, bank_names, name)
    elif read_toml(study_path).get("bank") != bank_names:
        message = f"{STUDY_FILE_NAME} was kept, but does not list the banks that were built"
        warnings.add(message, format_inline_array(bank_names))
    write_files(output_directory, files)
    return list(files)


def _format_cell_csv(value_column: str, values: Mapping[tuple[str, str], str | int]) -> str:
    columns = ("question", "persona", value_column)
    rows = (dict(zip(columns, (*cell, value), strict=True)) for cell, value in values.items())
    return format_csv(columns, rows)


def _format_study_toml(study: ReviewStudy, bank_names: list[str], name: str) -> str:
    persona_counts = Counter(persona.attributes[AUDIENCE] for persona in study.personas)
    samples_per_cell = compute_samples_per_cell(_SAMPLES_PER_QUESTION, max(persona_counts.values()))
    top_level = tomli_w.dumps({"name": name, "samples": samples_per_cell})
    top_level += f"bank = {format_inline_array(bank_names)}\n{_EVIDENCE_KEYS}"
    panel = tomli_w.dumps({"panel": {"file": "personas.csv", "weights": "weights.csv"}})
    return "\n".join([top_level, panel, MODEL_SECTION])
