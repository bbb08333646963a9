"""Hashes the parts of a study that identify its run. A change here orphans existing runs."""

import json
from collections.abc import Mapping

from doxa_core.domain.base import compute_hash
from doxa_core.domain.question import Question
from doxa_core.domain.study import Method, Study

_REQUEST_PARTS = {
    "address",
    "elicitation",
    "extra_body",
    "max_output_tokens",
    "model",
    "reasoning_effort",
    "system_role",
    "temperature",
}


def compute_run_fingerprint(parts: Mapping[str, str]) -> str:
    return compute_hash(sorted(parts.items()))


def compute_request_key(parts: Mapping[str, str]) -> str:
    """Hash the `parts` that, with a rendered prompt, determine a sample's distribution."""
    return compute_hash(sorted(part for part in parts.items() if part[0] in _REQUEST_PARTS))


def hash_question(question: Question) -> str:
    """Hash the text that the model sees."""
    return compute_hash([question.stimulus, question.text, question.option_texts])


def hash_explicit_settings(study: Study) -> dict[str, str]:
    """Hash each setting that affects the requests and differs from its default."""
    sampling_keys = {"temperature", "max_output_tokens", "reasoning_effort"}
    settings = study.model.model_dump(include=sampling_keys, exclude_none=True)
    if not study.model.system_role:
        settings["system_role"] = False
    if study.model.extra_body:
        settings["extra_body"] = json.dumps(study.model.extra_body, sort_keys=True)
    settings |= study.method.model_dump(include=set(Method.model_fields), exclude_defaults=True)
    return {name: compute_hash(value) for name, value in settings.items() if value != {}}
