"""The schema of a study file, and the loaded study."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.extra_body import ExtraBody, validate_extra_body
from doxa_core.domain.persona import Panel
from doxa_core.domain.question_bank import Bank
from doxa_core.limits import MAX_CHOICES, MAX_PERSONAS, MAX_SAMPLES

Positive = Annotated[float, Field(gt=0, strict=True)]
NonNegative = Annotated[float, Field(ge=0, strict=True)]
Count = Annotated[int, Field(ge=1, le=MAX_SAMPLES, strict=True)]
_DisclosureText = Annotated[str, Field(max_length=2000)]

Budget = Positive | Literal["none"]
"""US dollars, or "none" to remove a run's existing budget."""

Elicitation = Literal["text", "structured", "logprobs", "verbalized"]
OptionOrder = Literal["written", "rotate"]
Condition = Literal["neutral", "intent_leak", "social_pressure", "ungrounded"]

type Evidence = Mapping[tuple[str, str], str]
"""Text by question key and persona key, either of which may be `ANY_KEY`."""
ANY_KEY = ""


class StudyPrices(ImmutableModel):
    """US dollars per million tokens."""

    input: NonNegative
    output: NonNegative
    cache_read: NonNegative | None = None
    cache_write: NonNegative | None = None


def normalize_model_name(name: str) -> str:
    provider, _, model = name.strip().partition("/")
    if not (provider and model and model.isprintable()):
        raise ValueError("write the model as provider/model, such as openai/gpt-5.4-mini")
    return f"{provider.lower()}/{model}"


def validate_budget(value: object) -> Budget:
    if value == "none":
        return "none"
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf:
        return value
    raise ValueError(f'the budget must be a number of US dollars above 0, or "none", got {value!r}')


class ModelSection(ImmutableModel):
    name: Annotated[str, AfterValidator(normalize_model_name)]
    base_url: str | None = None
    temperature: NonNegative | None = None
    max_output_tokens: Count | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = (
        None
    )
    system_role: Annotated[bool, Field(strict=True)] = True
    extra_body: Annotated[ExtraBody, AfterValidator(validate_extra_body)] = Field(
        default_factory=dict
    )
    concurrency: Annotated[int, Field(ge=1, le=10_000, strict=True)] | None = None
    choices_per_request: int | Literal["auto"] = "auto"
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    batch: Annotated[bool, Field(strict=True)] = False
    timeout: Annotated[Positive, Field(le=86_400)] = 300
    budget_usd: Budget | None = None
    prices: StudyPrices | None = None

    @field_validator("base_url")
    @classmethod
    def _validate_base_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be an HTTP or HTTPS URL, such as http://127.0.0.1:8000/v1")
        if "@" in parts.netloc or parts.query:
            raise ValueError(
                "a study's base_url cannot hold a password or a query; "
                "set the provider's X_BASE_URL variable instead"
            )
        return url

    @field_validator("budget_usd", mode="before")
    @classmethod
    def _validate_budget(cls, value: object) -> object:
        return validate_budget(value)

    @field_validator("choices_per_request", mode="before")
    @classmethod
    def _validate_choices_per_request(cls, value: object) -> object:
        if value == "auto" or (type(value) is int and 1 <= value <= MAX_CHOICES):
            return value
        raise ValueError(f'must be "auto" or an integer from 1 to {MAX_CHOICES}, got {value!r}')


class PanelSection(ImmutableModel):
    file: Path | None = None
    groups: tuple[str, ...] = ()
    weights: Path | None = None
    margins: Path | None = None
    size: Annotated[int, Field(ge=1, le=MAX_PERSONAS, strict=True)] | None = None
    seed: Annotated[int, Field(strict=True)] | None = None


class QuestionsSection(ImmutableModel):
    keys: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    sample: Count | None = None
    seed: int = 0


class TemplatesSection(ImmutableModel):
    """Jinja sources that override the default templates."""

    system: str | None = None
    question: str | None = None
    intent_leak: str | None = None
    social_pressure: tuple[str, ...] | None = None

    @field_validator("social_pressure")
    @classmethod
    def _validate_turn_pairs(cls, turns: tuple[str, ...]) -> tuple[str, ...]:
        if not turns or len(turns) % 2:
            raise ValueError(f"turns must come in pairs (user, then assistant), got {len(turns)}")
        return turns


class Disclosure(ImmutableModel):
    """The operator's declarations, published with a run's scores and never sent to the model."""

    operator: _DisclosureText | None = None
    system_version: _DisclosureText | None = None
    """The version of the operator's system: its personas, templates and settings."""
    tuned_on_bank: Annotated[bool, Field(strict=True)] | None = None
    """Whether any part of that system was selected by its scores on these questions."""
    statement: _DisclosureText | None = None


class Method(ImmutableModel):
    """The study keys that determine how questions are presented."""

    elicitation: Elicitation = "text"
    option_order: OptionOrder = "written"
    conditions: tuple[Condition, ...] = ("neutral",)
    templates: TemplatesSection = Field(default_factory=TemplatesSection)

    @field_validator("conditions")
    @classmethod
    def _normalize_conditions(cls, conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
        if "neutral" not in conditions:
            raise ValueError('add "neutral", which the other conditions are measured against')
        return tuple(condition for condition in get_args(Condition) if condition in conditions)


class StudyFile(Method):
    """The contents of a study's TOML file."""

    name: str | None = None
    bank: Annotated[tuple[Path, ...], Field(min_length=1)]
    evidence: Path | None = None
    encoding: str | None = None
    """The encoding of the CSV files that the study references."""
    samples: Count | None = None
    questions: QuestionsSection = Field(default_factory=QuestionsSection)
    panel: PanelSection = Field(default_factory=PanelSection)
    model: ModelSection
    disclosure: Disclosure = Field(default_factory=Disclosure)

    @field_validator("bank", mode="before")
    @classmethod
    def _wrap_single_path(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value


@dataclass(frozen=True)
class Study:
    """A study with its bank, panel and evidence loaded."""

    path: Path
    name: str
    bank: Bank
    panel: Panel
    model: ModelSection
    samples_per_cell: int
    method: Method = field(default_factory=Method)
    evidence: Evidence = field(default_factory=dict)
    disclosure: Disclosure = field(default_factory=Disclosure)
    dropped_question_counts: Mapping[str, int] = field(default_factory=dict)
    """For each dataset, the number of the bank's questions that the study excludes."""
    samples_in_file: int | None = None
    """The file's own samples per cell, if `samples_per_cell` overrides it."""
