"""Detects when continuing a run would waste money, and builds the request that stops it."""

from collections.abc import Collection

from doxa_core.domain.manifest import Manifest
from doxa_core.domain.outcome import TRUNCATED, UNPARSED
from doxa_core.domain.run_state import RunStatus
from doxa_core.domain.stop_remedy import (
    AllowUnreadable,
    ChooseModelIds,
    EditStudyOrResume,
    RaiseBudget,
    Remedy,
)
from doxa_core.domain.stop_request import StopRequest
from doxa_core.limits import MAX_CHOICES
from doxa_core.settings import Settings
from doxa_core.storage.repositories.calls import CallRecord, SampleRecord
from doxa_core.storage.schema import Run
from doxa_core.utils.text import format_count, format_usd, sanitize_line
from doxa_worker.providers.errors import CallFailure, ErrorAction, LossCause

# The shares of unreadable and truncated replies are checked only from these counts on.
_MIN_SAMPLE_COUNT = 200
_MIN_TRUNCATION_CELL_COUNT = 3
# Over 10% makes a run unpublishable. The margin keeps a run near that limit from pausing by chance.
_MAX_TRUNCATED_SHARE = 0.15
_MAX_EXAMPLE_COUNT = 3
# Distinct cells rejected consecutively, before and after the run's first sample.
_MAX_INITIAL_REJECTED_CELLS = 3
_MAX_REJECTED_CELLS = 25
MAX_CONSECUTIVE_LOSSES = 10
"""Enough for halving to reach one choice from MAX_CHOICES, and then fail three more times."""
_ADVICE_BY_LOSS_CAUSE = {
    LossCause.TIMEOUT: "Raise timeout, or lower reasoning_effort",
    LossCause.GATEWAY_ERROR: "Raise the gateway's timeout, or lower reasoning_effort",
    LossCause.BROKEN_CONNECTION: "Check the network, and any proxy's idle timeout",
    LossCause.OVERSIZED_BODY: "Lower choices_per_request or max_output_tokens",
    LossCause.UNUSABLE_BODY: "Check that base_url serves the provider's API, without streaming",
    LossCause.EXCLUDED_CHOICES: "Such replies are stored, but not scored",
}


class StopConditions:
    """Each check records its event, and returns a StopRequest if the run must stop."""

    def __init__(self, run: Run, manifest: Manifest, settings: Settings) -> None:
        self._run, self._settings = run, settings
        self._output_cap = manifest.max_output_tokens
        self._accepted_models: Collection[str] = ()
        self._sample_count = run.stored_sample_count
        self._unreadable_count = run.unparsed_count + run.truncated_count
        self._unreadable_examples: dict[str, None] = {}
        self._rejected_cells: set[int] = set()
        self._has_response = self._has_truncated_reply = False
        self._last_loss: CallFailure | None = None

    def is_output_cap_stale(self, run: Run) -> bool:
        """Return whether the output cap of `run` was raised. Only a new execution can use it."""
        return run.token_bounds.output_cap != self._output_cap

    def update_run_state(self, run: Run, accepted_models: Collection[str]) -> StopRequest | None:
        """Adopt and check the counts in `run`, which cover every worker's stored samples."""
        self._run = run
        self._accepted_models = accepted_models or self._accepted_models
        if run.stored_sample_count >= self._sample_count or run.excluded_counts:
            self._sample_count = run.stored_sample_count
            self._unreadable_count = run.unparsed_count + run.truncated_count
        return self._check_unreadable_share() or self._check_truncated_share()

    def check_response(self, call: CallRecord, is_schema_ignored: bool) -> StopRequest | None:
        # After a conforming response, one that ignores the schema is only unreadable.
        if is_schema_ignored and not (
            self._has_response or self._sample_count > self._unreadable_count
        ):
            return StopRequest(
                RunStatus.FAILED,
                "The provider ignores the study's elicitation. Choose another, or another model.",
            )
        self._has_response = True
        self._rejected_cells.clear()
        self._sample_count += len(call.samples)
        for sample in call.samples:
            if sample.outcome in (UNPARSED, TRUNCATED):
                self._record_unreadable(sample)
        return self._check_model(call.model) or self._check_unreadable_share()

    def check_failure(self, failure: CallFailure, outage_seconds: float) -> StopRequest | None:
        """Check `failure`, given that every call has failed for `outage_seconds`."""
        if failure.loss_cause:
            self._last_loss = failure
        if failure.action is ErrorAction.FAIL:
            cause = f"Check the API key, model and base URL. {failure.message}"
            return StopRequest(RunStatus.FAILED, cause)
        if failure.action is ErrorAction.PAUSE:
            return build_pause(f"The account is out of credit or quota. {failure.message}")
        timeout_seconds = self._settings.outage_seconds
        if (delay_seconds := failure.retry_after_seconds or 0) > timeout_seconds:
            return build_pause(
                f"The provider asks for a wait of {delay_seconds:,.0f} s. {failure.message}"
            )
        if failure.is_connect_error and not self._has_reached_provider:
            # A server that has never responded is more likely misconfigured than down.
            timeout_seconds = min(timeout_seconds, self._settings.backoff_seconds * 30)
        if outage_seconds > timeout_seconds:
            return build_pause(
                f"Every call has failed for {outage_seconds:,.0f} s. {failure.message}"
            )
        return None

    def check_rejection(self, cell_number: int, failure: CallFailure) -> StopRequest | None:
        """Check a rejection that the choice count did not cause."""
        self._rejected_cells.add(cell_number)
        max_count = (
            _MAX_REJECTED_CELLS if self._has_reached_provider else _MAX_INITIAL_REJECTED_CELLS
        )
        if len(self._rejected_cells) < max_count:
            return None
        cause = f"The provider rejects every request. {failure.message}"
        if failure.is_system_role_unsupported:
            cause += " If the model has no system role, set system_role = false under [model]."
        return StopRequest(RunStatus.PAUSED if self._sample_count else RunStatus.FAILED, cause)

    def check_loss_streak(self, loss_count: int) -> StopRequest | None:
        # Only a worker that has seen a loss stops the run, because it can name the cause.
        if loss_count < MAX_CONSECUTIVE_LOSSES or self._last_loss is None:
            return None
        return self.build_loss_stop(loss_count)

    def build_loss_stop(self, loss_count: int) -> StopRequest:
        return build_pause(
            f"{format_count(loss_count, 'request')} in a row may have been billed, and gave no "
            f"usable reply.{self._describe_last_loss()}",
            EditStudyOrResume(),
        )

    def build_budget_stop(self, unconfirmed_usd: float) -> StopRequest:
        cause = (
            f"What is left of the budget of ${self._run.settings.budget_usd:g} might not pay for "
            "another call."
        )
        if unconfirmed_usd > 0:
            cause += (
                f" Up to {format_usd(unconfirmed_usd)} of it may have been billed for calls that "
                f"gave no usable reply or no token counts.{self._describe_last_loss()}"
            )
        return build_pause(cause, RaiseBudget())

    def _describe_last_loss(self) -> str:
        if (loss := self._last_loss) is None or loss.loss_cause is None:
            return ""
        advice = _ADVICE_BY_LOSS_CAUSE[loss.loss_cause]
        return f" The last one: {loss.message.rstrip('.')}. {advice}."

    def _record_unreadable(self, sample: SampleRecord) -> None:
        self._unreadable_count += 1
        self._has_truncated_reply |= sample.outcome == TRUNCATED
        if len(self._unreadable_examples) < _MAX_EXAMPLE_COUNT:
            text = sanitize_line(sample.reply.decode(errors="replace"), 80)
            suffix = " (truncated)" if sample.hit_token_limit else ""
            self._unreadable_examples[f"“{text}”{suffix}"] = None

    def _check_model(self, model_id: str | None) -> StopRequest | None:
        if not model_id or model_id in self._accepted_models:
            return None
        if not self._accepted_models:
            self._accepted_models = {model_id}
            return None
        accepted_id = min(self._accepted_models)
        return build_pause(
            f"The model {model_id!r} answered in place of {accepted_id!r}. Its samples are kept, "
            "but left out of the scores.",
            ChooseModelIds(accepted_id, model_id),
        )

    @property
    def _has_reached_provider(self) -> bool:
        """Whether this run has received a sample. Reused ones say nothing of the provider now."""
        return self._sample_count > self._run.reused_sample_count

    @property
    def _is_output_cap_changing(self) -> bool:
        """Whether a checkpoint has raised the output cap, or the next one will."""
        is_due = self._run.can_raise_output_cap and self._has_truncated_reply
        return is_due or self.is_output_cap_stale(self._run)

    def _check_truncated_share(self) -> StopRequest | None:
        run = self._run
        min_count = _MIN_TRUNCATION_CELL_COUNT * min(run.samples_per_cell, MAX_CHOICES)
        if (
            run.stored_sample_count < max(min_count, _MIN_SAMPLE_COUNT)
            or run.truncated_count <= run.stored_sample_count * _MAX_TRUNCATED_SHARE
            or run.settings.allow_unreadable
        ):
            return None
        return build_pause(
            f"{run.truncated_count:,} of {run.stored_sample_count:,} replies were truncated "
            "before an answer. Longer replies may hold other answers, so the shares would be "
            f"biased. Raise max_output_tokens (now {run.token_bounds.output_cap:,}) or the "
            "server's context length.",
            AllowUnreadable(),
        )

    def _check_unreadable_share(self) -> StopRequest | None:
        if (
            self._unreadable_count * 2 <= self._sample_count
            or self._sample_count < _MIN_SAMPLE_COUNT
            or self._run.settings.allow_unreadable
            or self._is_output_cap_changing
        ):
            return None
        examples = ", ".join(self._unreadable_examples)
        return build_pause(
            f"{self._unreadable_count:,} of {self._sample_count:,} replies are unreadable"
            f"{f', such as {examples}' if examples else ''}. Try another model, or a higher "
            "max_output_tokens if they are truncated.",
            AllowUnreadable(),
        )


def build_pause(cause: str, remedy: Remedy | None = None) -> StopRequest:
    return StopRequest(RunStatus.PAUSED, cause, remedy)
