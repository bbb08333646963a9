"""Token usage of calls, as reported by the provider."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

PROMPT_BAND = 1000
"""The bucket width, in prompt tokens, for summing calls. Long prompts cost more per token."""


class CallStatus(StrEnum):
    OK = "ok"
    REJECTED = "rejected"
    """The provider rejected the call or never received it. Not billed."""
    UNKNOWN = "unknown"
    """The call was sent, but no usable response arrived. Possibly billed."""
    REUSED = "reused"
    """A copy of another run's successful call. It was billed to that run."""


SENT_CALL_STATUSES = (CallStatus.OK, CallStatus.REJECTED, CallStatus.UNKNOWN)


class Tokens(NamedTuple):
    """`input` includes cached tokens and `output` includes reasoning. None means not reported."""

    input: int | None = None
    output: int | None = None
    cache_write: int | None = None
    cache_read: int | None = None
    reasoning: int | None = None

    @property
    def metered(self) -> bool:
        # No real call has 0 input tokens: that is a server's placeholder for a missing count.
        return bool(self.input) and self.output is not None

    @property
    def prompt_band(self) -> int:
        return round_up_to_band(self.input or 0)


class UsageLine(NamedTuple):
    """The totals of a group of calls that have the same rates."""

    status: CallStatus
    metered: bool
    batch: bool
    prompt_band: int
    calls: int
    tokens: Tokens
    choice_count: int = 0
    """The number of choices received or, if no response arrived, requested."""
    max_tokens: Tokens = Tokens()
    """An upper bound on the billed tokens of the calls that reported none."""
    charged_calls: int = 0
    """The number of calls whose response included the provider's charge."""
    charged_usd: float = 0


@dataclass(frozen=True)
class Usage:
    lines: tuple[UsageLine, ...] = ()

    def count_calls(self, status: CallStatus = CallStatus.OK) -> int:
        return sum(line.calls for line in self.select_lines(status))

    def select_lines(self, status: CallStatus = CallStatus.OK) -> list[UsageLine]:
        return [line for line in self.lines if line.status == status]

    def include_reused_calls(self) -> Usage:
        """Return the usage behind all of a run's samples, whichever run was billed for them."""
        return Usage(
            tuple(
                line._replace(status=CallStatus.OK) if line.status == CallStatus.REUSED else line
                for line in self.lines
            )
        )

    def count_choices(self, status: CallStatus = CallStatus.OK) -> int:
        return sum(line.choice_count for line in self.select_lines(status))

    @property
    def metered_call_count(self) -> int:
        """The number of successful calls that reported token counts."""
        return sum(line.calls for line in self.select_lines() if line.metered)

    @property
    def charged_calls(self) -> int:
        return sum(line.charged_calls for line in self.select_lines())

    @property
    def charged_usd(self) -> float:
        return sum(line.charged_usd for line in self.select_lines())

    @property
    def tokens(self) -> Tokens:
        """The total tokens of the successful calls."""
        return sum_tokens(line.tokens for line in self.select_lines())


def round_up_to_band(token_count: int) -> int:
    return -(-token_count // PROMPT_BAND) * PROMPT_BAND


def sum_tokens(tokens: Iterable[Tokens]) -> Tokens:
    """Sum `tokens` by field, counting None as 0."""
    columns = zip(Tokens(), *tokens, strict=True)
    return Tokens(*(sum(filter(None, column)) for column in columns))
