"""Fills a run's shards with the samples that other runs have stored for the same prompts.

A sample is identified by its request key, replicate, prompt fingerprint and index. The run takes a
copy, so reparsing or deleting one run never changes another. A sample that another run is
requesting is skipped, and copied once it has been stored.
"""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from doxa_core.coordination.finalization import finalize_run_if_done
from doxa_core.domain.billing.prices import Prices
from doxa_core.domain.billing.usage import CallStatus
from doxa_core.domain.run_state import RunEvent, apply_event
from doxa_core.domain.stop_remedy import CollectOtherBatches
from doxa_core.storage.database import Database, Transaction, get_database_time
from doxa_core.storage.repositories import overlaps
from doxa_core.storage.repositories.answering_models import list_reusable_models
from doxa_core.storage.repositories.calls import CallRecord
from doxa_core.storage.repositories.leases import read_last_lease_expiry
from doxa_core.storage.repositories.runs import get_run, lock_name, lock_run
from doxa_core.storage.repositories.sample_copies import (
    CallCopy,
    insert_call_copies,
    list_call_copies,
)
from doxa_core.storage.repositories.samples import list_sample_keys
from doxa_core.storage.repositories.shards import (
    ShardAssignment,
    ShardExtent,
    list_waiting_shards,
)
from doxa_core.storage.schema import Run, Shard, ShardState
lazy from doxa_core.prompts.fingerprints import NO_CELL, CellMap, match_cells

type IndexesByCell = dict[int, set[int]]

_SAMPLES_PER_GROUP = 10_000
"""It keeps a transaction short, because responses wait for it to end before they are stored."""

_IDLE_SHARE = 0.1
_LEASE_RETRY_SECONDS = 0.5
_BATCH_RETRY_SECONDS = 3
_UNATTENDED_SECONDS = 30


class FilledShard(NamedTuple):
    shard: Shard
    assignment: ShardAssignment
    missing_count: int
    """The samples that are neither stored nor being requested by another run."""


class CellMapCache:
    """The cell maps from one run to others. They never change."""

    def __init__(self) -> None:
        self._maps_by_run_id: dict[int, CellMap] = {}

    def get_map(self, transaction: Transaction, run: Run, other: Run) -> CellMap:
        if other.id not in self._maps_by_run_id:
            self._maps_by_run_id[other.id] = match_cells(
                overlaps.read_fingerprints(transaction, run.id),
                overlaps.read_fingerprints(transaction, other.id),
            )
        return self._maps_by_run_id[other.id]


def group_shards(shards: Iterable[Shard]) -> Iterator[list[Shard]]:
    """Split `shards` into groups of the size that one transaction should fill."""
    group: list[Shard] = []
    sample_count = 0
    for shard in shards:
        group.append(shard)
        sample_count += ShardExtent.from_shard(shard).sample_count
        if sample_count >= _SAMPLES_PER_GROUP:
            yield group
            group, sample_count = [], 0
    if group:
        yield group


def reuse_stored_samples(database: Database, run_id: int, timeout_seconds: float = inf) -> None:
    """Fill the run's waiting shards now. Its workers fill those left after `timeout_seconds`."""
    deadline, cell_maps = time.monotonic() + timeout_seconds, CellMapCache()
    with database.read() as transaction:
        has_overlap = get_run(transaction, run_id).overlapping_run_ids
        shards = list_waiting_shards(transaction, run_id) if has_overlap else []
    for group in group_shards(shards):
        if (started_at := time.monotonic()) > deadline:
            return
        fill_waiting_shards(database, run_id, group, cell_maps)
        if not database.supports_concurrent_writes:
            # Other writers poll for the lock, so they need gaps between these transactions.
            time.sleep((time.monotonic() - started_at) * _IDLE_SHARE)


def fill_waiting_shards(
    database: Database, run_id: int, shards: Sequence[Shard], cell_maps: CellMapCache
) -> list[FilledShard]:
    """Call `fill_shards` in a transaction of its own, for those of `shards` that still wait."""
    with database.write() as transaction:
        run = lock_run(transaction, run_id)
        waiting = list_waiting_shards(transaction, run_id, [shard.id for shard in shards])
        filled_shards = fill_shards(transaction, run, waiting, cell_maps)
        finalize_run_if_done(transaction, run)
        return filled_shards


def fill_shards(
    transaction: Transaction, run: Run, shards: Sequence[Shard], cell_maps: CellMapCache
) -> list[FilledShard]:
    """Copy into `shards` what other runs have stored, and return what is left to request in each.

    A waiting shard becomes done if it is full, and is deferred if other runs are requesting all
    it lacks. `run` must be locked. No other run can claim a shard until the transaction ends.
    """
    if not shards:
        return []
    lock_name(transaction, f"claims {run.request_key}")
    sources = [
        (source, cell_maps.get_map(transaction, run, source))
        for source in overlaps.list_overlapping_runs(transaction, run)
        if source.token_bounds.output_cap == run.token_bounds.output_cap
    ]
    # Read the claims before the samples: a source may store a claimed sample at any moment.
    claims = overlaps.read_claims(transaction, [source for source, _ in sources])
    missing = _find_missing_indexes(transaction, run, shards)
    for source, cell_map in sources:
        _copy_samples(transaction, run, source, cell_map, missing)

    claimed: IndexesByCell = defaultdict(set)
    retry_seconds = _LEASE_RETRY_SECONDS
    for source, cell_map in sources:
        source_claims = claims.get(source.id, ())
        if _add_claimed_indexes(claimed, source_claims, cell_map, missing) and source.is_batched:
            retry_seconds = _BATCH_RETRY_SECONDS
            _pause_if_unattended(transaction, run, source)
    retry_at = get_database_time(transaction) + retry_seconds
    return [_update_shard(shard, missing, claimed, retry_at) for shard in shards]


def _find_missing_indexes(
    transaction: Transaction, run: Run, shards: Sequence[Shard]
) -> IndexesByCell:
    missing: IndexesByCell = defaultdict(set)
    for cells, indexes in map(ShardExtent.from_shard, shards):
        for cell in cells:
            missing[cell].update(indexes)
    _remove_stored_indexes(transaction, run, missing, [*missing])
    return missing


def _remove_stored_indexes(
    transaction: Transaction, run: Run, missing: IndexesByCell, cells: Sequence[int]
) -> None:
    if indexes := set().union(*(missing[cell] for cell in cells)):
        index_range = range(min(indexes), max(indexes) + 1)
        for cell, index in list_sample_keys(transaction, run.id, cells, index_range):
            missing[cell].discard(index)


def _map_incomplete_cells(cell_map: CellMap, missing: IndexesByCell) -> dict[int, int]:
    """Return the cells that lack samples and that a source has too, by their number there."""
    cells = [cell for cell, indexes in missing.items() if indexes]
    cell_by_source_cell = dict(zip(cell_map[cells].tolist(), cells, strict=True))
    cell_by_source_cell.pop(NO_CELL, None)
    return cell_by_source_cell


def _copy_samples(
    transaction: Transaction, run: Run, source: Run, cell_map: CellMap, missing: IndexesByCell
) -> None:
    """Store the `missing` samples that `source` has, and remove them from `missing`."""
    cell_by_source_cell = _map_incomplete_cells(cell_map, missing)
    if not (cell_by_source_cell and source.stored_sample_count):
        return
    source_cells_by_indexes = defaultdict[frozenset[int], list[int]](list)
    for source_cell, cell in cell_by_source_cell.items():
        source_cells_by_indexes[frozenset(missing[cell])].append(source_cell)
    model_names = list_reusable_models(transaction, run.id, source.id)
    copied_counts: Counter[int] = Counter()
    for indexes, source_cells in source_cells_by_indexes.items():
        copies = [
            _adapt_copy(copy, cell_by_source_cell[copy.source_cell], run.settings.prices)
            for copy in list_call_copies(transaction, source.id, source_cells, indexes)
            if (copy.record.model or "") in model_names
        ]
        if copies:
            insert_call_copies(transaction, run, source.id, indexes, copies)
        for copy in copies:
            copied_counts[copy.record.cell] += copy.sample_count
    if not copied_counts:
        return
    run.last_sample_at = get_database_time(transaction)
    run.is_simulated |= source.is_simulated
    run.reused_from = sorted({*run.reused_from, source.public_id, *source.reused_from})
    for cell, copied_count in copied_counts.items():
        if copied_count == len(missing[cell]):
            missing[cell].clear()
    _remove_stored_indexes(
        transaction, run, missing, [cell for cell in copied_counts if missing[cell]]
    )


def _adapt_copy(copy: CallCopy, cell: int, prices: Prices | None) -> CallCopy:
    call = copy.record._replace(cell=cell, status=CallStatus.REUSED)
    return copy._replace(record=_prorate_call(call, copy.sample_count, prices))


def _prorate_call(call: CallRecord, sample_count: int, prices: Prices | None) -> CallRecord:
    """Return what a request for only `sample_count` choices would have used."""
    tokens, share = call.tokens, sample_count / call.choice_count
    if share >= 1:
        return call
    prorated = tokens._replace(
        output=tokens.output and round(tokens.output * share),
        reasoning=tokens.reasoning and round(tokens.reasoning * share),
    )
    list_cost = prices.compute_cost(tokens) if prices else 0
    cost_share = prices.compute_cost(prorated) / list_cost if prices and list_cost else share
    return call._replace(
        tokens=prorated,
        choice_count=sample_count,
        charged_usd=call.charged_usd and call.charged_usd * cost_share,
    )


def _add_claimed_indexes(
    claimed: IndexesByCell, claims: Sequence[ShardExtent], cell_map: CellMap, missing: IndexesByCell
) -> bool:
    """Add to `claimed` the `missing` samples in a source's `claims`. Return whether any was."""
    cell_by_source_cell = _map_incomplete_cells(cell_map, missing) if claims else {}
    sorted_cells, has_claimed = sorted(cell_by_source_cell), False
    for source_cells, indexes in claims:
        start, stop = (
            bisect_left(sorted_cells, end) for end in (source_cells.start, source_cells.stop)
        )
        for cell in map(cell_by_source_cell.__getitem__, sorted_cells[start:stop]):
            if shared_indexes := {index for index in missing[cell] if index in indexes}:
                claimed[cell] |= shared_indexes
                has_claimed = True
    return has_claimed


def _pause_if_unattended(transaction: Transaction, run: Run, source: Run) -> None:
    """Pause `run` instead of waiting forever for batches of `source` that nothing collects."""
    idle_seconds = get_database_time(transaction) - read_last_lease_expiry(transaction, source.id)
    if not source.is_active or idle_seconds > _UNATTENDED_SECONDS:
        cause = f"Run {source.public_id} has requested some of its samples in open batches."
        apply_event(run, RunEvent.PAUSE, cause, CollectOtherBatches(source.public_id))


def _update_shard(
    shard: Shard, missing: IndexesByCell, claimed: IndexesByCell, retry_at: float
) -> FilledShard:
    cells, indexes = ShardExtent.from_shard(shard)
    all_indexes = frozenset(indexes)
    skipped_indexes = {
        cell: all_indexes - (missing[cell] - claimed[cell]) if missing[cell] else all_indexes
        for cell in cells
    }
    missing_count = len(cells) * len(indexes) - sum(map(len, skipped_indexes.values()))
    # Counting a claim makes a forecast look up the shard's stored samples.
    shard.claim_count = max(1, shard.claim_count)
    shard.is_partial = any(not all_indexes.isdisjoint(claimed[cell]) for cell in cells)
    if shard.state == ShardState.WAITING and not missing_count:
        if shard.is_partial:
            shard.not_before = max(shard.not_before, retry_at)
        else:
            shard.state = ShardState.DONE
    assignment = ShardAssignment(shard.id, cells, indexes, skipped_indexes)
    return FilledShard(shard, assignment, missing_count)
