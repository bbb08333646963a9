"""Load per-question persona weights."""

from collections.abc import Sequence
from pathlib import Path

from doxa_core.errors import InputError
from doxa_core.formats.panels.evidence import parse_key_cell
from doxa_core.formats.tabular.reader import read_table

_COLUMNS = ("question", "persona", "weight")


def read_weights(
    path: Path,
    question_keys: Sequence[str],
    persona_keys: Sequence[str],
    encoding: str | None = None,
) -> dict[str, dict[str, float]]:
    """Return weights by question key and persona key."""
    table = read_table(path, _COLUMNS, encoding=encoding)
    rows = list(table.rows)
    table.infer_decimal_separator(rows, ["weight"])
    keys_by_column = {
        "question": dict.fromkeys(question_keys),
        "persona": dict.fromkeys(persona_keys),
    }
    weights: dict[str, dict[str, float]] = {}
    for row in rows:
        question, persona = (
            parse_key_cell(table, row, column, keys) for column, keys in keys_by_column.items()
        )
        weight = table.parse_weight(row, "weight")
        if not (question and persona) or weight is None:
            raise table.create_error(
                row, "a cell is empty. Fill in the question, persona and weight."
            )
        if persona in weights.setdefault(question, {}):
            raise table.create_error(
                row, f"{persona!r} already has a weight on {question!r}. Keep one."
            )
        weights[question][persona] = weight
    for question, persona_weights in weights.items():
        if not any(persona_weights.values()):
            message = "has no persona with a weight above 0. Add one."
            raise InputError(message, path, f"question {question!r}")
    return weights
