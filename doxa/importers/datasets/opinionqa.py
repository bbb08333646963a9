"""Importer of OpinionQA: a directory per wave of Pew's American Trends Panel."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxa.importers.common.dataset_metadata import get_dataset_info
from doxa.importers.common.defaults import DEFAULT_MAX_PERSONAS
from doxa.importers.common.import_warnings import ImportWarnings
from doxa.importers.common.literals import NUMBERS, TEXTS, get_required_cell, parse_literal
from doxa.importers.common.study_writer import ImportedStudy
from doxa.importers.microdata.aggregation import compute_references
from doxa.importers.microdata.codebook import normalize_code
from doxa.importers.microdata.groups import Grouping
from doxa.importers.microdata.missing_values import classify_missing_label
from doxa.importers.microdata.personas import build_personas, compute_margins
from doxa.importers.microdata.readers.column import Column
from doxa.importers.microdata.readers.dispatch import read_columns
from doxa.importers.microdata.respondents import add_column_context, read_weights
from doxa.importers.microdata.variables import NOT_ASKED, REFUSED
from doxa_core.domain.persona import normalize_attribute_name
from doxa_core.domain.question import Option, Question
from doxa_core.errors import InputError, suggest_name
from doxa_core.formats.tabular.reader import read_table
from doxa_core.utils.text import normalize_text

_RESPONSES_FILE_NAME = "responses.csv"


class _Wave(NamedTuple):
    questions: list[Question]
    groupings: list[Grouping]
    weights: NDArray[np.float64]


class _QuestionInfo(NamedTuple):
    question: Question
    refusal_labels: list[str]


def import_opinionqa(source_directory: Path, groups: Sequence[str] = ()) -> ImportedStudy:
    """Import the wave in `source_directory`, or each wave in its subdirectories.

    `groups` selects demographic attributes; the default is all of them.
    """
    info_paths = sorted([*source_directory.glob("info.csv"), *source_directory.glob("*/info.csv")])
    if not info_paths:
        raise InputError(
            "has no info.csv. Give a wave's directory, or its parent.", source_directory
        )
    warnings = ImportWarnings()
    directories = [path.parent for path in info_paths]
    # The download also has a directory of selected questions, with no responses of its own.
    wave_directories = [
        path for path in directories if (path / _RESPONSES_FILE_NAME).exists()
    ] or directories
    for directory in sorted(set(directories).difference(wave_directories)):
        warnings.add(f"Left out, with no {_RESPONSES_FILE_NAME}", directory.name)
    waves = {directory: _read_wave(directory, groups, warnings) for directory in wave_directories}
    largest = max(waves, key=lambda directory: len(waves[directory].weights))
    warnings.add("Personas are the respondents of the largest wave", largest.resolve().name)
    _, groupings, weights = waves[largest]
    return ImportedStudy(
        source_directory,
        get_dataset_info("opinionsqa"),
        [*wave.questions for wave in waves.values()],
        warnings,
        build_personas(groupings, weights, None, DEFAULT_MAX_PERSONAS, warnings),
        {grouping.attribute: compute_margins(grouping, weights) for grouping in groupings},
    )


def _read_wave(directory: Path, groups: Sequence[str], warnings: ImportWarnings) -> _Wave:
    path = directory / _RESPONSES_FILE_NAME
    question_infos = _read_question_info(directory / "info.csv", warnings)
    demographics = _read_demographics(directory / "metadata.csv", groups)
    keys = [info.question.key for info in question_infos]
    weight_column = _find_weight_column(path, keys[0])
    selected = read_columns(path, [*keys, *demographics, weight_column])
    columns = {name: column for name, (column, *_) in selected.items()}
    with add_column_context(path, weight_column):
        weights = read_weights(columns[weight_column])
    if not weights.any():
        raise InputError("has no respondent with a weight. Use the file as it was published.", path)
    if unweighted_count := np.count_nonzero(weights == 0):
        warnings.add(
            "Left out", f"{unweighted_count:,} whose {weight_column.upper()} is empty or 0"
        )
    columns = {name: column.filter_rows(weights > 0) for name, column in columns.items()}
    weights = weights[weights > 0]

    groupings = [
        Grouping(
            name, values, values, _decode_choices(columns[name], values, ["Refused"], warnings)
        )
        for name, values in demographics.items()
    ]
    questions = []
    for question, refusal_labels in question_infos:
        choices = _decode_choices(
            columns[question.key], question.option_texts, refusal_labels, warnings
        )
        references = compute_references(choices, len(question.options), weights, groupings)
        wave = weight_column.removeprefix("weight_").upper()
        questions.append(question.model_copy(update={"references": references, "wave": wave}))
    return _Wave(questions, groupings, weights)


def _read_question_info(path: Path, warnings: ImportWarnings) -> list[_QuestionInfo]:
    table = read_table(path, ["key", "question", "references", "option_ordinal"])
    question_infos: dict[str, _QuestionInfo] = {}
    for row in table.rows:
        texts = [normalize_code(value) for value in parse_literal(table, row, "references", TEXTS)]
        ordinals = parse_literal(table, row, "option_ordinal", NUMBERS)
        if len(ordinals) > len(texts):
            raise table.create_error(row, "has more ordinals than references. Correct the row.")
        question = Question(
            key=get_required_cell(table, row, "key"),
            text=get_required_cell(table, row, "question"),
            options=tuple(
                Option(text=texts[index], position=ordinal)
                for index, ordinal in enumerate(ordinals)
            ),
        )
        if question.key in question_infos:
            warnings.add("Worded in several ways for one column; the first is used", question.key)
        question_infos.setdefault(
            question.key, _QuestionInfo(question, refusal_labels=texts[len(ordinals) :])
        )
    if not question_infos:
        raise InputError("has no questions. Use the file as it was published.", path)
    return list(question_infos.values())


def _read_demographics(path: Path, requested_names: Sequence[str]) -> dict[str, list[str]]:
    """Return the non-missing values of each requested attribute, or of all if none is requested."""
    table = read_table(path, ["key", "options"])
    values = {
        normalize_attribute_name(get_required_cell(table, row, "key")): [
            text
            for text in map(normalize_code, parse_literal(table, row, "options", TEXTS))
            if not classify_missing_label(text)
        ]
        for row in table.rows
    }
    names = [normalize_attribute_name(name) for name in requested_names]
    for name in names:
        if name not in values:
            raise InputError(f"has no key {name!r}. {suggest_name(name, values)}", path)
    return {name: values[name] for name in names or values}


def _find_weight_column(path: Path, question_key: str) -> str:
    columns = read_table(path, [normalize_attribute_name(question_key)]).columns
    candidates = [name for name in columns if re.fullmatch(r"weight_w\d+", name)]
    if len(candidates) > 1:
        wave = path.resolve().parent.name.rpartition("_")[2].lower()
        candidates = [name for name in candidates if name == f"weight_{wave}"]
    if not candidates:
        raise InputError("needs one weight column, named as in WEIGHT_W26.", path, "header")
    return candidates[0]


def _decode_choices(
    column: Column, options: Sequence[str], refusal_labels: Sequence[str], warnings: ImportWarnings
) -> NDArray[np.int32]:
    """Return each respondent's index into `options`, or REFUSED or NOT_ASKED."""
    exact = {text: index for index, text in enumerate(options)} | dict.fromkeys(
        refusal_labels, REFUSED
    )
    normalized = {normalize_text(text): choice for text, choice in exact.items()}
    choices = [
        exact.get(code, normalized.get(normalize_text(code), NOT_ASKED)) for code in column.codes
    ]
    for code, choice in zip(column.codes, choices, strict=True):
        if code and choice == NOT_ASKED:
            warnings.add("Left out, as answers that are not listed", f"{column.name} ({code})")
    return np.array(choices, np.int32)[column.rows]
