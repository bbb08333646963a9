"""Upper bounds on the billed tokens of a request, learned from metered responses."""

import math
from typing import Self

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.billing.usage import Tokens

# Some servers count a stop token or two beyond the output cap.
_CAP_TOLERANCE_TOKENS = 8
# Output that no cap limits is heavy-tailed, so a few short responses must not set a low bound.
_MIN_UNCAPPED_TOKENS = 32_768
_UNCAPPED_PEAK_FACTOR = 4
# A gateway that emulates `n` bills the prompt once per choice, and `n` at most triples per step.
_INPUT_PEAK_FACTOR = 3


class TokenBounds(ImmutableModel):
    """A run's worst-case token counts. Observations only ever raise them."""

    output_cap: int
    cap_includes_reasoning: bool = False
    """Whether the provider documents that `output_cap` limits reasoning tokens too."""
    has_reasoning: bool = False
    """Whether the model is expected to reason, or has reported reasoning tokens."""
    peak_output_tokens: int = 0
    """The highest output token count per choice of any metered call."""
    peak_tokens_per_byte: float = 0
    """The highest ratio of input tokens to prompt bytes of any metered call."""
    peak_price_ratio: float = 1
    """The highest ratio of a provider's own charge to the run's prices. It scales every bound."""

    @property
    def is_output_capped(self) -> bool:
        if self.peak_output_tokens > self.output_cap + _CAP_TOLERANCE_TOKENS:
            return False
        return self.cap_includes_reasoning or not self.has_reasoning

    def get_max_tokens(self, prompt_bytes: int, choice_count: int) -> Tokens:
        """Return the bound for one request, or for several given their summed sizes."""
        peak = self.peak_output_tokens
        if not self.is_output_capped:
            peak = max(peak * _UNCAPPED_PEAK_FACTOR, _MIN_UNCAPPED_TOKENS)
        # A token is at least one byte, unless the provider has billed more than it was sent.
        tokens_per_byte = max(1, self.peak_tokens_per_byte * _INPUT_PEAK_FACTOR)
        return Tokens(
            math.ceil(prompt_bytes * tokens_per_byte * self.peak_price_ratio),
            choice_count * self._scale_output(peak),
        )

    def get_max_tokens_in_isolation(self, prompt_bytes: int) -> Tokens:
        """Return the bound for a request of one choice while no other request is in flight.

        For uncapped output it omits `_MIN_UNCAPPED_TOKENS`, which would leave most of a small
        budget unused: an error in this bound costs one sample, not every call in flight.
        """
        tokens = self.get_max_tokens(prompt_bytes, 1)
        if self.is_output_capped:
            return tokens
        return tokens._replace(output=self._scale_output(2 * self.peak_output_tokens))

    def observe_call(
        self, prompt_bytes: int, choice_count: int, tokens: Tokens, price_ratio: float = 1
    ) -> Self:
        """Return bounds that cover a call's reported `tokens`: `self` if they already do."""
        if not tokens.metered:
            return self
        return self._raise_to(
            bool(tokens.reasoning),
            math.ceil((tokens.output or 0) / (choice_count or 1)),
            (tokens.input or 0) / prompt_bytes if prompt_bytes else 0,
            price_ratio,
        )

    def merge_bounds(self, other: Self) -> Self:
        """Return bounds that cover the peaks of `other` too: `self` if they already do."""
        return self._raise_to(
            other.has_reasoning,
            other.peak_output_tokens,
            other.peak_tokens_per_byte,
            other.peak_price_ratio,
        )

    def _scale_output(self, token_count: int) -> int:
        return math.ceil(max(self.output_cap, token_count) * self.peak_price_ratio)

    def _raise_to(
        self, has_reasoning: bool, output_tokens: int, tokens_per_byte: float, price_ratio: float
    ) -> Self:
        if (
            has_reasoning <= self.has_reasoning
            and output_tokens <= self.peak_output_tokens
            and tokens_per_byte <= self.peak_tokens_per_byte
            and price_ratio <= self.peak_price_ratio
        ):
            return self
        return self.model_copy(
            update={
                "has_reasoning": has_reasoning or self.has_reasoning,
                "peak_output_tokens": max(output_tokens, self.peak_output_tokens),
                "peak_tokens_per_byte": max(tokens_per_byte, self.peak_tokens_per_byte),
                "peak_price_ratio": max(price_ratio, self.peak_price_ratio),
            }
        )
