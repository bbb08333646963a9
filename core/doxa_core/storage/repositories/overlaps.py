"""The queries that find what a run has in common with other runs."""

from collections.abc import Collection

from sqlmodel import col, func, select
lazy import numpy as np

from doxa_core.domain.outcome import OFF_OPTIONS
from doxa_core.limits import MAX_SAMPLES
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.designs import load_design
from doxa_core.storage.repositories.shards import ShardExtent, list_draining_run_ids
from doxa_core.storage.schema import (
    AnsweringModel,
    Run,
    RunFingerprints,
    Shard,
    ShardState,
    Tally,
)
lazy from doxa_core.prompts.fingerprints import Fingerprints, compute_fingerprints

_FINGERPRINT_TYPE = "<u8"


def list_runs_with_request_key(transaction: Transaction, request_key: str) -> list[Run]:
    """Return the runs that send their prompts to the same model in the same way, newest first."""
    query = select(Run).where(Run.request_key == request_key).order_by(col(Run.id).desc())
    return list(transaction.exec(query))


def list_overlapping_runs(transaction: Transaction, run: Run) -> list[Run]:
    """Return the other runs of the same replicate that have a prompt of `run`, newest first."""
    query = select(Run).where(col(Run.id).in_(run.overlapping_run_ids))
    return list(transaction.exec(query.order_by(col(Run.id).desc())))


def read_fingerprints(transaction: Transaction, run_id: int) -> Fingerprints:
    """Return the run's stored fingerprints, or else compute them."""
    query = select(RunFingerprints.fingerprints).where(RunFingerprints.run_id == run_id)
    if (stored := transaction.exec(query).first()) is None:
        return compute_fingerprints(load_design(transaction, run_id))
    return np.frombuffer(stored, _FINGERPRINT_TYPE)


def store_fingerprints(transaction: Transaction, run_id: int, fingerprints: Fingerprints) -> None:
    """Store the run's fingerprints, unless it has them already."""
    query = select(RunFingerprints.run_id).where(RunFingerprints.run_id == run_id)
    if transaction.exec(query).first() is None:
        encoded = fingerprints.astype(_FINGERPRINT_TYPE).tobytes()
        transaction.add(RunFingerprints(run_id=run_id, fingerprints=encoded))


def read_claims(transaction: Transaction, runs: Collection[Run]) -> dict[int, list[ShardExtent]]:
    """Return, by run id, the extents that a lease or a batch may be requesting."""
    run_ids = [run.id for run in runs]
    is_claimed = col(Shard.state).in_((ShardState.LEASED, ShardState.BATCHED))
    claims: dict[int, list[ShardExtent]] = {}
    for shard in transaction.exec(select(Shard).where(col(Shard.run_id).in_(run_ids), is_claimed)):
        claims.setdefault(shard.run_id, []).append(ShardExtent.from_shard(shard))
    # A draining lease or batch requests ranges that its run's shards may no longer have. It is read
    # second, because replanning changes the shards in the transaction that starts the drain.
    draining_ids = list_draining_run_ids(transaction, run_ids)
    for run in runs:
        if run.id in draining_ids:
            claims[run.id] = [ShardExtent(range(run.cell_count), range(MAX_SAMPLES))]
    return claims


def count_samples_by_cell(
    transaction: Transaction, run_id: int, model_names: Collection[str]
) -> dict[int, int]:
    """Count the samples that come from one of `model_names`. Cells with none are omitted."""
    model_numbers = select(AnsweringModel.number).where(
        AnsweringModel.run_id == run_id, col(AnsweringModel.name).in_([*model_names])
    )
    query = select(Tally.cell, func.sum(Tally.samples)).where(
        Tally.run_id == run_id, col(Tally.model).in_(model_numbers), Tally.outcome != OFF_OPTIONS
    )
    rows = transaction.exec(query.group_by(col(Tally.cell)))
    return {cell: round(sample_count) for cell, sample_count in rows}
