"""The result of parsing a free-text reply."""

from typing import NamedTuple

from doxa_core.domain.outcome import Outcome


class ParseResult(NamedTuple):
    """An outcome and, for an answer, the index of the selected option."""

    outcome: Outcome
    option: int | None = None


REFUSAL = ParseResult(Outcome.REFUSAL)
UNPARSED = ParseResult(Outcome.UNPARSED)
TRUNCATED = ParseResult(Outcome.TRUNCATED)
