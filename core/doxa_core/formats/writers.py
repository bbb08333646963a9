"""Serialize banks and personas in the formats that the loaders read."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

import tomli_w

from doxa_core.domain.persona import Persona
from doxa_core.domain.question import EVERYONE, LABEL_FIELDS, Question
from doxa_core.domain.question_bank import BankInfo
from doxa_core.formats.tabular.formula_escaping import escape_formula

type CsvRow = Mapping[str, str | float | None]

_BANK_COLUMNS = (
    *("question", "group", "option", "share", "count", "n", "n_effective", "refusal_rate"),
    *("position", "role", "text", "universe", "dataset", *LABEL_FIELDS),
)


def format_bank_csv(questions: Iterable[Question]) -> str:
    rows = [row for question in questions for row in _build_question_rows(question)]
    used_columns = {
        column for row in rows for column, cell in row.items() if cell not in (None, "")
    }
    return format_csv([column for column in _BANK_COLUMNS if column in used_columns], rows)


def format_bank_toml(info: BankInfo) -> str:
    return tomli_w.dumps(info.model_dump(exclude_unset=True, exclude_none=True))


def format_personas_csv(personas: Sequence[Persona]) -> str:
    attributes = dict.fromkeys(name for persona in personas for name in persona.attributes)
    rows: list[CsvRow] = [
        {
            "persona": persona.key,
            "weight": persona.weight,
            "description": persona.description,
            **persona.attributes,
        }
        for persona in personas
    ]
    return format_csv(["persona", "weight", *attributes, "description"], rows)


def format_csv(columns: Sequence[str], rows: Iterable[CsvRow]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(escape_formula, columns))
    writer.writerows([_format_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _format_cell(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return escape_formula(value or "")
    return f"{value:.0f}" if float(value).is_integer() else f"{value:.6g}"


def _build_question_rows(question: Question) -> Iterator[CsvRow]:
    """Yield a row per group and option. Question and option fields are written only once."""
    question_cells = question.model_dump(include={"text", "universe", "dataset", *LABEL_FIELDS})
    # The first group's rows list the options, even if the question has no reference.
    groups = sorted(question.references, key=bool) or [EVERYONE]
    for group in groups:
        for index, option in enumerate(question.options):
            row = {
                "question": question.key,
                "group": group,
                "option": option.text,
                **question_cells,
            }
            if group == groups[0]:
                row |= {"position": option.position, "role": option.role}
            if reference := question.references.get(group):
                row |= {
                    "share": reference.shares[index],
                    "count": reference.counts[index] if reference.counts else None,
                    "n": reference.n,
                    "n_effective": reference.n_effective,
                    "refusal_rate": reference.refusal_rate,
                }
            yield row
            question_cells = {}
