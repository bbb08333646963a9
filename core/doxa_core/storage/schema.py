"""The database tables. Any change here requires a migration."""

from enum import IntEnum, StrEnum

from sqlalchemy import JSON, BigInteger, CheckConstraint, Index, SmallInteger
from sqlmodel import Field, SQLModel

from doxa_core.domain.billing.token_bounds import TokenBounds
from doxa_core.domain.billing.usage import CallStatus
from doxa_core.domain.manifest import Manifest, RunSettings, StudyMetadata
from doxa_core.domain.outcome import Outcome
from doxa_core.domain.persona import Persona
from doxa_core.domain.question import Question
from doxa_core.domain.run_state import RunStatus
from doxa_core.storage.column_types import (
    define_counter_column,
    define_document_column,
    define_enum_column,
)


class ShardState(StrEnum):
    WAITING = "waiting"
    LEASED = "leased"
    BATCHED = "batched"
    DONE = "done"
    QUARANTINED = "set_aside"
    """The value is also a Prometheus label."""


class ShardPriority(IntEnum):
    """Shards are leased in ascending order of priority."""

    PILOT = -1
    """Overlaps the normal shards, which are deferred until the pilot ends."""
    NORMAL = 0
    RETRY = 1
    """Was quarantined earlier."""
    ISOLATED = 2
    """May be crashing its workers, so it is never leased together with another shard."""
    REUSABLE = 3
    """Other runs have stored all its samples, so leasing it would only delay the requests."""


class LeaseState(StrEnum):
    HELD = "held"
    RETURNED = "returned"
    LOST = "lost"


class _Table(SQLModel):
    # Rows are never validated, so building their validators would only slow every command's start.
    model_config = {"defer_build": True}


class Run(_Table, table=True):
    # A process that still holds a deleted run's id must not find another run under it.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = Field(default=None, primary_key=True)
    public_id: str = Field(unique=True)
    fingerprint: str
    """A hash of all its prompts, and of how they are sent."""
    request_key: str
    """A hash of how its prompts are sent: the model, its base URL and the sampling parameters."""
    replicate: int
    name: str
    study_path: str | None = None
    """The file of the study that owns it. If None, the first matching study adopts it."""
    study_samples: int | None = None
    """The `samples` in that file at its last submission, whatever a command overrode it with."""
    model: str
    is_simulated: bool
    status: RunStatus = define_enum_column(RunStatus)
    reason: str | None = None
    has_remedy: bool = False
    """Whether `reason` ends with instructions for continuing the run."""
    settings: RunSettings = define_document_column(RunSettings)
    cell_count: int
    samples_per_cell: int
    created_at: float
    last_sample_at: float | None = None
    call_count: int = define_counter_column()
    answer_count: int = define_counter_column()
    refusal_count: int = define_counter_column()
    unparsed_count: int = define_counter_column()
    truncated_count: int = define_counter_column()
    excess_sample_count: int = define_counter_column()
    """Samples with an index of `samples_per_cell` or more, stored before that was lowered."""
    reused_sample_count: int = define_counter_column()
    """Stored samples that another run requested."""
    reused_from: list[str] = Field(default_factory=list, sa_type=JSON)
    """The public ids of the runs that they were copied from, directly or not."""
    overlapping_run_ids: list[int] = Field(default_factory=list, sa_type=JSON)
    """The other runs with its request key and replicate, and one or more of its prompts."""
    open_batch_count: int = 0
    is_piloting: bool = False
    token_bounds: TokenBounds = define_document_column(TokenBounds)
    consecutive_loss_count: int = 0
    """Possibly billed calls since the last successful one, across all workers."""
    excluded_counts: dict[str, int] = Field(default_factory=dict, sa_type=JSON)
    """The number of excluded samples by provider fault. The outcome counts omit them."""
    can_raise_output_cap: bool = False
    """Whether the output cap is a default that the run's first replies may still raise."""

    @property
    def is_active(self) -> bool:
        """Whether the run needs a worker. A cancelled run does until its batches are collected."""
        is_cancelling = self.status == RunStatus.CANCELLED and self.open_batch_count > 0
        return self.status == RunStatus.RUNNING or is_cancelling

    @property
    def is_batched(self) -> bool:
        """Whether the run uses a batch API. A pilot does not, because the user is waiting."""
        return (self.settings.batch and not self.is_piloting) or self.open_batch_count > 0

    @property
    def outcome_counts(self) -> dict[Outcome, int]:
        return {
            Outcome.ANSWER: self.answer_count,
            Outcome.REFUSAL: self.refusal_count,
            Outcome.UNPARSED: self.unparsed_count,
            Outcome.TRUNCATED: self.truncated_count,
        }

    @property
    def stored_sample_count(self) -> int:
        return self.answer_count + self.refusal_count + self.unparsed_count + self.truncated_count

    @property
    def requested_sample_count(self) -> int:
        """The stored samples that this run requested itself."""
        return self.stored_sample_count - self.reused_sample_count

    @property
    def planned_sample_count(self) -> int:
        return self.cell_count * self.samples_per_cell + self.excess_sample_count

    def is_of_other_study(self, other: Run) -> bool:
        """Return whether the runs belong to different files. An unadopted run may belong to any."""
        return len({self.study_path, other.study_path} - {None}) > 1


class RunManifest(_Table, table=True):
    """Separate from the run's row, which is read and written many times per second."""

    __tablename__ = "manifest"

    run_id: int = Field(primary_key=True, foreign_key="run.id")
    manifest: Manifest = define_document_column(Manifest)
    fingerprint_parts: dict[str, str] = Field(sa_type=JSON)
    study_metadata: StudyMetadata = define_document_column(StudyMetadata)
    inputs_hash: str
    """A hash of the study metadata, questions and personas, which detects corrections."""


class RunFingerprints(_Table, table=True):
    """A cache of `compute_fingerprints`, filled when the run is first compared with another."""

    __tablename__ = "prompt_fingerprints"

    run_id: int = Field(primary_key=True, foreign_key="run.id")
    fingerprints: bytes


class RunQuestion(_Table, table=True):
    __tablename__ = "question"

    run_id: int = Field(primary_key=True, foreign_key="run.id")
    number: int = Field(primary_key=True)
    file_index: int
    """The position in the user's file."""
    question: Question = define_document_column(Question)


class RunPersona(_Table, table=True):
    __tablename__ = "persona"

    run_id: int = Field(primary_key=True, foreign_key="run.id")
    number: int = Field(primary_key=True)
    file_index: int
    persona: Persona = define_document_column(Persona)


class RunEvidence(_Table, table=True):
    """Text shown to a persona with a question. Each is given by number, or -1 for all."""

    __tablename__ = "evidence"

    run_id: int = Field(primary_key=True, foreign_key="run.id")
    question: int = Field(primary_key=True)
    persona: int = Field(primary_key=True)
    text: str


class Lease(_Table, table=True):
    """One process's time-limited ownership of some of a run's shards and budget."""

    __table_args__ = (Index("leases_by_state", "state", "run_id"),)

    id: str = Field(primary_key=True)
    run_id: int = Field(foreign_key="run.id")
    state: LeaseState = define_enum_column(LeaseState)
    machine: str
    pid: int
    expires_at: float
    sequence_number: int = 0
    """That of the last applied checkpoint. It makes a retried checkpoint idempotent."""
    in_flight_call_count: int = 0
    """With the next three columns, the usage that is possibly billed if the lease is lost."""
    in_flight_choice_count: int = 0
    max_input_tokens: int = define_counter_column()
    max_output_tokens: int = define_counter_column()
    allowance_usd: float = 0
    is_draining: bool = False
    """Set when the run's shards are replanned: the owner must finish its calls and release it."""
    account: str
    limiter_id: str = ""
    """Distinguishes the rate limiters of one process, each of which takes a share."""
    busy_until: float = 0
    """The time until which the owner takes a share of the account's rate limits."""
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None


class Batch(_Table, table=True):
    """Requests submitted together to a provider's asynchronous batch API."""

    idempotency_key: str = Field(primary_key=True)
    run_id: int = Field(foreign_key="run.id", index=True)
    lease_id: str = Field(foreign_key="lease.id")
    provider_batch_id: str | None = None
    """None until the provider is known to have accepted the batch."""
    is_open: bool = True
    is_missing: bool = False
    """Whether the provider had no record of the batch at the last poll."""
    created_at: float
    line_count: int
    choice_limit: int
    """The assumed maximum number of choices that the model returns for one request."""
    max_cost_usd: float
    is_draining: bool = False
    """Set when the run's shards are replanned while this batch is open."""


class BatchLines(_Table, table=True):
    """The samples that each line of an open batch requests, as JSON."""

    __tablename__ = "batch_lines"

    idempotency_key: str = Field(primary_key=True, foreign_key="batch.idempotency_key")
    lines: str


class Shard(_Table, table=True):
    """A range of cells × a range of sample indexes."""

    __table_args__ = (
        Index("shards_by_state", "run_id", "state", "priority", "id"),
        CheckConstraint("(state = 'leased') = (lease_id IS NOT NULL)", name="leased_has_a_lease"),
    )

    id: int = Field(default=None, primary_key=True)
    run_id: int = Field(foreign_key="run.id")
    cell_start: int
    cell_stop: int
    index_start: int
    index_stop: int
    state: ShardState = define_enum_column(ShardState)
    not_before: float = 0
    lease_id: str | None = Field(default=None, foreign_key="lease.id")
    batch_key: str | None = Field(default=None, foreign_key="batch.idempotency_key")
    claim_count: int = 0
    failure_count: int = 0
    """Lost leases and failed batches during which the shard gained no sample."""
    last_loss_sample_count: int = 0
    """The number of samples that it had when it last lost a lease."""
    priority: int = ShardPriority.NORMAL
    is_partial: bool = False
    """Whether its owner skips samples that another run is requesting."""
    errors: list[str] | None = Field(default=None, sa_type=JSON)
    """The reasons for its quarantine."""


class AnsweringModel(_Table, table=True):
    """A model id that a provider reported. A run's first id is accepted automatically."""

    __tablename__ = "answering_model"

    run_id: int = Field(primary_key=True, foreign_key="run.id")
    number: int = Field(primary_key=True)
    name: str
    is_accepted: bool
    is_decided: bool = False
    """Whether the user has listed the ids to accept, which then count as one model."""


# The large tables below have no foreign keys, whose checks would cost more than their inserts.


class Call(_Table, table=True):
    __table_args__ = ({"sqlite_with_rowid": False},)

    run_id: int = Field(primary_key=True)
    number: int = Field(primary_key=True, sa_type=BigInteger)
    cell: int
    status: CallStatus = define_enum_column(CallStatus)
    http_status: int | None = Field(sa_type=SmallInteger)
    error: str | None
    parameters: str
    """The request's JSON, without its messages."""
    model: str | None
    is_batch: bool
    recorded_at: float
    duration_seconds: float
    input_tokens: int | None
    output_tokens: int | None
    cache_write_tokens: int | None
    cache_read_tokens: int | None
    reasoning_tokens: int | None
    choice_count: int | None
    """Choices received or, with no usable response, requested. Null before schema 0002."""
    prompt_bytes: int | None
    """Null before schema 0002."""
    charged_usd: float | None
    """The provider's own charge, where its response states one."""
    response_hash: int | None = Field(sa_type=BigInteger)
    """A hash of the response's id, time and text. Only a run's first calls have one."""


class _SampleColumns(_Table):
    run_id: int = Field(primary_key=True)
    cell: int = Field(primary_key=True)
    call: int = Field(sa_type=BigInteger)
    parser_version: int = Field(sa_type=SmallInteger)
    number: int = Field(primary_key=True)
    """The sample's index in its cell."""
    reply: bytes
    """UTF-8 with surrogates passed through, because text columns reject those and NUL."""
    finish_reason: str | None
    refused: bool
    hit_token_limit: bool
    permutation_index: int = Field(sa_type=SmallInteger)
    """The order in which the options were displayed. 0 is the bank's order."""
    outcome: int = Field(sa_type=SmallInteger)
    shares: str | None
    """JSON: the distribution over the options, if the model returned one."""
    first_token: str | None
    """JSON: the provider's most probable first tokens, with their log-probabilities."""


class Sample(_SampleColumns, table=True):
    __table_args__ = ({"sqlite_with_rowid": False},)


class ExcludedSample(_SampleColumns, table=True):
    """A billed sample that a provider fault excludes from scoring. Its index is requested again."""

    __tablename__ = "excluded_sample"

    call: int = Field(primary_key=True, sa_type=BigInteger)
    fault: str


class Tally(_Table, table=True):
    __table_args__ = ({"sqlite_with_rowid": False},)

    run_id: int = Field(primary_key=True)
    cell: int = Field(primary_key=True)
    model: int = Field(primary_key=True, sa_type=SmallInteger)
    permutation_index: int = Field(primary_key=True, sa_type=SmallInteger)
    outcome: int = Field(primary_key=True, sa_type=SmallInteger)
    samples: float
    """An integer, unless samples are distributions, which are split across several options."""


class UsageTotal(_Table, table=True):
    __tablename__ = "usage_total"

    run_id: int = Field(primary_key=True, foreign_key="run.id")
    status: CallStatus = define_enum_column(CallStatus, primary_key=True)
    is_metered: bool = Field(primary_key=True)
    is_batch: bool = Field(primary_key=True)
    prompt_band: int = Field(primary_key=True)
    call_count: int = define_counter_column()
    input_tokens: int = define_counter_column()
    output_tokens: int = define_counter_column()
    cache_write_tokens: int = define_counter_column()
    cache_read_tokens: int = define_counter_column()
    reasoning_tokens: int = define_counter_column()
    choice_count: int = define_counter_column()
    prompt_bytes: int = define_counter_column()
    charged_call_count: int = define_counter_column()
    charged_usd: float = 0


class Service(_Table, table=True):
    """The heartbeat of a scheduler or a worker."""

    id: str = Field(primary_key=True)
    role: str
    expires_at: float
