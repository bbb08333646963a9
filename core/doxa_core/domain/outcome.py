"""Provider faults, and sample outcomes, which are stored as an option index or a negative code."""

import json
from enum import StrEnum


class Outcome(StrEnum):
    ANSWER = "answer"
    REFUSAL = "refusal"
    UNPARSED = "unparsed"
    TRUNCATED = "truncated"


class ProviderFault(StrEnum):
    """The reason why a billed sample is excluded from a run's scores and requested again."""

    COPIED_CHOICES = "copied_choices"
    CACHED_RESPONSE = "cached_response"
    EMPTY_REPLY = "empty_reply"
    UNREADABLE_REPLY = "unreadable_reply"
    CONTENT_FILTER = "content_filter"
    TRUNCATED_PROMPT = "truncated_prompt"
    INCOMPLETE_REPLY = "incomplete_reply"
    MISSING_LOGPROBS = "missing_logprobs"
    OUTPUT_CAP = "output_cap"
    OTHER_MODEL = "other_model"


REFUSAL, UNPARSED, TRUNCATED = -1, -2, -3
OFF_OPTIONS = -4
"""The probability mass that distributions gave to no option. It occurs only in tallies."""

OUTCOME_CODES = {Outcome.REFUSAL: REFUSAL, Outcome.UNPARSED: UNPARSED, Outcome.TRUNCATED: TRUNCATED}
_OUTCOMES_BY_CODE = {code: outcome for outcome, code in OUTCOME_CODES.items()}


def decode_outcome(code: int) -> Outcome:
    return _OUTCOMES_BY_CODE.get(code, Outcome.ANSWER)


def split_into_tallies(outcome: int, shares: str | None) -> list[tuple[int, float]]:
    """Return the `(outcome, weight)` pairs that one sample adds to its cell's tallies."""
    if shares is None:
        return [(outcome, 1)]
    distribution: list[float] = json.loads(shares)
    total = sum(distribution)
    tallies = [(option, share / total) for option, share in enumerate(distribution) if share]
    return [*tallies, (OFF_OPTIONS, 1 - total)] if total < 1 - 1e-9 else tallies
