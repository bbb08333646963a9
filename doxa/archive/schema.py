"""The files of an archive, and the records in them. docs/archives.md describes each field."""

from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.billing.token_bounds import TokenBounds
from doxa_core.domain.billing.usage import CallStatus
from doxa_core.domain.manifest import Manifest, RunSettings, StudyMetadata
from doxa_core.domain.outcome import TRUNCATED, ProviderFault
from doxa_core.domain.run_state import RunStatus
from doxa_core.limits import MAX_CHOICE_BYTES, MAX_OPTIONS, MAX_SAMPLES
from doxa_core.utils.text import sanitize_line

FORMAT_VERSION = 1

INDEX_FILE = "archive.json"
RUN_FILE = "run.json"
STUDY_FILE = "study.json"
QUESTIONS_FILE = "questions.jsonl"
PERSONAS_FILE = "personas.jsonl"
EVIDENCE_FILE = "evidence.jsonl"
PROMPTS_FILE = "prompts.jsonl"
CALLS_FILE = "calls.jsonl"
RESULT_FILE = "result.json"
CONTENT_FILES = (
    RUN_FILE,
    STUDY_FILE,
    QUESTIONS_FILE,
    PERSONAS_FILE,
    EVIDENCE_FILE,
    PROMPTS_FILE,
    CALLS_FILE,
    RESULT_FILE,
)

_SmallCount = Annotated[int, Field(ge=0, lt=2**15)]
_Count = Annotated[int, Field(ge=0, lt=2**31)]
_LargeCount = Annotated[int, Field(ge=0, lt=2**62)]
_Amount = Annotated[float, Field(ge=0)]
_Timestamp = Annotated[float, Field(ge=0, lt=2**33)]
_RunId = Annotated[str, Field(pattern="^[0-9a-f]{12}$")]
# A length limit also rejects lone surrogates.
_Text = Annotated[str, Field(max_length=MAX_CHOICE_BYTES)]
# These are printed to terminals.
_Line = Annotated[str, AfterValidator(lambda text: sanitize_line(text, 2000))]


class ArchiveIndex(ImmutableModel):
    """Every version of the format has these fields."""

    model_config = ConfigDict(extra="ignore")

    format: Literal["doxa-archive"]
    version: int
    doxa_version: str
    is_redacted: bool
    sha256: dict[str, str]
    """By file name."""


class ArchivedStudy(ImmutableModel):
    manifest: Manifest
    metadata: StudyMetadata
    fingerprint_parts: dict[str, str]
    question_by_number: list[int]
    """The line index of each question, in the order that numbers the cells."""
    persona_by_number: list[int]


class ArchivedEvidence(ImmutableModel):
    question_number: int
    persona_number: int
    text: str


class ArchivedModel(ImmutableModel):
    name: str
    is_accepted: bool
    is_decided: bool


class ArchivedUsage(ImmutableModel):
    """The totals of a group of calls. Calls from release 0.1.0 lack some of what these bound."""

    status: CallStatus
    is_metered: bool
    is_batch: bool
    prompt_band: _Count
    call_count: _LargeCount
    input_tokens: _LargeCount
    output_tokens: _LargeCount
    cache_write_tokens: _LargeCount
    cache_read_tokens: _LargeCount
    reasoning_tokens: _LargeCount
    choice_count: _LargeCount
    prompt_bytes: _LargeCount
    charged_call_count: _LargeCount
    charged_usd: _Amount


class ArchivedLostUsage(ImmutableModel):
    """What crashed workers may have been billed for."""

    call_count: _Count
    choice_count: _Count
    max_input_tokens: _LargeCount
    max_output_tokens: _LargeCount


class ArchivedBatchLine(ImmutableModel):
    cell: _Count
    permutation_index: _SmallCount
    indexes: list[_Count]
    prompt_bytes: _Count


class ArchivedBatch(ImmutableModel):
    """A batch that is open at the provider."""

    idempotency_key: str
    provider_batch_id: Annotated[str, Field(pattern=r"^[\w-]+$")] | None
    created_at: _Timestamp
    choice_limit: Annotated[_Count, Field(ge=1)]
    max_cost_usd: _Amount
    lines: list[ArchivedBatchLine]


class ArchivedRun(ImmutableModel):
    id: _RunId
    name: _Line
    status: RunStatus
    reason: _Line | None
    replicate: Annotated[int, Field(ge=1, lt=2**30)]
    reused_from: list[_RunId]
    is_simulated: bool
    samples_per_cell: Annotated[int, Field(ge=1, le=MAX_SAMPLES)]
    sample_count: _LargeCount
    """The samples in this archive, other than excluded ones."""
    created_at: _Timestamp
    last_sample_at: _Timestamp | None
    settings: RunSettings
    token_bounds: TokenBounds
    can_raise_output_cap: bool
    answering_models: list[ArchivedModel]
    usage: list[ArchivedUsage]
    lost_usage: ArchivedLostUsage
    open_batches: list[ArchivedBatch]


class ArchivedSample(ImmutableModel):
    # A log-probability may be -Infinity.
    model_config = ConfigDict(allow_inf_nan=True)

    index: Annotated[int, Field(ge=0, lt=MAX_SAMPLES)]
    reply: str
    finish_reason: _Text | None
    refused: bool
    hit_token_limit: bool
    permutation_index: _SmallCount
    outcome: Annotated[int, Field(ge=TRUNCATED, lt=MAX_OPTIONS)]
    shares: list[Annotated[float, Field(ge=0, le=1.001)]] | None = None
    first_token: list[tuple[str, float]] | None = None
    excluded: ProviderFault | None = None


class ArchivedTokens(ImmutableModel):
    input: _Count | None
    output: _Count | None
    cache_write: _Count | None
    cache_read: _Count | None
    reasoning: _Count | None


class ArchivedCall(ImmutableModel):
    cell: _Count
    status: CallStatus
    parameters: _Text
    duration_seconds: _Amount
    http_status: _SmallCount | None
    error: _Text | None
    model: _Text | None
    is_batch: bool
    tokens: ArchivedTokens
    choice_count: _Count
    prompt_bytes: _Count
    charged_usd: _Amount | None
    response_hash: _LargeCount | None
    recorded_at: _Timestamp
    parser_version: _SmallCount
    samples: list[ArchivedSample]
