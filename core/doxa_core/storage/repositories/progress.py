"""A run's progress and usage, read from totals so that it can be polled several times a second."""

from dataclasses import dataclass

from doxa_core.domain.billing.prices import Spend, compute_spend
from doxa_core.domain.billing.token_bounds import TokenBounds
from doxa_core.domain.billing.usage import PROMPT_BAND, CallStatus, Tokens, Usage, UsageLine
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories import leases
from doxa_core.storage.repositories.totals import list_usage_totals
from doxa_core.storage.schema import Run, UsageTotal
from doxa_core.utils.text import format_usd


@dataclass(frozen=True)
class RunProgress:
    run: Run
    usage: Usage
    active_lease_count: int
    """The number of processes that are executing the run."""

    @property
    def spend(self) -> Spend | None:
        return compute_spend(self.usage, self.run.settings.prices)

    @property
    def spend_text(self) -> str:
        """The formatted spend, with `~` and the upper bound if part of it is estimated."""
        if (spend := self.spend) is None:
            return "unknown"
        text = format_usd(spend.total, is_estimated=spend.is_estimated)
        if spend.upper_bound > spend.total:
            text += f" (at most {format_usd(spend.upper_bound)})"
        budget = self.run.settings.budget_usd
        return f"{text} of {format_usd(budget)}" if budget else text


def read_progress(transaction: Transaction, run: Run) -> RunProgress:
    return RunProgress(
        run, read_usage(transaction, run), leases.count_active_leases(transaction, run.id)
    )


def read_usage(transaction: Transaction, run: Run) -> Usage:
    """Return the usage of the run's recorded calls, plus that of its lost leases."""
    rows = list_usage_totals(transaction, run.id)
    lines = [_build_usage_line(row, run.token_bounds) for row in rows]
    call_count, choice_count, *max_tokens = leases.sum_lost_usage(transaction, run.id)
    if call_count or any(max_tokens):
        band = max((line.prompt_band for line in lines), default=PROMPT_BAND)
        lines.append(
            UsageLine(
                CallStatus.UNKNOWN,
                metered=False,
                batch=False,
                prompt_band=band,
                calls=call_count,
                tokens=Tokens(),
                choice_count=choice_count,
                max_tokens=Tokens(*max_tokens),
            )
        )
    return Usage(tuple(lines))


def _build_usage_line(row: UsageTotal, bounds: TokenBounds) -> UsageLine:
    tokens = Tokens(*(getattr(row, f"{kind}_tokens") for kind in Tokens._fields))
    max_tokens = (
        tokens if row.is_metered else bounds.get_max_tokens(row.prompt_bytes, row.choice_count)
    )
    return UsageLine(
        row.status,
        row.is_metered,
        row.is_batch,
        row.prompt_band,
        row.call_count,
        tokens,
        row.choice_count,
        max_tokens,
        row.charged_call_count,
        row.charged_usd,
    )
