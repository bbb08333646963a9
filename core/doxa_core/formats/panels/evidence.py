"""Load evidence: text added to the prompts of a question, a persona or both."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from doxa_core.domain.study import ANY_KEY, Evidence
from doxa_core.errors import InputError, suggest_name
from doxa_core.formats.tabular.reader import Row, Table, read_table


def read_evidence(
    path: Path,
    question_keys: Sequence[str],
    persona_keys: Sequence[str],
    encoding: str | None = None,
) -> Evidence:
    """Return text by question key and persona key. An empty key cell matches every key."""
    table = read_table(path, ["text"], encoding=encoding)
    table.reject_misspelled_columns(["question", "persona"])
    keys_by_column = {
        "question": dict.fromkeys(question_keys),
        "persona": dict.fromkeys(persona_keys),
    }
    texts = defaultdict(list)
    for row in table.rows:
        if "text" in row.cells:
            question, persona = (
                parse_key_cell(table, row, column, keys) for column, keys in keys_by_column.items()
            )
            texts[question, persona].append(row.cells["text"])
    if not texts:
        raise InputError("has no text. Add some, or take the evidence out of the study.", path)
    return {keys: "\n\n".join(paragraphs) for keys, paragraphs in texts.items()}


def parse_key_cell(table: Table, row: Row, column: str, known_keys: Mapping[str, None]) -> str:
    """Return the key in `column`, which must be in `known_keys`, or `ANY_KEY` if it is empty."""
    key = row.cells.get(column, ANY_KEY)
    if key != ANY_KEY and key not in known_keys:
        raise table.create_error(
            row, f"the study has no {column} {key!r}. {suggest_name(key, known_keys)}"
        )
    return key
