"""Parses a batch's results into call records, and derives the next batch's choice limit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from doxa_core.coordination.batch_lifecycle import BatchOutcome
from doxa_core.domain.billing.usage import CallStatus
from doxa_core.domain.design import Design
from doxa_core.domain.stop_request import StopRequest
from doxa_core.storage.repositories.batches import BatchLine
from doxa_core.storage.repositories.calls import CallRecord
from doxa_core.storage.schema import Batch
from doxa_worker.batch.clients.base import LineResult
from doxa_worker.batch.request_builder import format_custom_id
from doxa_worker.execution.request_builder import RequestBuilder
from doxa_worker.execution.stop_conditions import StopConditions
from doxa_worker.fault_detection.inspector import ResponseInspector, build_exclusion_failure
from doxa_worker.flow_control.choice_limit import ChoiceLimitLearner, reduce_limit_after_loss
from doxa_worker.providers.client import ProviderClient
from doxa_worker.providers.errors import CallFailure, ErrorAction


@dataclass(frozen=True)
class BatchResultParser:
    design: Design
    request_builder: RequestBuilder
    client: ProviderClient
    stop_conditions: StopConditions
    inspector: ResponseInspector

    def parse_results(
        self,
        batch: Batch,
        lines: Sequence[BatchLine],
        results: Iterable[LineResult],
        *,
        should_learn_limit: bool,
    ) -> BatchOutcome:
        """Match `results` to `lines`. The samples of an absent or expired line remain missing."""
        builder, conditions = self.request_builder, self.stop_conditions
        cells = self.design.resolve_cells([line.cell for line in lines])
        pending_indexes = {
            format_custom_id(batch.idempotency_key, index): index for index in range(len(lines))
        }
        calls: list[CallRecord] = []
        shard_errors: dict[int, list[str]] = {}
        stop_request: StopRequest | None = None
        max_requested_count = max_returned_count = rejected_count = 0
        for line_result in results:
            line_index = pending_indexes.pop(line_result.custom_id, None)
            if line_index is None or line_result.status is None:
                continue
            line, cell = lines[line_index], cells[line_index]
            choice_count = len(line.indexes)
            result = self.client.parse_response(
                line_result.status, line_result.headers, line_result.body, choice_count
            )
            call = builder.build_call_record(
                cell, line.permutation_index, line.indexes, result, 0, line.prompt_bytes
            )
            if not isinstance(result, CallFailure):
                max_requested_count = max(max_requested_count, choice_count)
                max_returned_count = max(max_returned_count, len(call.samples))
                prompt = builder.encode_prompt(cell, line.permutation_index, is_repeated=False)
                call = self.inspector.inspect_call(call, result.response_id, prompt.json)
                result = result if call.samples else build_exclusion_failure(call)
            calls.append(call._replace(is_batch=True))
            if not isinstance(result, CallFailure):
                is_schema_ignored = builder.is_schema_ignored(cell, result)
                stop_request = stop_request or conditions.check_response(call, is_schema_ignored)
            elif result.action is ErrorAction.REJECT and should_learn_limit and choice_count > 1:
                # A provider that reports `n` as unsupported rejects every count above 1.
                is_unsupported = result.is_choice_count_unsupported
                rejected_count = 2 if is_unsupported else max(rejected_count, choice_count)
                shard_errors.setdefault(line.shard_id, [])
            else:
                stop_request = stop_request or conditions.check_failure(result, outage_seconds=0)
                error = f"{self.design.describe_cell(cell)}: {result.message}"
                shard_errors.setdefault(line.shard_id, []).append(error)

        # The lines ran concurrently, so the whole batch counts as one trial of the limit.
        learner = ChoiceLimitLearner()
        learner.record_response(max_requested_count, max_returned_count)
        learner.record_rejection(rejected_count)
        choice_limit = learner.get_next_batch_limit(batch.choice_limit)
        if lost_counts := [
            call.choice_count for call in calls if call.status == CallStatus.UNKNOWN
        ]:
            choice_limit = reduce_limit_after_loss(choice_limit, max(lost_counts))
        stop_request = self.inspector.check_faults() or stop_request or self._check_losses(calls)
        exclusions = self.inspector.take_exclusions()
        return BatchOutcome(calls, shard_errors, choice_limit, stop_request, exclusions)

    def _check_losses(self, calls: Sequence[CallRecord]) -> StopRequest | None:
        """Stop the run if `calls` may have been billed and returned no sample."""
        loss_count = sum(call.status != CallStatus.REJECTED for call in calls)
        if not loss_count or any(call.samples for call in calls):
            return None
        return self.stop_conditions.build_loss_stop(loss_count)
