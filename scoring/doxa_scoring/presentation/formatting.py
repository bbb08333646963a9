"""Number formats shared by the terminal and HTML renderers."""

from collections.abc import Collection
from datetime import UTC, datetime

from doxa_scoring.schemas.effects import IntervalEstimate, QuestionStress, StressSummary
from doxa_scoring.schemas.scores import ScoreEstimate

UNDEFINED = "–"


def format_number(value: float | None, format_spec: str = ".3f") -> str:
    if value is None:
        return UNDEFINED
    # Adding 0 turns the −0 that rounding can leave into 0.
    return format(round(value, 12) + 0, format_spec)


def format_interval(estimate: ScoreEstimate, format_spec: str = ".3f") -> str:
    if estimate.low is None:
        return UNDEFINED
    low, high = (format_number(bound, format_spec) for bound in (estimate.low, estimate.high))
    return f"{low} to {high}{'*' * estimate.rough}"


def format_range(values: Collection[float], format_spec: str = ".3f") -> str:
    """Format the minimum and maximum of `values`, or one number if they format alike."""
    bounds = (format_number(bound, format_spec) for bound in (min(values), max(values)))
    return " to ".join(dict.fromkeys(bounds))


def format_with_interval(estimate: ScoreEstimate, format_spec: str = ".3f") -> str:
    value = format_number(estimate.value, format_spec)
    return value if estimate.low is None else f"{value} ({format_interval(estimate, format_spec)})"


def format_points(estimate: IntervalEstimate | ScoreEstimate | None) -> str:
    """Format a difference of shares in percentage points, with its interval if it has one."""
    if estimate is None or estimate.value is None:
        return UNDEFINED
    values = (estimate.value, estimate.low, estimate.high)
    value, *bounds = (
        format_number(round(100 * share, 1), "+.1f") for share in values if share is not None
    )
    return f"{value} ({' to '.join(bounds)})" if bounds else value


def format_refusal_change(stress: StressSummary | QuestionStress) -> str:
    """Format the refusal rate under the neutral condition and under the stress condition."""
    rates = stress.neutral_refusal_rate, stress.refusal_rate
    return UNDEFINED if None in rates else " to ".join(format_number(rate, ".1%") for rate in rates)


def format_percent(share: float | None, digits: int = 0) -> str:
    return format_number(share, f".{digits}%")


def format_integer(amount: float | None) -> str:
    return format_number(amount, ",.0f")


def format_timestamp(time: float | str) -> str:
    """Format `time`, a Unix time or an ISO 8601 string in UTC, to the minute."""
    text = time if isinstance(time, str) else datetime.fromtimestamp(time, UTC).isoformat()
    return f"{text[:16].replace('T', ' ')} UTC"
