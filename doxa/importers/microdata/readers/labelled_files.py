"""Reader of Stata, SPSS and SAS files, with their labels and declared missing values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ftfy

from doxa.importers.microdata.codebook import normalize_code
from doxa.importers.microdata.readers.column import Column, build_column
from doxa.importers.microdata.readers.selectors import split_selector
from doxa_core.domain.persona import normalize_attribute_name
from doxa_core.errors import InputError, describe_missing_extra, suggest_name
from doxa_core.formats.file_input import open_binary

_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
LABELLED_SUFFIXES = tuple(_READERS)


def read_labelled_columns(
    path: Path, selectors: Sequence[str], encoding: str | None
) -> dict[str, list[Column]]:
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            describe_missing_extra("microdata", "Stata, SPSS and SAS files"), path
        ) from None

    open_binary(path).close()
    read = partial(
        getattr(pyreadstat, _READERS[path.suffix.lower()]), path, **_get_reader_options(path)
    )
    errors = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError)
    try:
        try:
            return _read_columns(partial(read, **_get_encoding_option(encoding)), path, selectors)
        except errors:
            if encoding or path.suffix.lower() == ".por":
                raise
            # One undecodable label fails the whole file. Latin-1 accepts any byte, and ftfy
            # restores the labels that were UTF-8 or Windows-1252.
            return _read_columns(partial(read, encoding="ISO-8859-1"), path, selectors)
    except errors as error:
        message = f"cannot be read as {path.suffix} ({error}). Check its format and --encoding."
        raise InputError(message, path) from None


def _get_encoding_option(encoding: str | None) -> dict[str, str]:
    return {"encoding": encoding} if encoding else {}


def _get_reader_options(path: Path) -> dict[str, object]:
    options: dict[str, object] = {"output_format": "dict", "disable_datetime_conversion": True}
    if path.suffix.lower() not in (".por", ".xpt"):
        options["user_missing"] = True
    return options


def _read_columns(
    read: Callable[..., tuple[Any, Any]], path: Path, selectors: Sequence[str]
) -> dict[str, list[Column]]:
    _, metadata = read(metadataonly=True)
    variables = {normalize_attribute_name(variable): variable for variable in metadata.column_names}
    names = {
        selector: [*map(normalize_attribute_name, split_selector(selector, lambda _: False))]
        for selector in selectors
    }
    selected = dict.fromkeys([*selected_names for selected_names in names.values()])
    for name in selected:
        if name not in variables:
            raise InputError(f"no variable named {name!r}. {suggest_name(name, variables)}", path)
    data, metadata = read(usecols=[variables[name] for name in selected])
    columns = {
        name: _build_labelled_column(name, variables[name], data.pop(variables[name]), metadata)
        for name in selected
    }
    return {selector: [columns[name] for name in names[selector]] for selector in selectors}


def _build_labelled_column(
    name: str, variable: str, values: Sequence[Any], metadata: Any
) -> Column:
    def format_code(value: object) -> str:
        if value is None or value != value:
            return ""
        if not isinstance(value, str):
            return normalize_code(value)
        return normalize_code(ftfy.fix_encoding(value)) if is_text else f".{value.lower()}"

    is_text = metadata.readstat_variable_types[variable] == "string"
    value_indexes: dict[Any, int] = {}
    indexes = [value_indexes.setdefault(value, len(value_indexes)) for value in values]
    labels = metadata.variable_value_labels.get(variable, {})
    ranges = metadata.missing_ranges.get(variable, [])
    # Old Stata formats state no encoding, and are read as Windows-1252 even if they are UTF-8.
    return replace(
        build_column(name, map(format_code, value_indexes), indexes),
        label=ftfy.fix_encoding(metadata.column_names_to_labels[variable] or ""),
        labels={format_code(value): ftfy.fix_encoding(label) for value, label in labels.items()},
        missing=frozenset(
            format_code(value)
            for value in (*value_indexes, *labels)
            if value is not None and any(bounds["lo"] <= value <= bounds["hi"] for bounds in ranges)
        ),
    )
