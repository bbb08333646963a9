"""The request and the response of a checkpoint."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from doxa_core.coordination.budget_allocation import BudgetGrant, BudgetRequest
from doxa_core.coordination.rate_allocation import RateLimitShare
from doxa_core.coordination.sample_reuse import CellMapCache
from doxa_core.domain.billing.usage import Tokens
from doxa_core.domain.stop_request import StopRequest
from doxa_core.storage.repositories.calls import CallRecord
from doxa_core.storage.repositories.exclusions import Exclusion
from doxa_core.storage.repositories.shards import ShardAssignment
from doxa_core.storage.schema import Run

_NO_TOKENS = Tokens(0, 0)


@dataclass(frozen=True)
class LeaseOwner:
    lease_id: str
    run_id: int
    account: str
    lease_seconds: float
    limiter_id: str = ""
    cell_maps: CellMapCache = field(default_factory=CellMapCache)


@dataclass(frozen=True)
class CheckpointRequest:
    sequence_number: int
    calls: Sequence[CallRecord] = ()
    finished_shards: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """The errors of each finished shard, by id. A shard with any error is quarantined."""
    exclusions: Sequence[Exclusion] = ()
    held_shard_ids: Collection[int] = ()
    requested_sample_count: int = 0
    in_flight_call_count: int = 0
    in_flight_choice_count: int = 0
    budget_request: BudgetRequest = field(default_factory=BudgetRequest)
    exposure: Tokens = _NO_TOKENS
    """The tokens charged to the budget if the lease is lost before the next checkpoint."""
    new_loss_count: int = 0
    """The number of possibly billed calls after the last successful one in `calls`."""
    stop_request: StopRequest | None = None
    is_final: bool = False
    has_crashed: bool = False
    """Whether to mark the lease lost, so that its last exposure counts as possibly billed."""


@dataclass(frozen=True)
class CheckpointResponse:
    run: Run
    is_lease_current: bool
    """Whether the lease is held, and the run's shards have not been replanned under it."""
    should_continue: bool
    """Whether the owner should keep making synchronous calls."""
    assignments: Sequence[ShardAssignment]
    budget_grant: BudgetGrant | None
    """None when the run has no budget."""
    rate_limit_share: RateLimitShare
    accepted_models: Collection[str]
    rejected_models: Collection[str]
    """The model ids that the user has decided against."""
