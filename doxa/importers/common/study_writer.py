"""An importer's result, and its serialization as a runnable study directory."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import tomli_w

from doxa.importers.common.import_warnings import ImportWarnings
from doxa.output_files import reject_existing_files, write_files
from doxa_core.domain.persona import Persona
from doxa_core.domain.question import Question
from doxa_core.domain.question_bank import BankInfo
from doxa_core.errors import InputError
from doxa_core.formats.study_loader import STUDY_FILE_NAME
from doxa_core.formats.writers import (
    CsvRow,
    format_bank_csv,
    format_bank_toml,
    format_csv,
    format_personas_csv,
)
from doxa_core.limits import MAX_OPTIONS, MAX_QUESTIONS

MODEL_SECTION = '[model]\nname = "simulated/demo"  # or a real one: "openai/gpt-5.4-mini"\n'
"""The last section of every generated study file. tomli_w cannot write its comment."""

_SAMPLES_PER_QUESTION = 100
_MIN_SAMPLES_PER_CELL = 5


@dataclass(frozen=True)
class ImportedStudy:
    source: Path
    info: BankInfo
    questions: Sequence[Question]
    warnings: ImportWarnings
    personas: Sequence[Persona] = ()
    margins: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Population share by attribute, then by value."""


def drop_invalid_questions(study: ImportedStudy) -> ImportedStudy:
    """Return `study` without the questions whose options a bank would reject, and warn of each."""
    valid: dict[str, Question] = {}
    for question in study.questions:
        texts = question.option_texts
        if question.key in valid:
            message = f"has two questions with the key {question.key!r}. Rename one."
            raise InputError(message, study.source)
        if all(texts) and 2 <= len(texts) == len(set(texts)) <= MAX_OPTIONS:
            valid[question.key] = question
        else:
            message = f"Left out, since a question needs 2 to {MAX_OPTIONS} distinct options"
            study.warnings.add(message, question.key)
    if not 1 <= len(valid) <= MAX_QUESTIONS:
        raise InputError(
            f"gives {len(valid):,} questions with answers, and a bank needs from 1 to "
            f"{MAX_QUESTIONS:,}. Select other questions.",
            study.source,
        )
    return replace(study, questions=list(valid.values()))


def write_study(study: ImportedStudy, output_directory: Path, *, force: bool = False) -> list[str]:
    """Write the files of `study` and return their names. An existing study file is preserved."""
    files = format_bank_files("bank", study.questions, study.info)
    if study.personas:
        files["personas.csv"] = format_personas_csv(study.personas)
        files["margins.csv"] = _format_margins_csv(study.margins)
    output_paths = {(output_directory / name).resolve() for name in files}
    overwritten_inputs = [study.source] if study.source.resolve() in output_paths else []
    check_overwrites(output_directory, files, overwritten_inputs, force=force)
    if not (output_directory / STUDY_FILE_NAME).exists():
        files[STUDY_FILE_NAME] = _format_study_toml(study, output_directory.resolve().name)
    write_files(output_directory, files)
    return list(files)


def check_overwrites(
    output_directory: Path, names: Iterable[str], overwritten_inputs: Sequence[Path], *, force: bool
) -> None:
    """Raise InputError if there are `overwritten_inputs` or, unless `force`, if `names` exist."""
    if overwritten_inputs:
        raise InputError("would be overwritten. Choose another directory.", overwritten_inputs[0])
    if not force:
        advice = "Choose another directory, or add --force to replace it."
        reject_existing_files(output_directory, names, advice)


def format_bank_files(stem: str, questions: Sequence[Question], info: BankInfo) -> dict[str, str]:
    """Return the text of a bank's CSV file and TOML metadata file, by file name."""
    return {f"{stem}.csv": format_bank_csv(questions), f"{stem}.toml": format_bank_toml(info)}


def compute_samples_per_cell(samples_per_question: int, persona_count: int) -> int:
    return max(_MIN_SAMPLES_PER_CELL, math.ceil(samples_per_question / persona_count))


def format_inline_array(values: Sequence[str]) -> str:
    """Return a TOML array on one line. tomli_w always writes one element per line."""
    return json.dumps(values)


def _format_margins_csv(margins: Mapping[str, Mapping[str, float]]) -> str:
    rows: list[CsvRow] = [
        {"attribute": attribute, "value": value, "share": share}
        for attribute, shares in margins.items()
        for value, share in shares.items()
    ]
    return format_csv(["attribute", "value", "share"], rows)


def _format_study_toml(study: ImportedStudy, name: str) -> str:
    samples_per_cell = compute_samples_per_cell(_SAMPLES_PER_QUESTION, len(study.personas) or 1)
    sections = [tomli_w.dumps({"name": name, "bank": "bank.csv", "samples": samples_per_cell})]
    groups = (group for question in study.questions for group in question.references if group)
    if study.personas:
        sections.append(tomli_w.dumps({"panel": {"file": "personas.csv"}}))
    elif group := next(groups, None):
        attributes = format_inline_array([group.partition("=")[0]])
        sections.append(
            f"# To ask a persona for each group too:\n# [panel]\n# groups = {attributes}\n"
        )
    return "\n".join([*sections, MODEL_SECTION])
