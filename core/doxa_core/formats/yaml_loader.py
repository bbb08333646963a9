"""Load YAML with every scalar as a string, so that No is not false and 01 is not 1."""

from pathlib import Path

import yaml

from doxa_core.errors import InputError
from doxa_core.formats.file_input import read_text


class LocatedMapping(dict[str, object]):
    """A mapping with the number of its first line."""

    line: int


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> LocatedMapping:  # type: ignore[override]
        mapping = LocatedMapping()
        mapping.line = node.start_mark.line + 1
        for key, value in node.value:
            name = str(self.construct_scalar(key))
            # PyYAML would silently keep only the last value.
            if name in mapping:
                raise yaml.MarkedYAMLError(None, None, f"{name!r} appears twice", key.start_mark)
            mapping[name] = self.construct_object(value, deep)
        return mapping


def read_yaml(path: Path) -> object:
    """Parse `path` into strings, lists and `LocatedMapping` objects."""
    try:
        return yaml.load(read_text(path), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        message = (
            f"is not valid YAML: {getattr(error, 'problem', error)}. "
            "Indent with spaces, and put quotes around text that has punctuation."
        )
        raise InputError(message, path, f"line {mark.line + 1}" if mark else None) from None
