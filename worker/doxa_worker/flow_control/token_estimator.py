"""Predicts a request's token counts from the responses so far."""

import math

from doxa_core.domain.billing.usage import Tokens
from doxa_core.storage.repositories.calls import CallRecord


class TokenEstimator:
    def __init__(self) -> None:
        # The initial sums are a weak prior: 4 bytes per input token, 8 tokens per choice.
        self._prompt_bytes, self._input_tokens = 4, 1
        self._choice_count, self._output_tokens = 1, 8

    def observe_call(self, call: CallRecord) -> None:
        if call.tokens.metered:
            self._prompt_bytes += call.prompt_bytes
            self._input_tokens += call.tokens.input or 0
            self._choice_count += call.choice_count
            self._output_tokens += call.tokens.output or 0

    def estimate_tokens(self, prompt_bytes: int, choice_count: int) -> Tokens:
        return Tokens(
            math.ceil(prompt_bytes * self._input_tokens / self._prompt_bytes),
            math.ceil(choice_count * self._output_tokens / self._choice_count),
        )
