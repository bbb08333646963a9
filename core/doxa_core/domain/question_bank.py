"""A question bank and the metadata of its datasets."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.question import Question
from doxa_core.domain.review_split import ReviewSplit

HOLDOUT_PERCENTS = {
    **dict.fromkeys(("opinionsqa", "wvs", "gss"), 20),
    **dict.fromkeys(("subpop", "globalopinionqa"), 30),
    **dict.fromkeys(("michigan", "ntia", "eurobarometer"), 40),
}
"""Defaults for well-known datasets, used if a bank declares no `holdout_percent`."""


class BankInfo(ImmutableModel):
    """Dataset metadata, from the bank's sidecar TOML file or its columns."""

    dataset: str | None = None
    citation: str | None = None
    source_url: str | None = None
    country: str | None = None
    language: str | None = None
    year: Annotated[int, Field(ge=1900, le=2200)] | None = None
    field_start: date | None = None
    field_end: date | None = None
    verbatim: bool | None = None
    n_inferred: bool = False
    holdout_percent: Annotated[int, Field(ge=0, le=100)] | None = None
    redistribution: Literal["full", "gated", "aggregates_only", "citation_only"] = "full"
    review_split: ReviewSplit | None = None


class Bank(ImmutableModel):
    questions: tuple[Question, ...]
    datasets: Mapping[str, BankInfo]
    """Keyed by `Question.dataset`."""
