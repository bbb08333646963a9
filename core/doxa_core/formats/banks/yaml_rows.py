"""Flatten a YAML bank into table rows."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from doxa_core.domain.persona import normalize_attribute_name
from doxa_core.errors import InputError, suggest_name
from doxa_core.formats.tabular.reader import Row, Table
from doxa_core.formats.yaml_loader import LocatedMapping, read_yaml

# These describe one reference, so a group does not inherit them from its question.
_GROUP_SPECIFIC_COLUMNS = ("n", "n_effective", "refusal_rate")


def read_yaml_bank(path: Path, columns: Collection[str], aliases: Mapping[str, str]) -> Table:
    rows = _BankFlattener(path, columns, aliases).flatten_bank(read_yaml(path))
    return Table(path, list(columns), rows, decimal_separator=".")


@dataclass
class _BankFlattener:
    """Each option inherits the columns set on its bank, question and group."""

    path: Path
    columns: Collection[str]
    aliases: Mapping[str, str]

    def flatten_bank(self, bank: object) -> Iterator[Row]:
        bank_cells, nested = self._split_mapping(bank, 1, ["questions"])
        questions = nested.get("questions")
        if not isinstance(questions, list):
            raise self._create_error(
                1, "write `questions:`, and under it start each question with `- `."
            )
        for question in questions:
            own_cells, nested = self._split_mapping(question, 1, ["options", "groups"])
            cells = bank_cells | own_cells
            if "question" not in cells:
                raise self._create_error(
                    question.line, "this question has no key. Add `question: KEY`."
                )
            yield from self._flatten_options(nested.get("options"), cells, question.line)
            inherited = {
                name: cell for name, cell in cells.items() if name not in _GROUP_SPECIFIC_COLUMNS
            }
            yield from self._flatten_groups(nested.get("groups", []), inherited, question.line)

    def _flatten_groups(self, groups: object, cells: dict[str, str], line: int) -> Iterator[Row]:
        if not isinstance(groups, list):
            raise self._create_error(
                line, "start each of the groups with `- group: attribute=value`."
            )
        for group in groups:
            own_cells, nested = self._split_mapping(group, line, ["options"])
            yield from self._flatten_options(nested.get("options"), cells | own_cells, group.line)

    def _flatten_options(self, options: object, cells: dict[str, str], line: int) -> Iterator[Row]:
        if isinstance(options, LocatedMapping):
            options = [{"option": text, "share": share} for text, share in options.items()]
        if not (isinstance(options, list) and options):
            raise self._create_error(
                line, "write `options:`, and under it lines such as `Agree: 45%`."
            )
        for option in options:
            own_cells, _ = self._split_mapping(
                {"option": option} if isinstance(option, str) else option, line, []
            )
            yield Row(getattr(option, "line", line), cells | own_cells)

    def _split_mapping(
        self, mapping: object, line: int, nested_keys: list[str]
    ) -> tuple[dict[str, str], dict[str, object]]:
        """Split `mapping` into its scalar cells and the values of its `nested_keys`."""
        if not isinstance(mapping, dict):
            raise self._create_error(
                line, "expected lines of `key: value` here. Check the indentation."
            )
        line = getattr(mapping, "line", line)
        cells, nested = {}, {}
        for key, value in mapping.items():
            name = self.aliases.get(normalize_attribute_name(key), normalize_attribute_name(key))
            if name in nested_keys:
                nested[name] = value
            elif name not in self.columns:
                suggestion = suggest_name(name, [*nested_keys, *self.columns])
                raise self._create_error(line, f"unknown key {key!r}. {suggestion}")
            elif not isinstance(value, str):
                raise self._create_error(line, f"{name} takes one value. Put quotes around it.")
            elif value.strip():
                cells[name] = value.strip()
        return cells, nested

    def _create_error(self, line: int, message: str) -> InputError:
        return InputError(message, self.path, f"line {line}")
