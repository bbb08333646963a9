"""Load banks from tables that have one row per question, group and option."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from doxa_core.domain.persona import normalize_attribute_name
from doxa_core.domain.question import EVERYONE, LABEL_FIELDS, Option, Question, Reference, Role
from doxa_core.domain.question_bank import Bank, BankInfo
from doxa_core.errors import InputError, suggest_name
from doxa_core.formats.banks.dataset_metadata import (
    INFO_COLUMNS,
    DatasetMetadata,
    read_dataset_metadata,
)
from doxa_core.formats.banks.references import NUMBER_COLUMNS, ReferenceParser
from doxa_core.formats.documents import YAML_SUFFIXES
from doxa_core.formats.tabular.reader import Row, Table, read_table
from doxa_core.limits import MAX_OPTIONS, MAX_QUESTIONS
from doxa_core.utils.text import normalize_text
lazy from doxa_core.formats.banks.yaml_rows import read_yaml_bank

_REQUIRED_COLUMNS = ("question", "text", "option")
_KNOWN_COLUMNS = (
    *_REQUIRED_COLUMNS,
    *NUMBER_COLUMNS,
    "group",
    "position",
    "role",
    "universe",
    *LABEL_FIELDS,
    *INFO_COLUMNS,
)
_COLUMN_ALIASES = {
    **dict.fromkeys(("key", "id", "question_id"), "question"),
    **dict.fromkeys(("wording", "question_text"), "text"),
    **dict.fromkeys(("answer", "response"), "option"),
    **dict.fromkeys(("percent", "percentage", "pct", "proportion", "%", "share_(%)"), "share"),
    "sample_size": "n",
    "source": "citation",
    "url": "source_url",
}
_EVERYONE_ALIASES = {"", "all", "everyone", "overall", "total"}
_ROLES_BY_NAME = {role.value: role for role in Role} | {"favorable": Role.FAVOURABLE}
_RESULT_AFFECTING_FIELDS = ("verbatim", "n_inferred", "holdout_percent", "redistribution")

_RowsByGroup = Mapping[str, Mapping[str, Row]]


def read_banks(paths: Sequence[Path], encoding: str | None = None) -> Bank:
    questions: list[Question] = []
    datasets: dict[str, BankInfo] = {}
    paths_by_key: dict[str, Path] = {}
    for path in paths:
        table = _read_bank_table(path, encoding)
        rows_by_key = _group_rows_by_question(table, MAX_QUESTIONS - len(questions))
        parser = _QuestionParser(table, ReferenceParser.from_rows(table, rows_by_key.values()))
        for key, metadata in read_dataset_metadata(table, rows_by_key).items():
            if key in paths_by_key:
                message = f"question {key!r} is also in {paths_by_key[key]}. Give one another key."
                raise table.create_error(rows_by_key[key][0], message)
            paths_by_key[key] = path
            _check_metadata_conflict(
                path, metadata, datasets.setdefault(metadata.dataset, metadata.info)
            )
            questions.append(parser.parse_question(key, rows_by_key[key], metadata))
    return Bank(questions=tuple(questions), datasets=datasets)


def _read_bank_table(path: Path, encoding: str | None) -> Table:
    if path.suffix.lower() in YAML_SUFFIXES:
        return read_yaml_bank(path, _KNOWN_COLUMNS, _COLUMN_ALIASES)
    table = read_table(path, _REQUIRED_COLUMNS, _COLUMN_ALIASES, encoding=encoding)
    table.reject_misspelled_columns(_KNOWN_COLUMNS)
    return table


def _check_metadata_conflict(
    path: Path, metadata: DatasetMetadata, expected_info: BankInfo
) -> None:
    for name in _RESULT_AFFECTING_FIELDS:
        if getattr(metadata.info, name) != getattr(expected_info, name):
            message = f"has two values of {name}. Make them agree, or set another `dataset`."
            raise InputError(message, path, f"dataset {metadata.dataset!r}")


def _group_rows_by_question(table: Table, max_question_count: int) -> dict[str, list[Row]]:
    rows_by_key: dict[str, list[Row]] = {}
    option_counts: Counter[tuple[str, str | None]] = Counter()
    key = None
    for row in table.rows:
        # Merged cells leave the key and the text on a question's first row only.
        key = row.cells.get("question", None if "text" in row.cells else key)
        if key is None or "option" not in row.cells:
            empty_column = "question" if key is None else "option"
            raise table.create_error(
                row, f"the {empty_column} cell is empty. Fill it in, or delete the row."
            )
        rows_by_key.setdefault(key, []).append(row)
        if len(rows_by_key) > max_question_count:
            message = f"a study takes at most {MAX_QUESTIONS:,} questions. Split the bank."
            raise table.create_error(row, message)
        option_counts[group_key := (key, row.cells.get("group"))] += 1
        if option_counts[group_key] > MAX_OPTIONS:
            message = f"question {key!r} has more than {MAX_OPTIONS} options. Merge some of them."
            raise table.create_error(row, message)
    if not rows_by_key:
        raise InputError("has no questions. Add a row for each option of each.", table.path)
    return rows_by_key


@dataclass
class _QuestionParser:
    table: Table
    reference_parser: ReferenceParser
    group_spellings: dict[str, str] = field(default_factory=dict)
    """The first spelling of each group, by normalized name. Groups are case-insensitive."""

    def parse_question(self, key: str, rows: list[Row], metadata: DatasetMetadata) -> Question:
        table, subject = self.table, f"question {key!r}"
        text = table.get_consistent_text(subject, "text", rows)
        if not text:
            raise table.create_error(
                rows[0], f"{subject} has no text. Write it on one of its rows."
            )
        groups = self._index_rows_by_group(subject, rows)
        option_texts = list(groups.get(EVERYONE) or max(groups.values(), key=len))
        if len(option_texts) < 2:
            raise table.create_error(
                rows[0], f"{subject} has one option. Write 2 or more, one a row."
            )
        labels = {label: table.get_consistent_text(subject, label, rows) for label in LABEL_FIELDS}
        labels["wave"] = labels["wave"] or str(metadata.info.year or "")
        return Question(
            key=key,
            text=text,
            options=tuple(self._parse_option(subject, option, groups) for option in option_texts),
            references=self._parse_references(subject, option_texts, groups),
            universe=self._parse_group_cell(
                table.find_consistent_row(subject, "universe", rows) or rows[0], "universe"
            ),
            dataset=metadata.dataset,
            **labels,
        )

    def _index_rows_by_group(self, subject: str, rows: list[Row]) -> _RowsByGroup:
        groups: dict[str, dict[str, Row]] = {}
        for row in rows:
            option = row.cells["option"]
            first_row = groups.setdefault(self._parse_group_cell(row, "group"), {}).setdefault(
                option, row
            )
            if first_row is not row:
                raise self.table.create_error(
                    row,
                    f"duplicate of line {first_row.line}: {subject} already has the option "
                    f"{option!r}. Delete the row, or give it its own question key or group.",
                )
        return groups

    def _parse_group_cell(self, row: Row, column: str) -> str:
        cell = row.cells.get(column, "")
        if cell.casefold() in _EVERYONE_ALIASES:
            return EVERYONE
        attribute, _, value = (part.strip() for part in cell.partition("="))
        if not (attribute and value):
            message = f"write the {column} {cell!r} as attribute=value, such as sex=female."
            raise self.table.create_error(row, message)
        group = f"{normalize_attribute_name(attribute)}={value}"
        return self.group_spellings.setdefault(normalize_text(group), group)

    def _parse_option(self, subject: str, text: str, groups: _RowsByGroup) -> Option:
        table, subject = self.table, f"option {text!r} of {subject}"
        rows = [
            rows_by_option[text] for rows_by_option in groups.values() if text in rows_by_option
        ]
        position = table.parse_number_cell(
            table.find_consistent_row(subject, "position", rows) or rows[0], "position"
        )
        role_name = table.get_consistent_text(subject, "role", rows)
        role = _ROLES_BY_NAME.get("".join(filter(str.isalpha, role_name.casefold())))
        if role_name and not role:
            raise table.create_error(
                rows[0], f"unknown role {role_name!r}. {suggest_name(role_name, map(str, Role))}"
            )
        return Option(text=text, position=position, role=role)

    def _parse_references(
        self, subject: str, options: list[str], groups: _RowsByGroup
    ) -> dict[str, Reference]:
        references = {}
        for group, rows in groups.items():
            for option, row in rows.items():
                if option not in options:
                    message = f"{subject} has no option {option!r}. {suggest_name(option, options)}"
                    raise self.table.create_error(row, message)
            group_subject = f"{subject} for {group!r}" if group else subject
            if reference := self.reference_parser.parse_reference(group_subject, options, rows):
                references[group] = reference
        return references
