"""The adapter interface, its input and output types, and shared parsing helpers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from doxa_core.domain.billing.usage import Tokens
from doxa_core.domain.manifest import Manifest
from doxa_core.domain.option_order import get_option_letter
from doxa_core.domain.question import Question
from doxa_core.parsing.elicitation import Completion
from doxa_core.prompts.renderer import Message
from doxa_core.utils.text import sanitize_line

type Json = dict[str, Any]

_MAX_TOKEN_COUNT = 2**31 - 1


class Prompt(NamedTuple):
    messages: Sequence[Message]
    question: Question
    display_order: Sequence[int]
    """The question's option indexes, in the order in which the prompt lists them."""
    persona: str
    should_cache_persona: bool = False
    should_cache_prompt: bool = False
    needs_cache_breakpoints: bool = False
    """The prompt is long enough to cache, on a model that charges for that by default."""


class ProviderResponse(NamedTuple):
    choices: list[Completion]
    tokens: Tokens
    model: str | None
    is_simulated: bool = False
    is_prompt_blocked: bool = False
    """The prompt was refused before any output was generated, so the choices are synthetic."""
    response_id: str | None = None
    created_at: object = None
    """The provider's timestamp, in the provider's format."""
    charged_usd: float | None = None


class ProviderAdapter(NamedTuple):
    build_path: Callable[[Manifest], str]
    build_parameters: Callable[[Manifest, int, int], Json]
    """Build every request field but the prompt, given the choice count and the option count."""
    build_prompt_fields: Callable[[Prompt], Json]
    parse_response: Callable[[Json, int], ProviderResponse]
    """Parse a body, given the requested choice count.

    Raise LookupError, TypeError or AttributeError if the JSON has another structure.
    """
    parse_refusal: Callable[[object, int], ProviderResponse | None] = lambda body, choice_count: (
        None
    )
    """Parse an error body that represents a refusal. Return None for any other error."""
    headers: Sequence[tuple[str, str]] = ()
    quota_header_template: str = "x-ratelimit-{part}-{kind}"
    """Has the fields `kind` (requests, tokens) and `part` (limit, remaining, reset)."""


def build_answer_schema(option_count: int) -> Json:
    letters = [get_option_letter(index) for index in range(option_count)]
    return {
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": letters}},
        "required": ["answer"],
        "additionalProperties": False,
    }


def parse_token_count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value <= _MAX_TOKEN_COUNT else None


def parse_label(value: object) -> str | None:
    """Return a model id or finish reason that is safe to store in a text column."""
    if not isinstance(value, str):
        return None
    return value if len(value) < 200 and value.isprintable() else sanitize_line(value, 200)


def extract_text(content: object) -> str:
    """Return the text of a message's `content`, which is a string or a list of blocks."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError(f"content must be a string or a list, got {type(content).__name__}")
    return "".join(block["text"] for block in content if block["type"] == "text")
