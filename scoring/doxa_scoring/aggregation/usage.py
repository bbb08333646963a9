"""Token and call totals of a run, priced at the current price list."""

from collections import Counter
from collections.abc import Sequence

from doxa_core.domain.billing.prices import compute_spend
from doxa_core.domain.billing.usage import CallStatus, Tokens, Usage, UsageLine, sum_tokens
from doxa_core.domain.study import StudyPrices
from doxa_core.providers.pricing import find_prices
from doxa_scoring.schemas.result import UsageReport

_TOKEN_FIELDS = tuple(f"{kind}_tokens" for kind in Tokens._fields)
_CALL_FIELDS = (
    "calls",
    "rejected_calls",
    "possibly_billed_calls",
    "unmetered_calls",
    "batch_calls",
)
_TYPICAL_INPUT_TOKENS, _TYPICAL_OUTPUT_TOKENS = 124, 4
_ADDITIVE_FIELDS = (
    *_CALL_FIELDS,
    *_TOKEN_FIELDS,
    "possibly_billed_choices",
    "charged_calls",
    "charged_usd",
)


def build_usage_report(
    usage: Usage, model: str, study_prices: StudyPrices | None, sample_count: int
) -> UsageReport:
    prices = find_prices(model, study_prices)
    unknown_lines = usage.select_lines(CallStatus.UNKNOWN)
    max_unknown_tokens = sum_tokens(line.max_tokens for line in unknown_lines)
    has_bound = any(max_unknown_tokens)
    spend = compute_spend(usage, prices) if usage.metered_call_count or has_bound else None
    tokens = usage.tokens
    unmetered_count = usage.count_calls() - usage.metered_call_count
    batch_usage = Usage(tuple(line for line in usage.select_lines() if line.batch and line.metered))
    is_fully_metered = sample_count and usage.metered_call_count and not unmetered_count
    token_count = (tokens.input or 0) + (tokens.output or 0)
    return UsageReport(
        calls=usage.count_calls(),
        rejected_calls=usage.count_calls(CallStatus.REJECTED),
        possibly_billed_calls=usage.count_calls(CallStatus.UNKNOWN),
        unmetered_calls=unmetered_count,
        batch_calls=batch_usage.count_calls(),
        batch_tokens=batch_usage.tokens._asdict() if batch_usage.lines else {},
        charged_calls=usage.charged_calls,
        charged_usd=usage.charged_usd,
        tokens_per_response=token_count / sample_count if is_fully_metered else None,
        cost_usd=spend.recorded + spend.unmetered if spend and usage.metered_call_count else None,
        is_cost_estimated=bool(spend and unmetered_count),
        possibly_billed_usd=spend.possibly_billed if spend else None,
        max_possibly_billed_usd=(
            spend.max_possibly_billed
            if spend and ((prices and has_bound) or not unknown_lines)
            else None
        ),
        possibly_billed_choices=usage.count_choices(CallStatus.UNKNOWN),
        max_possibly_billed_tokens=max_unknown_tokens._asdict() if has_bound else {},
        prices=prices,
        study_prices=study_prices,
    ).model_copy(update=dict(zip(_TOKEN_FIELDS, tokens, strict=True)))


def reprice_usage(report: UsageReport, model: str, sample_count: int) -> UsageReport:
    """Price the token totals of `report` again, assuming that all prompts have the same size."""
    tokens = Tokens(*(getattr(report, name) for name in _TOKEN_FIELDS))
    metered_count = max(0, report.calls - report.unmetered_calls) if tokens.metered else 0
    prompt_band = max(1, report.input_tokens // max(1, metered_count))
    unmetered_counts = {
        CallStatus.OK: report.calls - metered_count,
        CallStatus.REJECTED: report.rejected_calls,
    }
    batch_calls = min(metered_count, report.batch_calls)
    batch_tokens = Tokens(*(report.batch_tokens.get(kind, 0) for kind in Tokens._fields))
    live_tokens = Tokens(
        *(max(0, (a or 0) - (b or 0)) for a, b in zip(tokens, batch_tokens, strict=True))
    )
    lines = (
        UsageLine(
            CallStatus.OK,
            True,
            False,
            prompt_band,
            metered_count - batch_calls,
            live_tokens,
            sample_count,
        )._replace(
            charged_calls=min(report.charged_calls, metered_count - batch_calls),
            charged_usd=report.charged_usd,
        ),
        UsageLine(CallStatus.OK, True, True, prompt_band, batch_calls, batch_tokens),
        *(
            UsageLine(status, False, False, 0, calls, Tokens())
            for status, calls in unmetered_counts.items()
        ),
        *_rebuild_unknown_lines(report, prompt_band, sample_count),
    )
    return build_usage_report(Usage(lines), model, report.study_prices, sample_count)


def _rebuild_unknown_lines(
    report: UsageReport, prompt_band: int, sample_count: int
) -> list[UsageLine]:
    """If `report` has no `possibly_billed_choices`, assume the run's mean choices per call."""
    call_count, max_tokens = report.possibly_billed_calls, report.max_possibly_billed_tokens
    if not (call_count or max_tokens):
        return []
    mean_choices = max(1, sample_count / max(1, report.calls))
    line = UsageLine(
        CallStatus.UNKNOWN,
        metered=False,
        batch=False,
        prompt_band=prompt_band,
        calls=call_count,
        tokens=Tokens(),
        choice_count=report.possibly_billed_choices or round(call_count * mean_choices),
        max_tokens=Tokens(max_tokens.get("input"), max_tokens.get("output")),
    )
    return [line]


def estimate_usage(call_count: int, model: str) -> UsageReport:
    """Estimate the cost of an imported result that has no token counts."""
    prices = find_prices(model)
    cost_per_call = (
        prices.compute_cost(Tokens(_TYPICAL_INPUT_TOKENS, _TYPICAL_OUTPUT_TOKENS))
        if prices and call_count
        else None
    )
    return UsageReport(
        calls=call_count,
        unmetered_calls=call_count,
        cost_usd=None if cost_per_call is None else cost_per_call * call_count,
        is_cost_estimated=cost_per_call is not None,
        prices=prices,
    )


def sum_usage(reports: Sequence[UsageReport]) -> UsageReport:
    """The total cost is unknown if any cost is unknown, and estimated if any is estimated."""

    def sum_field(name: str) -> float | None:
        amounts = [getattr(usage, name) for usage in reports]
        return None if None in amounts else sum(amounts)

    cost = sum_field("cost_usd")
    has_same_prices = all(usage.prices == reports[0].prices for usage in reports)
    return UsageReport(
        cost_usd=cost,
        is_cost_estimated=cost is not None and any(usage.is_cost_estimated for usage in reports),
        possibly_billed_usd=sum_field("possibly_billed_usd"),
        max_possibly_billed_usd=sum_field("max_possibly_billed_usd"),
        max_possibly_billed_tokens=sum(
            (Counter(report.max_possibly_billed_tokens) for report in reports), Counter()
        ),
        prices=reports[0].prices if has_same_prices else None,
        batch_tokens=sum((Counter(usage.batch_tokens) for usage in reports), Counter()),
    ).model_copy(update={name: sum_field(name) for name in _ADDITIVE_FIELDS})
