"""The record that one call was admitted."""

from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class Permit:
    choice_count: int
    prompt_bytes: int
    expected_tokens: float
    """What the call has reserved of the account's token rate limit."""
    started_at: float
