"""Prevents the recovery of withheld references by subtracting published aggregates."""

from collections import Counter, defaultdict
from collections.abc import Collection

from doxa_scoring.schemas.questions import ReferenceId

MIN_WITHHELD_COUNT = 5


class SubtractionGuard:
    """Tracks which withheld references each published aggregate covers.

    The references that are in exactly the same aggregates form a block. Any sum or difference of
    aggregates covers whole blocks, so it is enough that each has `MIN_WITHHELD_COUNT` references.
    """

    def __init__(self) -> None:
        self._block_by_reference: dict[ReferenceId, object] = {}
        self._block_sizes = Counter[object]()

    def admit_all(self, references: Collection[ReferenceId]) -> bool:
        """Record an aggregate of exactly `references` if that is safe, and return whether it is."""
        parts = self._split_safely(references)
        if is_safe := sum(map(len, parts.values())) == len(references):
            self._record_blocks(parts)
        return is_safe

    def admit_subset(self, references: Collection[ReferenceId]) -> set[ReferenceId]:
        """Record and return the largest safe subset of `references`, which may be empty."""
        parts = self._split_safely(references)
        self._record_blocks(parts)
        return {*part for part in parts.values()}

    def _split_safely(self, references: Collection[ReferenceId]) -> dict[object, list[ReferenceId]]:
        """Return the references that leave no undersized block, by block (None if new)."""
        parts = defaultdict[object, list[ReferenceId]](list)
        for reference in sorted(references):
            parts[self._block_by_reference.get(reference)].append(reference)
        for block, part in parts.items():
            if len(part) < (block_size := self._block_sizes[block]):
                del part[block_size - MIN_WITHHELD_COUNT :]
        return {block: part for block, part in parts.items() if len(part) >= MIN_WITHHELD_COUNT}

    def _record_blocks(self, parts: dict[object, list[ReferenceId]]) -> None:
        for block, part in parts.items():
            new_block = object()
            self._block_by_reference |= dict.fromkeys(part, new_block)
            self._block_sizes[new_block] = len(part)
            if block is not None:
                self._block_sizes[block] -= len(part)
