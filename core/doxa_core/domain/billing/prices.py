"""Token prices, and the cost of usage at those prices."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.billing.usage import CallStatus, Tokens, Usage, UsageLine


class Rates(ImmutableModel):
    """US dollars per million tokens, for prompts longer than `above` tokens."""

    above: int = 0
    input: float
    output: float
    cache_read: float
    cache_write: float


class Spend(NamedTuple):
    """The cost of a run's calls, in US dollars."""

    recorded: float
    """The cost of the calls that reported token counts."""
    unmetered: float
    """An estimate for successful calls without token counts, at the mean metered cost."""
    possibly_billed: float
    """An estimate for calls with no usable response, at the mean cost per prompt and choice."""
    max_unmetered: float
    max_possibly_billed: float

    @property
    def total(self) -> float:
        """The best estimate of the provider's invoice."""
        return self.recorded + self.unmetered + self.possibly_billed

    @property
    def upper_bound(self) -> float:
        """The maximum that the provider can have billed. Budgets are enforced against this."""
        return self.recorded + self.max_unmetered + self.max_possibly_billed

    @property
    def is_estimated(self) -> bool:
        return self.total > self.recorded


class Prices(ImmutableModel):
    """A dated snapshot of one model's rates."""

    source: str
    as_of: date
    tiers: tuple[Rates, ...]
    batch_tiers: tuple[Rates, ...]

    def get_rates(self, prompt_tokens: int, *, batch: bool = False) -> Rates:
        tiers = self.batch_tiers if batch else self.tiers
        for tier in reversed(tiers):
            if prompt_tokens > tier.above:
                return tier
        return tiers[0]

    def compute_cost(self, tokens: Tokens, prompt_tokens: int = 0, *, batch: bool = False) -> float:
        """Return the cost of one call, or of several whose prompts have `prompt_tokens` each."""
        total_input, output, cache_write, cache_read, _ = [count or 0 for count in tokens]
        rates = self.get_rates(prompt_tokens or total_input, batch=batch)
        return (
            max(0, total_input - cache_read - cache_write) * rates.input
            + cache_read * rates.cache_read
            + cache_write * rates.cache_write
            + output * rates.output
        ) / 1e6

    def compute_max_cost(
        self, tokens: Tokens, prompt_tokens: int = 0, *, batch: bool = False
    ) -> float:
        """Like `compute_cost`, but bill every input token at the highest input rate."""
        input_tokens = tokens.input or 0
        rates = self.get_rates(prompt_tokens or input_tokens, batch=batch)
        input_cost = input_tokens * max(rates.input, rates.cache_write)
        return (input_cost + (tokens.output or 0) * rates.output) / 1e6

    def compute_price_ratio(self, tokens: Tokens, charged_usd: float | None) -> float:
        """Return the ratio of `charged_usd` to `compute_max_cost(tokens)`, or 1 if unknown."""
        max_cost = self.compute_max_cost(tokens) if charged_usd else 0
        return charged_usd / max_cost if charged_usd and max_cost else 1

    def compute_spend(self, usage: Usage) -> Spend | None:
        """Return the cost of `usage`, or None if it has successful calls but none is metered."""
        ok_lines, unknown_lines = usage.select_lines(), usage.select_lines(CallStatus.UNKNOWN)
        max_possibly_billed = self._sum_max_costs(unknown_lines)
        if not (metered_count := usage.metered_call_count):
            # Without a metered call there is no mean, so the upper bound is the only estimate.
            return (
                None
                if usage.count_calls()
                else Spend(0, 0, max_possibly_billed, 0, max_possibly_billed)
            )
        recorded = output_cost = 0.0
        for line in ok_lines:
            if line.metered:
                list_cost = self.compute_cost(line.tokens, line.prompt_band, batch=line.batch)
                cost = line.charged_usd + list_cost * (1 - line.charged_calls / max(1, line.calls))
                output = Tokens(output=line.tokens.output)
                list_output_cost = self.compute_cost(output, line.prompt_band, batch=line.batch)
                recorded += cost
                output_cost += list_output_cost * cost / list_cost if list_cost else 0
        choices_per_call = max(1, usage.count_choices() / usage.count_calls())
        possibly_billed = (
            usage.count_calls(CallStatus.UNKNOWN) * (recorded - output_cost)
            + usage.count_choices(CallStatus.UNKNOWN) * output_cost / choices_per_call
        ) / metered_count
        unmetered = recorded / metered_count * (usage.count_calls() - metered_count)
        max_unmetered = self._sum_max_costs([line for line in ok_lines if not line.metered])
        return Spend(
            recorded,
            unmetered,
            possibly_billed,
            max(unmetered, max_unmetered),
            max(possibly_billed, max_possibly_billed),
        )

    def _sum_max_costs(self, lines: Sequence[UsageLine]) -> float:
        return sum(
            self.compute_max_cost(line.max_tokens, line.prompt_band, batch=line.batch)
            for line in lines
        )


def compute_spend(usage: Usage, prices: Prices | None) -> Spend | None:
    """Return the cost of `usage`. Without `prices`, every call must have reported its charge."""
    if prices:
        return prices.compute_spend(usage)
    if not 0 < usage.charged_calls == usage.count_calls():
        return None
    possibly_billed = (
        usage.charged_usd / usage.count_calls() * usage.count_calls(CallStatus.UNKNOWN)
    )
    return Spend(usage.charged_usd, 0, possibly_billed, 0, possibly_billed)
