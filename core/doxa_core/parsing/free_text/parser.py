"""The free-text parser's entry point. It caches short replies, which models often repeat."""

from collections.abc import Sequence
from functools import lru_cache

from doxa_core.parsing.free_text.parse_result import REFUSAL, ParseResult

# Lazy because compiling the patterns would slow down commands that parse no reply.
lazy from doxa_core.parsing.free_text.rules import apply_rules

PARSER_VERSION: int = 3
"""Stored with each parsed sample. Increment it whenever a rule change can alter a result."""

_MAX_CACHED_LENGTH = 120


def read_reply(
    text: str, options: Sequence[str], *, refused: bool = False, cut_off: bool = False
) -> ParseResult:
    """Return which of `options` the reply `text` selects. An ambiguous reply is unparsed.

    `refused` is the provider's refusal signal. `cut_off` means that the reply reached the output
    cap: a clear answer or refusal is kept, and anything else is truncated.
    """
    if refused:
        return REFUSAL
    parse = _parse_cached if len(text) <= _MAX_CACHED_LENGTH else _parse_uncached
    return parse(text, tuple(options), cut_off)


def _parse_uncached(text: str, options: tuple[str, ...], is_truncated: bool) -> ParseResult:
    return apply_rules(text, options, is_truncated=is_truncated)


_parse_cached = lru_cache(maxsize=32_768)(_parse_uncached)
