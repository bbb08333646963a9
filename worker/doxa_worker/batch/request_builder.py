"""Builds a batch from the shards' missing samples, within the provider's limits and the budget."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from uuid import uuid4

from doxa_core.domain.design import Design
from doxa_core.storage.repositories.batches import BatchLine
from doxa_core.storage.repositories.shards import ShardAssignment
from doxa_worker.batch.clients.base import BatchClient
from doxa_worker.execution.request_builder import RequestBuilder
from doxa_worker.flow_control.budget import BatchBudget
from doxa_worker.providers.adapters.base import Json

# A batch's results are stored in one transaction.
_MAX_SAMPLE_COUNT = 200_000


class BatchRequest(NamedTuple):
    idempotency_key: str
    lines: list[BatchLine]
    encoded_lines: list[bytes]
    complete_shard_ids: list[int]
    """The shards that have no missing sample."""
    max_cost_usd: float = 0
    is_budget_exhausted: bool = False


def format_custom_id(idempotency_key: str, line_index: int) -> str:
    return f"{idempotency_key}-{line_index}"


@dataclass(frozen=True)
class BatchRequestBuilder:
    design: Design
    request_builder: RequestBuilder
    batch_client: BatchClient

    def build_batch(
        self,
        assignments: Iterable[ShardAssignment],
        choice_limit: int,
        max_line_count: int,
        budget: BatchBudget,
    ) -> BatchRequest:
        """Add lines until a limit is reached. The remaining samples go in a later batch."""
        request = BatchRequest(uuid4().hex[:20], [], [], [])
        lines, byte_count, sample_count = request.lines, 0, 0
        for assignment in assignments:
            previous_line_count = len(lines)
            for line, body in self._iter_lines(assignment, choice_limit):
                if not budget.try_reserve(line.prompt_bytes, len(line.indexes)):
                    return request._replace(
                        max_cost_usd=budget.reserved_usd, is_budget_exhausted=True
                    )
                custom_id = format_custom_id(request.idempotency_key, len(lines))
                encoded_line = self.batch_client.encode_line(custom_id, body)
                byte_count += len(encoded_line) + 1
                sample_count += len(line.indexes)
                if lines and (
                    byte_count > self.batch_client.max_batch_bytes
                    or sample_count > _MAX_SAMPLE_COUNT
                    or len(lines) >= max_line_count
                ):
                    return request._replace(max_cost_usd=budget.reserved_usd)
                lines.append(line)
                request.encoded_lines.append(encoded_line)
            if len(lines) == previous_line_count:
                request.complete_shard_ids.append(assignment.shard_id)
        return request._replace(max_cost_usd=budget.reserved_usd)

    def _iter_lines(
        self, assignment: ShardAssignment, choice_limit: int
    ) -> Iterator[tuple[BatchLine, Json]]:
        for cell, permutation_index, missing_indexes in self.design.find_missing_samples(
            assignment.cells, assignment.indexes, assignment.stored_indexes
        ):
            prompt = self.request_builder.encode_prompt(
                cell, permutation_index, is_repeated=len(missing_indexes) > choice_limit
            )
            for start in range(0, len(missing_indexes), choice_limit):
                indexes = missing_indexes[start : start + choice_limit]
                line = BatchLine(
                    assignment.shard_id, cell.number, permutation_index, indexes, len(prompt.json)
                )
                yield line, self.request_builder.build_body(cell, prompt, len(indexes))
