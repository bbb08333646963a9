"""Estimates the tokens and the cost of the samples that a run still has to request."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.billing.prices import Prices
from doxa_core.domain.billing.usage import Tokens
from doxa_core.domain.design import Design
from doxa_core.parsing.elicitation import get_elicitation
from doxa_core.prompts.renderer import MIN_CACHEABLE_PROMPT_TOKENS, PromptRenderer, estimate_tokens
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.calls import list_metered_calls
from doxa_core.storage.schema import Run

_MIN_MEASURED_CALLS = 5
_MAX_MEASURED_CALLS = 1000
# Reasoning token counts are heavy-tailed, so a small pilot needs a wide margin.
_MARGIN_STANDARD_ERRORS = 3
_MIN_RELATIVE_MARGIN = 0.03


class Range(ImmutableModel):
    low: float
    high: float


class TokenEstimate(NamedTuple):
    input_factor: Range
    """Billed input tokens per estimated token, which depends on the tokenizer."""
    output_tokens: Range
    """Per sample."""
    measured_sample_count: int = 0
    """The number of samples measured. If 0, the ranges are defaults."""


def get_default_token_estimate(design: Design) -> TokenEstimate:
    """Assume replies that range from a bare answer to a short sentence."""
    mean_option_count = sum(len(question.options) for question in design.questions) / len(
        design.questions
    )
    strategy = get_elicitation(design.manifest.elicitation)
    min_tokens = strategy.estimate_min_output_tokens(mean_option_count)
    output_cap = design.manifest.max_output_tokens
    return TokenEstimate(
        Range(low=0.7, high=1.4),
        Range(low=min(min_tokens, output_cap), high=min(min_tokens + 30, output_cap)),
    )


def measure_token_usage(transaction: Transaction, run: Run, design: Design) -> TokenEstimate | None:
    """Estimate from the first calls of `run`. Return None if it has too few."""
    metered_calls = list_metered_calls(transaction, run.id, _MAX_MEASURED_CALLS)
    if len(metered_calls) < _MIN_MEASURED_CALLS:
        return None
    renderer = PromptRenderer(design)
    cells = design.resolve_cells([call.cell for call, _ in metered_calls])
    input_factors = [
        (call.input_tokens or 0) / estimate_tokens(renderer.render(cell))
        for (call, _), cell in zip(metered_calls, cells, strict=True)
    ]
    output_tokens = [
        (call.output_tokens or 0) / sample_count for call, sample_count in metered_calls
    ]
    return TokenEstimate(
        _estimate_mean_range(input_factors),
        _estimate_mean_range(output_tokens),
        sum(sample_count for _, sample_count in metered_calls),
    )


@dataclass(frozen=True)
class RemainingWork:
    prompt_counts: Counter[int]
    """A histogram of prompts by their number of missing samples."""
    mean_prompt_tokens: float

    @property
    def sample_count(self) -> int:
        return self.count_calls(1)

    def count_calls(self, choices_per_call: int) -> int:
        return sum(
            prompt_count * math.ceil(sample_count / choices_per_call)
            for sample_count, prompt_count in self.prompt_counts.items()
        )

    def estimate_cost(
        self,
        prices: Prices,
        estimate: TokenEstimate,
        max_choice_count: int,
        min_choice_count: int,
        *,
        is_batch: bool,
    ) -> Range:
        """Return the cost in USD.

        The low end assumes `max_choice_count` choices per call and every possible cache hit. The
        high end assumes `min_choice_count` and none.
        """

        def compute_cost(
            call_count: int, input_factor: float, output_tokens: float, cache_hit_count: int = 0
        ) -> float:
            prompt_tokens = round(self.mean_prompt_tokens * input_factor)
            tokens = Tokens(
                prompt_tokens * call_count,
                round(output_tokens * self.sample_count),
                cache_read=prompt_tokens * cache_hit_count,
            )
            return prices.compute_cost(tokens, prompt_tokens, batch=is_batch)

        min_call_count, max_call_count = map(self.count_calls, (max_choice_count, min_choice_count))
        is_cacheable = self.mean_prompt_tokens >= MIN_CACHEABLE_PROMPT_TOKENS
        hit_count = max(0, min_call_count - self.prompt_counts.total()) if is_cacheable else 0
        factor, output = estimate.input_factor, estimate.output_tokens
        return Range(
            low=compute_cost(min_call_count, factor.low, output.low, hit_count),
            high=compute_cost(max_call_count, factor.high, output.high),
        )


def _estimate_mean_range(values: list[float]) -> Range:
    mean, standard_error = np.mean(values), np.std(values, ddof=1) / math.sqrt(len(values))
    margin = max(_MARGIN_STANDARD_ERRORS * standard_error, _MIN_RELATIVE_MARGIN * mean)
    return Range(low=max(0, mean - margin), high=mean + margin)
