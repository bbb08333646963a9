"""Load personas from the columns persona, weight and description. Other columns are attributes."""

from itertools import islice
from pathlib import Path

from doxa_core.domain.persona import Persona, describe_attributes
from doxa_core.errors import InputError
from doxa_core.formats.tabular.reader import Row, Table, read_table
from doxa_core.limits import MAX_PERSONAS

_RESERVED_COLUMNS = ("persona", "weight", "description")


def read_personas(path: Path, encoding: str | None = None) -> tuple[Persona, ...]:
    table = read_table(path, ["persona"], {"share": "weight"}, encoding=encoding)
    table.reject_misspelled_columns(_RESERVED_COLUMNS)
    rows = list(islice(table.rows, MAX_PERSONAS + 1))
    if len(rows) > MAX_PERSONAS:
        message = f"a panel takes at most {MAX_PERSONAS:,} personas. Use a sample of them."
        raise table.create_error(rows[-1], message)
    table.infer_decimal_separator(rows, ["weight"])
    has_weights = any("weight" in row.cells for row in rows)

    personas = []
    lines_by_key: dict[str, int] = {}
    for row in rows:
        persona = _parse_persona(table, row, has_weights)
        if persona.key in lines_by_key:
            message = (
                f"duplicate of line {lines_by_key[persona.key]}: give {persona.key!r} another name."
            )
            raise table.create_error(row, message)
        lines_by_key[persona.key] = row.line
        personas.append(persona)
    if personas and personas[-1].key.casefold() == "total":
        raise table.create_error(
            rows[-1], "a total would count as a persona. Delete or rename the row."
        )
    if not any(persona.weight for persona in personas):
        raise InputError("has no persona with a weight above 0. Add one.", path)
    return tuple(personas)


def _parse_persona(table: Table, row: Row, has_weights: bool) -> Persona:
    if "persona" not in row.cells:
        raise table.create_error(
            row, "the persona cell is empty. Name the persona, or delete the row."
        )
    weight = table.parse_weight(row, "weight") if has_weights else 1.0
    if weight is None:
        raise table.create_error(
            row, "the weight cell is empty. Give every persona a weight, or none."
        )
    attributes = {name: cell for name, cell in row.cells.items() if name not in _RESERVED_COLUMNS}
    if set(table.columns) <= {"persona", "weight"}:
        message = "no column named 'description', and no attributes to make one from. Add either."
        raise InputError(message, table.path, "header")
    if not (description := row.cells.get("description") or describe_attributes(attributes)):
        message = "the persona has no description or attribute. Add one, or delete the row."
        raise table.create_error(row, message)
    return Persona(
        key=row.cells["persona"],
        description=description,
        weight=weight,
        attributes=attributes,
    )
