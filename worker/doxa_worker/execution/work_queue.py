"""The missing samples of the shards that this process has leased, as a queue of prompts."""

from collections import deque
from dataclasses import dataclass, field

from doxa_core.domain.design import Cell, Design
from doxa_core.storage.repositories.shards import ShardAssignment


@dataclass(slots=True)
class _LeasedShard:
    id: int
    open_item_count: int = 0
    errors: list[str] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class WorkItem:
    """The samples of a cell that share one prompt. Only its queue modifies it."""

    cell: Cell
    permutation_index: int
    shard: _LeasedShard
    missing_indexes: list[int]
    """The sample indexes that are neither received nor in flight."""
    in_flight_call_count: int = 0
    is_suspended: bool = False
    """Removed from the queue while one call has exclusive use of it, or for good if quarantined."""
    is_quarantined: bool = False
    prompt: bytes = b""
    has_response: bool = False


class WorkQueue:
    def __init__(self, design: Design) -> None:
        self.queued_sample_count = 0
        self.suspended_item_count = 0
        self.held_shard_ids: set[int] = set()
        self._design = design
        self._items: deque[WorkItem] = deque()
        self._finished_shards: dict[int, list[str]] = {}
        self._low_watermark = 0

    @property
    def is_below_low_watermark(self) -> bool:
        """Whether more shards should be leased."""
        return self.queued_sample_count < self._low_watermark

    @property
    def refill_sample_count(self) -> int:
        """The samples that would fill the queue to twice its low watermark."""
        return max(0, 2 * self._low_watermark - self.queued_sample_count)

    def set_low_watermark(self, sample_count: int) -> None:
        self._low_watermark = sample_count

    def add_shard(self, assignment: ShardAssignment) -> None:
        shard = _LeasedShard(assignment.shard_id)
        for cell, permutation_index, indexes in self._design.find_missing_samples(*assignment[1:]):
            self._items.append(WorkItem(cell, permutation_index, shard, indexes))
            shard.open_item_count += 1
            self.queued_sample_count += len(indexes)
        if shard.open_item_count:
            self.held_shard_ids.add(shard.id)
        else:
            self._finished_shards[shard.id] = []

    def peek_item(self) -> WorkItem | None:
        """Return the next item to request. Drop the empty and suspended entries before it."""
        items = self._items
        while items and (items[0].is_suspended or not items[0].missing_indexes):
            items.popleft()
        return items[0] if items else None

    def attach_prompt(self, work: WorkItem, prompt: bytes) -> None:
        work.prompt = prompt

    def take_indexes(self, work: WorkItem, sample_count: int) -> list[int]:
        """Start a call, and return the indexes of up to `sample_count` samples for it."""
        indexes = work.missing_indexes[:sample_count]
        del work.missing_indexes[:sample_count]
        work.in_flight_call_count += 1
        if not work.is_suspended:
            self.queued_sample_count -= len(indexes)
        return indexes

    def finish_call(
        self, work: WorkItem, unfilled_indexes: list[int], *, has_response: bool = False
    ) -> None:
        """End a call, and queue its `unfilled_indexes` again."""
        work.in_flight_call_count -= 1
        work.has_response |= has_response
        if unfilled_indexes:
            work.missing_indexes[:0] = unfilled_indexes
            if not work.is_suspended:
                self._enqueue_item(work, len(unfilled_indexes))
        self._close_item_if_done(work)

    def suspend_item(self, work: WorkItem) -> None:
        work.is_suspended = True
        self.suspended_item_count += 1
        self.queued_sample_count -= len(work.missing_indexes)

    def resume_item(self, work: WorkItem) -> None:
        work.is_suspended = False
        self.suspended_item_count -= 1
        self._enqueue_item(work, len(work.missing_indexes))

    def quarantine_item(self, work: WorkItem, reason: str) -> None:
        """Stop retrying a suspended item, and add `reason` to its shard's errors."""
        work.is_quarantined = True
        self.suspended_item_count -= 1
        work.shard.errors.append(f"{self._design.describe_cell(work.cell)}: {reason}")
        self._close_item_if_done(work)

    def take_finished_shards(self) -> dict[int, list[str]]:
        """Return the errors, by shard id, of the shards that have finished since the last call."""
        finished_shards, self._finished_shards = self._finished_shards, {}
        return finished_shards

    def _enqueue_item(self, work: WorkItem, sample_count: int) -> None:
        self._items.appendleft(work)
        self.queued_sample_count += sample_count

    def _close_item_if_done(self, work: WorkItem) -> None:
        if work.in_flight_call_count or (work.missing_indexes and not work.is_quarantined):
            return
        shard = work.shard
        shard.open_item_count -= 1
        if not shard.open_item_count:
            self.held_shard_ids.discard(shard.id)
            self._finished_shards[shard.id] = shard.errors
