"""Limits the cost of losses: calls that are possibly billed and give no usable response."""

import math
from collections.abc import Collection

from doxa_core.limits import MAX_CHOICES
from doxa_worker.flow_control.choice_limit import reduce_limit_after_loss
from doxa_worker.flow_control.permit import Permit

_LOSSES_BEFORE_PROBING = 2
_INITIAL_PROBE_INTERVAL = 8
_PROBE_INTERVAL_FACTOR = 4


class LossStreak:
    """Counts consecutive losses, and limits a streak to one probe call at a time.

    Calls that were in flight together count once, so one network failure is not a streak.
    """

    def __init__(self, in_flight: Collection[Permit]) -> None:
        self._in_flight = in_flight
        self._own_count = 0
        self._run_count = 0
        self._unreported_count = 0
        self._lost_call_count = 0
        self._last_loss_at = -math.inf

    @property
    def length(self) -> int:
        """The longer of this worker's streak and the whole run's."""
        return max(self._own_count, self._run_count + self._unreported_count)

    @property
    def is_probing(self) -> bool:
        return max(self._lost_call_count, self._run_count) >= _LOSSES_BEFORE_PROBING

    @property
    def has_probe_in_flight(self) -> bool:
        return any(permit.started_at >= self._last_loss_at for permit in self._in_flight)

    def record_loss(self, permit: Permit, now: float) -> None:
        self._lost_call_count += 1
        if permit.started_at >= self._last_loss_at:
            self._own_count += 1
            self._unreported_count += 1
            self._last_loss_at = now

    def record_success(self) -> None:
        self._own_count = self._run_count = self._unreported_count = self._lost_call_count = 0
        self._last_loss_at = -math.inf

    def take_new_losses(self) -> int:
        count, self._unreported_count = self._unreported_count, 0
        self._run_count += count
        return count

    def update_run_count(self, consecutive_losses: int) -> None:
        self._run_count = consecutive_losses


class ChoiceBackoff:
    """Halves the choices per request after a loss, since the size may have caused it.

    After `_probe_interval` successes, one request probes twice the limit. Each lost probe lengthens
    the interval, so a real size limit causes few losses.
    """

    def __init__(self, in_flight: Collection[Permit]) -> None:
        self.limit = MAX_CHOICES
        self._in_flight = in_flight
        self._success_count = 0
        self._probe_interval = _INITIAL_PROBE_INTERVAL
        self._probe: Permit | None = None

    @property
    def next_limit(self) -> int:
        """`limit`, or double that when a probe is due and the last one has ended."""
        is_due = self._success_count >= self._probe_interval and self._probe not in self._in_flight
        return self.limit * (2 if is_due else 1)

    def record_start(self, permit: Permit) -> None:
        if permit.choice_count > self.limit:
            self._probe, self._success_count = permit, 0

    def record_success(self, permit: Permit) -> None:
        self._success_count += 1
        if permit is self._probe:
            self.limit, self._probe_interval = permit.choice_count, _INITIAL_PROBE_INTERVAL

    def record_loss(self, permit: Permit) -> None:
        self._success_count = 0
        if permit is self._probe:
            self._probe_interval *= _PROBE_INTERVAL_FACTOR
        else:
            self.limit = reduce_limit_after_loss(self.limit, permit.choice_count)
            self._probe = None
