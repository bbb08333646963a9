"""Provider-specific fields that a study adds to every request body."""

from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue

type ExtraBody = dict[str, JsonValue]

# Keys are lowercase without underscores, because Gemini accepts snake_case and camelCase.
_REASONS_BY_RESERVED_KEY = {
    key: reason
    for reason, keys in {
        "Doxa writes the prompt": (
            "messages system contents systeminstruction prompt input question options persona "
            "stimulus"
        ),
        "use model.name": "model models",
        "use model.choices_per_request": "n candidatecount bestof",
        "use model.max_output_tokens": (
            "maxtokens maxcompletiontokens maxoutputtokens maxnewtokens npredict numpredict"
        ),
        "use model.temperature": "temperature",
        "use elicitation": (
            "logprobs responselogprobs responseformat responsemimetype responsejsonschema return"
        ),
        "Doxa reads whole responses": "stream",
        "samples must be independent draws": "seed randomseed",
    }.items()
    for key in keys.split()
}


def validate_extra_body(extra_body: ExtraBody) -> ExtraBody:
    for key, value in extra_body.items():
        normalized_key = key.lower().replace("_", "")
        if reason := _REASONS_BY_RESERVED_KEY.get(normalized_key):
            raise ValueError(f"extra_body cannot set {key!r}: {reason}")
        if normalized_key == "generationconfig":
            if key != "generationConfig" or not isinstance(value, dict):
                raise ValueError(f"extra_body.{key} must be a table named generationConfig")
            validate_extra_body(value)
    return extra_body


def merge_fields(base: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `extra`, merging nested objects recursively."""
    merged = dict(base)
    for key, value in extra.items():
        are_objects = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge_fields(base[key], value) if are_objects else value
    return merged
