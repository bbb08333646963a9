"""Survey LLM personas at scale, and learn how far to trust them."""

lazy from doxa.api import blend, compare, plan, run, score
lazy from doxa_core.errors import DoxaError, InputError
lazy from doxa_core.parsing.free_text import read_reply
lazy from doxa_scoring.schemas.result import Result

__all__ = [
    "DoxaError",
    "InputError",
    "Result",
    "blend",
    "compare",
    "plan",
    "read_reply",
    "run",
    "score",
]
