"""Run progress and spend, computed from stored totals without scoring."""

from datetime import UTC, datetime
from typing import Self

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.run_state import RunStatus
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.progress import read_progress
from doxa_core.storage.repositories.runs import list_runs_running_first
from doxa_core.storage.schema import Run


class RunSummary(ImmutableModel):
    id: str
    name: str
    model: str
    status: RunStatus
    reason: str | None
    """Why it is paused or failed."""
    simulated: bool
    started_at: datetime
    planned: int
    done: int
    unreadable: int
    spend_usd: float | None
    """The best estimate of the invoice, at the prices when the run last started."""
    max_spend_usd: float | None
    """Its upper bound, which is what counts against the budget."""
    is_spend_estimated: bool
    budget_usd: float | None
    workers: int

    @classmethod
    def from_run(cls, transaction: Transaction, run: Run) -> Self:
        progress = read_progress(transaction, run)
        spend = progress.spend
        return cls(
            id=run.public_id,
            name=run.name,
            model=run.model,
            status=run.status,
            reason=run.reason,
            simulated=run.is_simulated,
            started_at=datetime.fromtimestamp(int(run.created_at), UTC),
            planned=run.planned_sample_count,
            done=run.stored_sample_count,
            unreadable=run.unparsed_count + run.truncated_count,
            spend_usd=spend.total if spend else None,
            max_spend_usd=spend.upper_bound if spend else None,
            is_spend_estimated=bool(spend and spend.is_estimated),
            budget_usd=run.settings.budget_usd,
            workers=progress.active_lease_count,
        )


def list_run_summaries(transaction: Transaction, limit: int, offset: int) -> list[RunSummary]:
    runs = list_runs_running_first(transaction, limit, offset)
    return [RunSummary.from_run(transaction, run) for run in runs]
