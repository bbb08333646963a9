"""Parse JSON, YAML and TOML documents, and validate them against pydantic models."""

import json
import tomllib
from pathlib import Path
from typing import get_args

from pydantic import BaseModel, ValidationError

from doxa_core.errors import InputError, suggest_name
from doxa_core.formats.file_input import read_text
from doxa_core.utils.text import sanitize_line
lazy from doxa_core.formats.yaml_loader import read_yaml

YAML_SUFFIXES = (".yaml", ".yml")


def read_document(path: Path) -> object:
    """Parse `path` as JSON, YAML or TOML, according to its suffix."""
    if path.suffix.lower() == ".json":
        return parse_json(read_text(path), path)
    if path.suffix.lower() in YAML_SUFFIXES:
        return read_yaml(path)
    return read_toml(path)


def parse_json(text: str, path: Path, location: str | None = None) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not valid JSON: {error}. Correct it there.", path, location) from None


def read_toml(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'is not valid TOML: {error}. Write each setting as key = "text" or key = 1, '
            "with straight quotes, and / in paths.",
            path,
        ) from None


def validate_document[Model: BaseModel](
    model: type[Model], data: object, path: Path | None
) -> Model:
    """Validate `data` as `model`, or raise an `InputError` that explains the first error."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A misspelled key is reported as both unknown and missing; the first is more useful.
        first_error = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        location = first_error["loc"]
        match first_error["type"]:
            case "extra_forbidden":
                message = f"unknown key. {_suggest_key_fix(model, location)}"
            case "missing":
                message = "this key is required. Add it."
            case "model_type":
                message = (
                    f"should be a section with the keys {', '.join(_list_keys(model, location))}."
                )
            case "tuple_type":
                message = 'should be a list. Write it in brackets, as in ["a", "b"].'
            case "path_type":
                message = 'should be a path. Write it in quotes, as in "bank.csv".'
            case "int_type" | "float_type" if isinstance(first_error["input"], str):
                message = "should be a number. Write it without quotes or units."
            case _:
                message = (
                    first_error["msg"].removeprefix("Value error, ").removeprefix("Input ") + "."
                )
        raise InputError(message, path, sanitize_line(".".join(map(str, location)))) from None


def _suggest_key_fix(model: type[BaseModel], location: tuple[int | str, ...]) -> str:
    """Suggest the section that an unknown key belongs in (the usual error), or a similar key."""
    key = str(location[-1])
    if key in model.model_fields:
        return "Move it to the top of the file, above every [section]."
    for section in model.model_fields:
        if len(location) < 3 and key in _list_keys(model, (section,)):
            return f"Move it under [{section}]."
    return suggest_name(key.lower(), _list_keys(model, location[:-1]))


def _list_keys(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    """Return the keys of the section of `model` at `location`."""
    for step in location:
        if field := model.model_fields.get(str(step)):
            for annotation in (field.annotation, *get_args(field.annotation)):
                if isinstance(annotation, type) and issubclass(annotation, BaseModel):
                    model = annotation
    return list(model.model_fields)
