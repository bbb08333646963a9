"""Finds a batch whose submission was not confirmed in the provider's list of batches."""

from collections.abc import Collection
from typing import NamedTuple

from doxa_core.storage.schema import Batch
from doxa_worker.batch.clients.base import BatchClient, ProviderBatch

_MAX_CLOCK_SKEW_SECONDS = 300


class BatchSearchResult(NamedTuple):
    match: ProviderBatch | None = None
    candidate_ids: tuple[str, ...] = ()
    """Batches of the same size, which cannot be identified until they have ended."""


async def find_provider_batch(
    client: BatchClient, batch: Batch, known_ids: Collection[str]
) -> BatchSearchResult:
    """Match `batch` by its idempotency key or, where none is stored, by its lines' custom ids."""
    candidate_ids = []
    async for candidate in client.list_batches(batch.created_at - _MAX_CLOCK_SKEW_SECONDS):
        if candidate.idempotency_key == batch.idempotency_key:
            return BatchSearchResult(candidate)
        if (
            client.has_idempotency_keys
            or candidate.line_count != batch.line_count
            or candidate.id in known_ids
        ):
            continue
        if not candidate.has_ended:
            candidate_ids.append(candidate.id)
            continue
        first_result = next(await client.download_results(candidate), None)
        if first_result and first_result.custom_id.startswith(batch.idempotency_key):
            return BatchSearchResult(candidate)
    return BatchSearchResult(candidate_ids=tuple(candidate_ids))
