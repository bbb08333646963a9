"""Passes every response of a run, live or from a batch, through the detectors."""

import logging
from collections.abc import Collection

from doxa_core.coordination.messages import CheckpointResponse
from doxa_core.domain.billing.usage import CallStatus
from doxa_core.domain.manifest import Manifest
from doxa_core.domain.outcome import REFUSAL, ProviderFault
from doxa_core.domain.run_state import RunStatus
from doxa_core.domain.stop_remedy import AllowUnreadable, Remedy, Resume
from doxa_core.domain.stop_request import StopRequest
from doxa_core.parsing.elicitation import ABORTED_FINISH_REASONS, get_elicitation
from doxa_core.storage.repositories.calls import CallRecord, SampleRecord
from doxa_core.storage.repositories.exclusions import Exclusion
from doxa_core.storage.schema import Run
from doxa_worker.fault_detection.cached_responses import CacheDetector
from doxa_worker.fault_detection.copied_choices import CopyDetector
from doxa_worker.fault_detection.detector import FaultDetector
from doxa_worker.fault_detection.episodes import EpisodeDetector
from doxa_worker.fault_detection.truncated_prompts import TruncationDetector
from doxa_worker.providers.errors import CallFailure, ErrorAction, LossCause

_PAUSES: dict[ProviderFault, tuple[str, Remedy]] = {
    ProviderFault.CACHED_RESPONSE: (
        "Repeated requests get the same response with the same id, so they are answered from a "
        "cache. The affected samples are excluded. Turn off the gateway's response cache.",
        Resume(),
    ),
    ProviderFault.TRUNCATED_PROMPT: (
        "The server truncates prompts at {token_count:,} tokens, so the model sees only part of "
        "them. The affected samples are excluded. Raise the server's context length (for Ollama, "
        "OLLAMA_CONTEXT_LENGTH).",
        Resume(),
    ),
    ProviderFault.CONTENT_FILTER: (
        "The provider's content filter rejects nearly every request; these are not refusals by the "
        "personas. The affected samples are excluded. Check the deployment's filter and the text "
        "that all prompts share.",
        AllowUnreadable(),
    ),
    ProviderFault.EMPTY_REPLY: (
        "Nearly every reply is empty. The affected samples are excluded. Check the provider's "
        "status and the model.",
        AllowUnreadable(),
    ),
    ProviderFault.UNREADABLE_REPLY: (
        "Nearly every recent reply is unreadable, unlike earlier ones. The affected samples are "
        "excluded. Check the provider's status.",
        AllowUnreadable(),
    ),
}
_RETRY_MESSAGES = {
    ProviderFault.INCOMPLETE_REPLY: (
        "The provider aborted the reply ({finish_reason}). Check its status"
    ),
    ProviderFault.MISSING_LOGPROBS: (
        "The reply has no log-probabilities. Choose another elicitation, model or host"
    ),
    ProviderFault.OTHER_MODEL: "The model {model!r} answered, which the run does not use",
}

logger = logging.getLogger(__name__)


class ResponseInspector:
    def __init__(self, run: Run, manifest: Manifest, stored_digests: Collection[int]) -> None:
        self._initial_exclusion_counts = run.excluded_counts
        self._is_unreadable_allowed = run.settings.allow_unreadable
        self._needs_logprobs = get_elicitation(manifest.elicitation).uses_logprobs
        # With logprobs or at temperature 0, independent samples are identical too.
        self._should_detect_copies = not self._needs_logprobs and manifest.temperature != 0
        self._rejected_models: Collection[str] = ()
        self.copy_detector = CopyDetector()
        if ProviderFault.COPIED_CHOICES in run.excluded_counts:
            self.copy_detector.confirm_fault()
        self._cache_detector = CacheDetector(stored_digests)
        self._truncation_detector = TruncationDetector()
        self._filter_detector = EpisodeDetector(ProviderFault.CONTENT_FILTER, run)
        self._empty_detector = EpisodeDetector(ProviderFault.EMPTY_REPLY, run)
        self._unreadable_detector = EpisodeDetector(
            ProviderFault.UNREADABLE_REPLY, run, needs_healthy_history=True
        )
        self._pausing_detectors: tuple[FaultDetector, ...] = (
            self._truncation_detector,
            self._cache_detector,
            self._filter_detector,
            self._empty_detector,
            self._unreadable_detector,
        )

    @property
    def is_fault_suspected(self) -> bool:
        """Whether a few more calls may confirm a fault, making concurrent calls a waste."""
        return (
            self._filter_detector.is_suspected
            or self._empty_detector.is_suspected
            or self._unreadable_detector.is_suspected
        )

    def inspect_call(self, call: CallRecord, response_id: str | None, prompt: bytes) -> CallRecord:
        """Return the successful `call` with its unusable choices moved to `excluded`."""
        non_answers = [sample for sample in call.samples if sample.outcome < 0]
        if non_answers or call.model in self._rejected_models:
            call = self._exclude_unusable_samples(call, non_answers)
            if call.excluded_samples:
                non_answers = [sample for sample in call.samples if sample.outcome < 0]
        if not call.samples:
            return call
        if self._should_detect_copies:
            was_confirmed = self.copy_detector.is_confirmed
            self.copy_detector.observe_call(call)
            if self.copy_detector.is_confirmed and not was_confirmed:
                logger.warning(
                    "A response's choices are copies of one sample. Requesting one at a time."
                )
        self._cache_detector.observe_call(call, response_id)
        self._truncation_detector.observe_call(call, prompt)
        if not self._is_unreadable_allowed:
            self._observe_non_answers(call, non_answers)
        return call

    def check_faults(self) -> StopRequest | None:
        for detector in self._pausing_detectors:
            if detector.is_confirmed:
                template, remedy = _PAUSES[detector.fault]
                cause = template.format(token_count=self._truncation_detector.peak_input_tokens)
                return StopRequest(RunStatus.PAUSED, cause, remedy)
        return None

    def take_exclusions(self) -> list[Exclusion]:
        return [
            *detector.take_exclusions()
            for detector in (self.copy_detector, *self._pausing_detectors)
        ]

    def apply_checkpoint(self, response: CheckpointResponse) -> None:
        """Adopt the run's state, and confirm the faults that other workers have confirmed."""
        self._rejected_models = response.rejected_models
        self._is_unreadable_allowed = response.run.settings.allow_unreadable
        counts, initial_counts = response.run.excluded_counts, self._initial_exclusion_counts
        for detector in (self.copy_detector, *self._pausing_detectors):
            if counts.get(detector.fault, 0) > initial_counts.get(detector.fault, 0):
                detector.confirm_fault()

    def _observe_non_answers(self, call: CallRecord, non_answers: list[SampleRecord]) -> None:
        filtered, empty, unreadable = [], [], []
        for sample in non_answers:
            is_blank = not sample.reply.strip()
            if sample.outcome != REFUSAL:
                unreadable.append(sample)
                if is_blank and not sample.hit_token_limit:
                    empty.append(sample)
            elif sample.refused and (is_blank or sample.finish_reason == "content_filter"):
                filtered.append(sample)
        self._filter_detector.observe_call(call, filtered)
        self._empty_detector.observe_call(call, empty)
        self._unreadable_detector.observe_call(call, unreadable)

    def _exclude_unusable_samples(
        self, call: CallRecord, non_answers: list[SampleRecord]
    ) -> CallRecord:
        if call.model in self._rejected_models:
            excluded = [(sample, ProviderFault.OTHER_MODEL) for sample in call.samples]
        else:
            excluded = [
                (sample, fault) for sample in non_answers if (fault := self._find_fault(sample))
            ]
        if not excluded:
            return call
        indexes = {sample.number for sample, _ in excluded}
        samples = [sample for sample in call.samples if sample.number not in indexes]
        return call._replace(samples=samples, excluded_samples=excluded)

    def _find_fault(self, sample: SampleRecord) -> ProviderFault | None:
        if sample.finish_reason in ABORTED_FINISH_REASONS:
            return ProviderFault.INCOMPLETE_REPLY
        has_text = not sample.refused and sample.reply.strip()
        if self._needs_logprobs and has_text and not sample.first_token:
            return ProviderFault.MISSING_LOGPROBS
        return None


def build_exclusion_failure(call: CallRecord) -> CallFailure:
    """Return the failure that represents a successful `call` whose choices were all excluded."""
    sample, fault = call.excluded_samples[0]
    message = _RETRY_MESSAGES[fault].format(finish_reason=sample.finish_reason, model=call.model)
    return CallFailure(
        ErrorAction.RETRY,
        message,
        CallStatus.OK,
        call.http_status,
        None,
        LossCause.EXCLUDED_CHOICES,
    )
