"""The base class of value types, and their hash function."""

import hashlib
import json

from pydantic import BaseModel, ConfigDict


class ImmutableModel(BaseModel):
    """An immutable model that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def compute_hash(value: object) -> str:
    """Return a hash of JSON-serializable `value` that is stable across processes and versions."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
