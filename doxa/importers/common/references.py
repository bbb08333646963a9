"""Construction of references from shares that are published without a sample size."""

from collections.abc import Collection, Sequence
from statistics import fmean

from doxa_core.domain.question import Reference
from doxa_core.domain.question_bank import BankInfo


def build_reference(
    shares: Sequence[float], n: int, refusal_rate: float | None = None
) -> Reference:
    """Return a reference with `shares` normalized to sum to 1, and the assumed sample size `n`."""
    total = sum(shares)
    return Reference(
        shares=tuple(share / total for share in shares), n=n, refusal_rate=refusal_rate
    )


def average_references(references: Collection[Reference], n: int) -> Reference:
    """Return the unweighted mean of group `references`, in place of a missing overall one."""
    shares = [
        fmean(column)
        for column in zip(*(reference.shares for reference in references), strict=True)
    ]
    rates = [
        reference.refusal_rate for reference in references if reference.refusal_rate is not None
    ]
    return build_reference(shares, n, fmean(rates) if rates else None)


def add_mean_to_citation(info: BankInfo, averaged_groups: str) -> BankInfo:
    """State in the citation, which reports quote, that the overall reference is a computed mean."""
    citation = (
        f"{info.citation}; where it has no overall figure, the plain mean of {averaged_groups}"
    )
    return info.model_copy(update={"citation": citation})
