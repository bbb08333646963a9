"""Detects an interval of a run in which nearly every sample fails in one way.

A question can legitimately fail for all its samples, so evidence is counted in cells, not samples,
and weighed against the rate at which the run has failed in that way before.
"""

import math
from collections import deque
from collections.abc import Sequence

from doxa_core.domain.outcome import ProviderFault
from doxa_core.limits import MAX_CHOICES
from doxa_core.storage.repositories.calls import CallRecord, SampleRecord
from doxa_core.storage.schema import Run
from doxa_worker.fault_detection.detector import MAX_SUSPECT_CALLS, FaultDetector

_MIN_EPISODE_SHARE = 0.75
_MIN_EPISODE_SAMPLES = 20
# Four whole cells at the lowest base rate.
_CONFIRMING_EVIDENCE = 15
# No question justifies empty replies. This limit is also reached before the stop condition for
# mostly unreadable replies, which would keep them in the run.
_MAX_EMPTY_SAMPLES = 100
_MIN_BASE_RATE = 0.02
_PRIOR_CELLS = 5
_HEALTHY_HISTORY_SAMPLES = 200
_MAX_HEALTHY_BASE_RATE = 0.25


class EpisodeDetector(FaultDetector):
    def __init__(
        self, fault: ProviderFault, run: Run, *, needs_healthy_history: bool = False
    ) -> None:
        """With `needs_healthy_history`, only an increase from a low failure rate is a fault."""
        super().__init__(fault)
        self.is_suspected = False
        self._call_count = 0
        self._onset_call_count = 2 * run.settings.concurrency
        self._suspect_call_numbers: deque[int] = deque(maxlen=MAX_SUSPECT_CALLS)
        self._cell_size = min(run.samples_per_cell, MAX_CHOICES)
        self._planned_sample_count = run.planned_sample_count
        self._needs_healthy_history = needs_healthy_history
        self._history_sample_count = run.stored_sample_count if needs_healthy_history else 0
        self._history_failure_count = (
            run.unparsed_count + run.truncated_count if needs_healthy_history else 0
        )
        self._episode_sample_count = self._episode_failure_count = 0

    def observe_call(self, call: CallRecord, failed_samples: Sequence[SampleRecord]) -> None:
        if not (failed_samples or self._suspect_call_numbers):
            self._history_sample_count += len(call.samples)
            return
        self._call_count += 1
        self._episode_sample_count += len(call.samples)
        if failed_samples:
            self._episode_failure_count += len(failed_samples)
            self._add_suspects(call.cell, failed_samples)
            self._suspect_call_numbers.append(self._call_count)
        if self._episode_failure_count < _MIN_EPISODE_SHARE * self._episode_sample_count:
            self._drop_old_suspects()
            self._history_sample_count += self._episode_sample_count
            self._history_failure_count += self._episode_failure_count
            self._episode_sample_count = self._episode_failure_count = 0
        evidence = self._compute_evidence() if failed_samples else 0
        self.is_suspected = evidence > _CONFIRMING_EVIDENCE / 2
        self.is_confirmed |= evidence > _CONFIRMING_EVIDENCE

    def _drop_old_suspects(self) -> None:
        """Keep only recent suspects: a fault begins among healthy responses already in flight."""
        call_numbers = self._suspect_call_numbers
        while (
            call_numbers
            and call_numbers[0] < self._call_count - self._onset_call_count
            and not self.is_confirmed
        ):
            call_numbers.popleft()
            self._suspects.popleft()

    def _compute_evidence(self) -> float:
        """Return the negative log-probability of the current episode's failures."""
        if self._episode_failure_count < _MIN_EPISODE_SAMPLES:
            return 0
        prior_count = _PRIOR_CELLS * self._cell_size
        base_rate = max(
            _MIN_BASE_RATE, self._history_failure_count / (self._history_sample_count + prior_count)
        )
        if self._needs_healthy_history and (
            self._history_sample_count < _HEALTHY_HISTORY_SAMPLES
            or base_rate > _MAX_HEALTHY_BASE_RATE
        ):
            return 0
        is_unprecedented = self.fault is ProviderFault.EMPTY_REPLY and base_rate == _MIN_BASE_RATE
        if self._episode_failure_count >= self._planned_sample_count or (
            is_unprecedented and self._episode_failure_count > _MAX_EMPTY_SAMPLES
        ):
            return math.inf
        return self._episode_failure_count / self._cell_size * -math.log(base_rate)
