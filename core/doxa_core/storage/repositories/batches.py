"""Batches and their lines."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlmodel import col, select, update

from doxa_core.storage.database import Transaction
from doxa_core.storage.schema import Batch, BatchLines


class BatchLine(NamedTuple):
    """One request of a batch."""

    shard_id: int
    cell: int
    permutation_index: int
    indexes: list[int]
    prompt_bytes: int = 0


def get_batch(transaction: Transaction, idempotency_key: str) -> Batch:
    return transaction.get_one(Batch, idempotency_key)


def list_batches(transaction: Transaction, run_id: int) -> list[Batch]:
    return list(transaction.exec(select(Batch).where(Batch.run_id == run_id)))


def list_missing_batches(transaction: Transaction, run_id: int) -> list[Batch]:
    query = select(Batch).where(Batch.run_id == run_id, Batch.is_open, Batch.is_missing)
    return list(transaction.exec(query))


def list_batch_lines(transaction: Transaction, idempotency_key: str) -> list[BatchLine]:
    """Return the lines of an open batch. A closed batch has none."""
    row = transaction.get(BatchLines, idempotency_key)
    return [BatchLine(*line) for line in json.loads(row.lines)] if row else []


def read_provider_batch_ids(transaction: Transaction) -> set[str]:
    return set(filter(None, transaction.exec(select(Batch.provider_batch_id))))


def sum_open_batch_costs(transaction: Transaction, run_id: int) -> float:
    """Return the maximum cost of the run's open batches, in USD."""
    query = select(Batch.max_cost_usd).where(Batch.run_id == run_id, Batch.is_open)
    return sum(transaction.exec(query))


def insert_batch(transaction: Transaction, batch: Batch, lines: Sequence[BatchLine]) -> None:
    # The session orders inserts by relationships, which these tables do not declare.
    transaction.flush()
    transaction.add(batch)
    transaction.flush()
    transaction.add(BatchLines(idempotency_key=batch.idempotency_key, lines=json.dumps(lines)))


def mark_batch_closed(transaction: Transaction, batch: Batch) -> None:
    transaction.delete(transaction.get_one(BatchLines, batch.idempotency_key))
    batch.is_open = False


def mark_batch_accepted(
    transaction: Transaction, idempotency_key: str, provider_batch_id: str
) -> None:
    _update_batch(transaction, idempotency_key, {Batch.provider_batch_id: provider_batch_id})


def mark_batch_missing(transaction: Transaction, idempotency_key: str, is_missing: bool) -> None:
    _update_batch(transaction, idempotency_key, {Batch.is_missing: is_missing})


def _update_batch(
    transaction: Transaction, idempotency_key: str, values: dict[Any, object]
) -> None:
    transaction.exec(
        update(Batch).where(col(Batch.idempotency_key) == idempotency_key).values(values)
    )
