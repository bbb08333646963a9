"""Decides when a run's next call may start, and how many choices it requests."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from doxa_core.coordination.budget_allocation import BudgetRequest
from doxa_core.coordination.messages import CheckpointResponse
from doxa_core.domain.billing.usage import CallStatus, Tokens
from doxa_core.domain.manifest import Manifest, RunSettings
from doxa_core.storage.repositories.calls import CallRecord
from doxa_core.storage.schema import Run
from doxa_worker.flow_control.account_limiter import AccountLimiter
from doxa_worker.flow_control.budget import BudgetTracker
from doxa_worker.flow_control.choice_limit import resolve_choice_limit
from doxa_worker.flow_control.crash_exposure import ExposureTracker
from doxa_worker.flow_control.loss_limit import ChoiceBackoff, LossStreak
from doxa_worker.flow_control.permit import Permit
from doxa_worker.flow_control.protocols import FaultState, FlushState, PendingWork
from doxa_worker.flow_control.token_estimator import TokenEstimator
from doxa_worker.providers.errors import CallFailure


class AdmissionSnapshot(NamedTuple):
    """Admission control's part of a checkpoint request."""

    in_flight_call_count: int
    in_flight_choice_count: int
    budget_request: BudgetRequest
    exposure: Tokens
    new_loss_count: int


class AdmissionController:
    """Admits a call once concurrency, rate limits, database lag and the budget all allow it."""

    def __init__(
        self,
        manifest: Manifest,
        run: Run,
        account: AccountLimiter,
        flush_state: FlushState,
        fault_state: FaultState,
        request_checkpoint: Callable[[], None],
    ) -> None:
        self._settings = run.settings
        self._account, self._flush_state, self._fault_state = account, flush_state, fault_state
        self._request_checkpoint = request_checkpoint
        self._copy_probe = fault_state.copy_detector
        self._permits: set[Permit] = set()
        self._estimator = TokenEstimator()
        self._budget = BudgetTracker(run.token_bounds)
        self._exposure = ExposureTracker(self._estimator, self._permits)
        self._loss_streak = LossStreak(self._permits)
        self._provider_choice_limit = manifest.provider.max_choice_count
        self._choice_learner = account.get_choice_learner(manifest.model)
        self._choice_backoff = ChoiceBackoff(self._permits)
        self._success_count = 0
        self._changed = asyncio.Event()
        self._lock = asyncio.Lock()

    @property
    def settings(self) -> RunSettings:
        """The run's settings as of the last checkpoint."""
        return self._settings

    @property
    def in_flight_call_count(self) -> int:
        return len(self._permits)

    @property
    def concurrency_limit(self) -> int:
        """Slow start: 1 at first, doubling with each round of successes."""
        return min(self._success_count + 1, self._settings.concurrency)

    @property
    def choice_limit(self) -> int:
        return resolve_choice_limit(
            self._settings,
            self._choice_learner.next_limit,
            min(self._provider_choice_limit, self._choice_backoff.next_limit),
            has_copied_choices=self._copy_probe.is_confirmed,
        )

    @property
    def consecutive_loss_count(self) -> int:
        return self._loss_streak.length

    @property
    def needs_allowance(self) -> bool:
        """Whether the next call waits for a checkpoint to grant more of the budget."""
        return self._budget.has_insufficient_allowance

    @property
    def needs_headroom(self) -> bool:
        """Whether the next call waits for a checkpoint to declare more crash exposure."""
        return self._exposure.has_insufficient_headroom

    def notify_change(self) -> None:
        """Wake every task in `wait_for_change`."""
        self._changed.set()

    async def wait_for_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def acquire_permit(self, work: PendingWork, *, is_retry: bool = False) -> Permit | None:
        """Wait until a call for `work` may start.

        Return None if `work` is suspended during the wait, unless `is_retry`. Raise
        OutOfBudgetError if the budget cannot pay for one choice.
        """
        async with self._lock:
            while True:
                if len(self._permits) < self.concurrency_limit:
                    await self._account.wait_for_capacity()
                    if work.is_suspended and not is_retry:
                        return None
                    if permit := self._try_admit(work):
                        return permit
                await self.wait_for_change()

    def record_response(self, permit: Permit, call: CallRecord, now: float) -> None:
        self._release_permit(permit, call)
        excess_tokens = _count_tokens(call.tokens) - permit.expected_tokens
        self._account.record_success(excess_tokens if call.tokens.metered else 0, now)
        returned_count = len(call.samples) + len(call.excluded_samples)
        self._choice_learner.record_response(permit.choice_count, returned_count)
        self._choice_backoff.record_success(permit)
        self._loss_streak.record_success()
        self._success_count += 1

    def record_failure(
        self, permit: Permit, call: CallRecord, failure: CallFailure, now: float
    ) -> None:
        self._release_permit(permit, call)
        self._account.record_failure(failure, permit.started_at, now)
        if failure.status == CallStatus.UNKNOWN:
            self._choice_backoff.record_loss(permit)
        if failure.loss_cause:
            self._loss_streak.record_loss(permit, now)
            if self._loss_streak.length > 1:
                # Restart slow start, so that one success does not restore full concurrency.
                self._success_count = 0

    def record_rejection(self, permit: Permit, cell_number: int) -> bool:
        """Return whether the rejected call is worth repeating with fewer choices."""
        return self._is_learning_choice_limit and self._choice_learner.record_rejection(
            permit.choice_count, cell_number
        )

    def is_prompt_probe(self, work: PendingWork) -> bool:
        """Return whether the next call for `work` must measure its prompt with one choice."""
        return not work.has_response and self._budget.needs_prompt_probe

    def take_snapshot(
        self, completed_call_count: int, now: float, *, has_work: bool
    ) -> AdmissionSnapshot:
        """Begin a checkpoint that stores `completed_call_count` calls.

        Without `has_work`, request no allowance: workers that still have shards need it.
        """
        limit, in_flight_count = self.concurrency_limit, len(self._permits)
        funded_call_count = max(1, 2 * limit - in_flight_count) if has_work else 0
        headroom_call_count = 2 * max(limit, completed_call_count) if has_work else 0
        return AdmissionSnapshot(
            in_flight_count,
            self._budget.in_flight_choice_count,
            self._budget.build_request(funded_call_count),
            self._exposure.declare_exposure(
                headroom_call_count, self._budget.bounds, self._settings, now
            ),
            self._loss_streak.take_new_losses(),
        )

    def apply_checkpoint(self, response: CheckpointResponse) -> None:
        """Complete the checkpoint that `take_snapshot` began."""
        run = response.run
        self._settings = run.settings
        self._budget.apply_grant(response.budget_grant, run.settings.prices, run.token_bounds)
        self._exposure.confirm_exposure()
        self._loss_streak.update_run_count(run.consecutive_loss_count)
        self._account.apply_share(response.rate_limit_share)

    @property
    def _is_learning_choice_limit(self) -> bool:
        return self._settings.choices_per_request == "auto"

    def _try_admit(self, work: PendingWork) -> Permit | None:
        """Return a permit for `work`, or None if the call must wait for a change."""
        if self._is_blocked():
            return None
        choice_count, is_split = self._choose_choice_count(work)
        # Probe the choice limit with one call, or every concurrent call would be rejected too.
        if self._permits and self._is_choice_limit_probe(choice_count):
            return None
        permit = self._issue_permit(len(work.prompt), choice_count)
        if permit and is_split:
            self._copy_probe.record_split()
        return permit

    def _is_blocked(self) -> bool:
        """Return whether no call may start now, whatever its size."""
        flush_state, streak = self._flush_state, self._loss_streak
        if not flush_state.is_within_flush_deadline:
            return True
        # A probe waits for the last loss to be stored, so that all workers count one streak.
        if streak.is_probing and (streak.has_probe_in_flight or not flush_state.is_flushed):
            return True
        return bool(self._permits) and self._fault_state.is_fault_suspected

    def _choose_choice_count(self, work: PendingWork) -> tuple[int, bool]:
        """Return the choice count, and whether it was halved to test for copied choices."""
        missing_count = len(work.missing_indexes)
        choice_count = 1 if self.is_prompt_probe(work) else min(self.choice_limit, missing_count)
        is_only_call = choice_count == missing_count and not (
            work.in_flight_call_count or work.has_response
        )
        if is_only_call and self._copy_probe.should_split(choice_count):
            return choice_count - choice_count // 2, True
        return choice_count, False

    def _is_choice_limit_probe(self, choice_count: int) -> bool:
        return self._is_learning_choice_limit and self._choice_learner.is_probe(choice_count)

    def _issue_permit(self, prompt_bytes: int, max_choice_count: int) -> Permit | None:
        """Reserve budget and rate for as many choices as the budget allows, or return None."""
        if not (choice_count := self._budget.plan_request(prompt_bytes, max_choice_count)):
            return None
        expected_tokens = self._estimator.estimate_tokens(prompt_bytes, choice_count)
        self._exposure.plan_request(expected_tokens, self._settings)
        if self._budget.has_insufficient_allowance:
            return None
        if self._exposure.has_insufficient_headroom:
            self._request_checkpoint()
            return None

        permit = Permit(choice_count, prompt_bytes, _count_tokens(expected_tokens), monotonic())
        self._permits.add(permit)
        self._budget.reserve_cost(permit)
        self._exposure.use_headroom()
        self._choice_backoff.record_start(permit)
        self._account.record_start(permit.expected_tokens, permit.started_at)
        return permit

    def _release_permit(self, permit: Permit, call: CallRecord) -> None:
        self._permits.remove(permit)
        self._budget.charge_call(permit, call)
        self._exposure.observe_call(call)
        self._estimator.observe_call(call)
        self._changed.set()


def _count_tokens(tokens: Tokens) -> int:
    return (tokens.input or 0) + (tokens.output or 0)
