"""Importer of SubPOP, which has a row per question and group, as CSV or JSON Lines."""

from collections.abc import Iterator
from pathlib import Path

from doxa.importers.common.dataset_metadata import get_dataset_info
from doxa.importers.common.import_warnings import ImportWarnings
from doxa.importers.common.literals import NUMBERS, SHARES, TEXTS, get_required_cell, parse_literal
from doxa.importers.common.references import (
    add_mean_to_citation,
    average_references,
    build_reference,
)
from doxa.importers.common.study_writer import ImportedStudy
from doxa.importers.microdata.codebook import normalize_code
from doxa.importers.microdata.missing_values import classify_missing_label, is_off_scale_label
from doxa_core.domain.persona import normalize_attribute_name
from doxa_core.domain.question import EVERYONE, Option, Question, Reference
from doxa_core.errors import InputError
from doxa_core.formats.documents import parse_json
from doxa_core.formats.file_input import read_text
from doxa_core.formats.tabular.reader import Row, Table, read_table

_ASSUMED_N = 500
_COLUMNS = ("qkey", "attribute", "group", "responses", "question", "options")


def import_subpop(path: Path) -> ImportedStudy:
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        table = Table(path, list(_COLUMNS), _read_json_rows(path), decimal_separator=".")
    else:
        table = read_table(path, _COLUMNS)
    by_key: dict[str, list[Row]] = {}
    for row in table.rows:
        by_key.setdefault(get_required_cell(table, row, "qkey"), []).append(row)
    warnings = ImportWarnings()
    warnings.add("Assumed, since none is published", f"n = {_ASSUMED_N}")
    original_questions = [
        _build_question(table, key, rows, warnings) for key, rows in by_key.items()
    ]
    questions = [_add_overall_reference(question, warnings) for question in original_questions]
    info = get_dataset_info("subpop")
    if questions != original_questions:
        info = add_mean_to_citation(info, "one attribute's groups")
    return ImportedStudy(path, info, questions, warnings)


def _read_json_rows(path: Path) -> Iterator[Row]:
    for line, text in enumerate(read_text(path).split("\n"), start=1):
        if not text.strip():
            continue
        record = parse_json(text, path, f"line {line}") if text.lstrip().startswith("{") else None
        if not isinstance(record, dict):
            raise InputError("is not an object. Write one object a line.", path, f"line {line}")
        yield Row(
            line, {key: str(value) for key, value in record.items() if value not in (None, "")}
        )


def _build_question(table: Table, key: str, rows: list[Row], warnings: ImportWarnings) -> Question:
    table.find_consistent_row(f"question {key!r}", "options", rows)
    texts = [normalize_code(value) for value in parse_literal(table, rows[0], "options", TEXTS)]
    option_count = len(parse_literal(table, rows[0], "responses", SHARES))
    references = {}
    for row in rows:
        shares = parse_literal(table, row, "responses", SHARES)
        refusal_rate = table.parse_non_negative(row, "refusal_rate")
        if (
            len(shares) != option_count
            or not all(map(_is_nonanswer, texts[option_count:-1]))
            or option_count > len(texts)
        ):
            message = "responses needs a share for each option but the trailing non-answers."
            raise table.create_error(row, message)
        if any(shares) and (refusal_rate or 0) < 1:
            references[_parse_group(table, row)] = build_reference(shares, _ASSUMED_N, refusal_rate)
        else:
            warnings.add("Left out, since nobody answered", f"line {row.line}")
    ordinals = (
        parse_literal(table, rows[0], "ordinal", NUMBERS) if "ordinal" in rows[0].cells else []
    )
    positions = {
        text: ordinal for text, ordinal in zip(texts, ordinals, strict=False) if ordinal >= 0
    }
    return Question(
        key=key,
        text=get_required_cell(table, rows[0], "question"),
        options=tuple(
            Option(text=text, position=positions.get(text)) for text in texts[:option_count]
        ),
        references=references,
    )


def _is_nonanswer(text: str) -> bool:
    return is_off_scale_label(text) or classify_missing_label(text) is not None


def _parse_group(table: Table, row: Row) -> str:
    attribute = normalize_attribute_name(get_required_cell(table, row, "attribute"))
    return (
        EVERYONE
        if attribute == "overall"
        else f"{attribute}={get_required_cell(table, row, 'group')}"
    )


def _add_overall_reference(question: Question, warnings: ImportWarnings) -> Question:
    """If the overall reference is missing, add the unweighted mean of one attribute's groups.

    Sex is preferred: its groups are nearly equal in size, so their mean is close to the overall
    distribution.
    """
    references = question.references
    if not references or EVERYONE in references:
        return question
    by_attribute: dict[str, list[Reference]] = {}
    for group, reference in references.items():
        by_attribute.setdefault(group.partition("=")[0], []).append(reference)
    attribute = max(by_attribute, key=lambda name: (len(by_attribute[name]) > 1, name == "sex"))
    warnings.add(
        "Taken for everyone, with no Overall row", f"the plain mean of the {attribute} groups"
    )
    overall = average_references(by_attribute[attribute], _ASSUMED_N)
    return question.model_copy(update={"references": {**references, EVERYONE: overall}})
