"""A run's immutable manifest, and the metadata and settings that can change after it starts."""

import json
from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from doxa_core.domain.base import ImmutableModel, compute_hash
from doxa_core.domain.billing.prices import Prices
from doxa_core.domain.extra_body import ExtraBody
from doxa_core.domain.option_order import OptionOrdering
from doxa_core.domain.persona import PanelInfo
from doxa_core.domain.provider import Provider
from doxa_core.domain.question_bank import BankInfo
from doxa_core.domain.study import Budget, Disclosure, Elicitation, OptionOrder, StudyPrices

NEUTRAL = "neutral"


class Templates(ImmutableModel):
    """Jinja sources of a prompt's messages."""

    system: str
    question: str
    intent_leak: str
    social_pressure: tuple[str, ...]


class Manifest(ImmutableModel):
    """Everything besides questions and personas that a worker needs to build a request."""

    doxa_version: str
    provider: Provider
    model: str
    """In the form `provider/model`."""
    base_url: str
    is_base_url_from_study: bool
    temperature: float | None
    max_output_tokens: int
    templates: Templates
    reasoning_effort: str | None = None
    system_role: bool = True
    extra_body: ExtraBody = Field(default_factory=dict)
    elicitation: Elicitation = "text"
    option_order: OptionOrder = "written"
    orderings: tuple[OptionOrdering, ...] = ()
    """Indexed by question number. Empty unless `option_order` is "rotate"."""
    conditions: tuple[str, ...] = (NEUTRAL,)
    seed: int
    audiences: tuple[tuple[int, ...], ...]
    """Each audience is a set of persona numbers."""
    audience_by_question: tuple[int, ...]
    """For each question number, an index into `audiences`."""
    panel_digest: str

    @property
    def model_id(self) -> str:
        """The model name without the provider prefix."""
        return self.model.partition("/")[2]

    @property
    def endpoint_digest(self) -> str:
        """A hash of `base_url` and of the settings whose meaning depends on that endpoint."""
        return compute_hash(
            [self.base_url, self.system_role, json.dumps(self.extra_body, sort_keys=True)]
        )[:12]

    @property
    def top_logprobs(self) -> int:
        count = self.extra_body.get("top_logprobs")
        return count if isinstance(count, int) else self.provider.max_top_logprobs

    def compute_variant_id(self, samples_per_cell: int) -> str:
        """Return an identifier shared by runs that can be pooled or treated as replicates."""
        return compute_hash(
            [
                self.model,
                self.temperature,
                self.reasoning_effort,
                self.max_output_tokens,
                self.endpoint_digest,
                self.elicitation,
                self.option_order,
                self.templates.model_dump(),
                self.panel_digest,
                samples_per_cell,
            ]
        )[:12]


class StudyMetadata(ImmutableModel):
    """Scoring inputs other than questions and personas. They can be corrected after a run."""

    datasets: Mapping[str, BankInfo] = Field(default_factory=dict)
    panel: PanelInfo = Field(default_factory=PanelInfo)
    disclosure: Disclosure = Field(default_factory=Disclosure)
    dropped: Mapping[str, int] = Field(default_factory=dict)
    """For each dataset, the number of the bank's questions that the study excludes."""


class RunSettings(ImmutableModel):
    """How a run is executed. No setting affects the prompts."""

    concurrency: int
    choices_per_request: int | Literal["auto"]
    requests_per_minute: float | None
    tokens_per_minute: float | None
    timeout: float
    budget_usd: float | None
    study_budget: Budget | None = None
    """The study's `budget_usd` at its last submission. Only a changed value replaces the budget."""
    study_prices: StudyPrices | None
    prices: Prices | None
    """The prices when the run last started, used for the budget and for live progress."""
    batch: bool = False
    allow_unreadable: bool = False
