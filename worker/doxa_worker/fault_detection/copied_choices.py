"""Detects a provider whose `n` choices are copies of one sample.

Unanimity is not evidence: real models are often unanimous. Two responses to one prompt that are
each unanimous, but differ from each other, are. If the a + b choices were independent, every way
to divide them between the responses would be equally likely, so that one has a chance of at most
2 / C(a + b, a). To get such pairs, a run whose responses are all unanimous splits some requests.
"""

import math
from collections import OrderedDict

from doxa_core.domain.outcome import ProviderFault
from doxa_core.storage.repositories.calls import CallRecord
from doxa_worker.fault_detection.detector import MAX_SUSPECT_CALLS, FaultDetector

_CONFIRMING_EVIDENCE = math.log(1e9)
_EVIDENCE_DECAY = 0.02
_MIN_SPLIT_CHOICES = 3
_UNANIMOUS_CALLS_BEFORE_SPLITTING = 4
# Without a varied response, the model is either deterministic or copied, which is worth more calls.
_INITIAL_SPLITS = 24
_MAX_SPLITS_AFTER_VARIATION = 3
_SPLITS_PER_CALL = 0.03


class CopyDetector(FaultDetector):
    def __init__(self) -> None:
        super().__init__(ProviderFault.COPIED_CHOICES)
        # The last unanimous response's text and choice count, by cell and permutation index.
        self._unanimous_responses: OrderedDict[tuple[int, int], tuple[bytes, int]] = OrderedDict()
        self._evidence = 0.0
        self._calls_before_splitting = 1
        self._split_credit = float(_INITIAL_SPLITS)

    def should_split(self, choice_count: int) -> bool:
        """Return whether to request a prompt's `choice_count` samples in two halves."""
        is_due = self._evidence > 0 or (
            self._calls_before_splitting <= 0 and self._split_credit >= 1
        )
        return is_due and choice_count >= _MIN_SPLIT_CHOICES

    def record_split(self) -> None:
        # The extra call that a split makes must earn no credit.
        self._split_credit = max(0, self._split_credit - 1 - _SPLITS_PER_CALL)

    def observe_call(self, call: CallRecord) -> None:
        samples = call.samples
        # A blocked prompt has one synthetic refusal per choice.
        if (len(samples) == 1 and not self._unanimous_responses) or not call.choice_count:
            return
        text = samples[0].reply
        self._split_credit += _SPLITS_PER_CALL
        if any(sample.reply != text for sample in samples):
            self._clear_suspects()
            self._unanimous_responses.clear()
            self._evidence = 0
            self._calls_before_splitting = _UNANIMOUS_CALLS_BEFORE_SPLITTING
            self._split_credit = min(self._split_credit, _MAX_SPLITS_AFTER_VARIATION)
            return
        # Removing the earlier response keeps the pairs disjoint, and so independent.
        previous = self._unanimous_responses.pop(
            key := (call.cell, samples[0].permutation_index), None
        )
        if previous and previous[0] != text:
            partition_count = math.comb(previous[1] + len(samples), len(samples))
            self._evidence += math.log(partition_count / 2)
            self.is_confirmed |= self._evidence > _CONFIRMING_EVIDENCE
        elif previous:
            # Without this, one chance result on a deterministic model would split every request.
            self._evidence = max(0, self._evidence - _EVIDENCE_DECAY)
        if len(samples) > 1:
            self._calls_before_splitting -= 1
            # The first choice is an independent sample.
            self._add_suspects(call.cell, samples[1:])
            if not previous:
                self._unanimous_responses[key] = text, len(samples)
            if len(self._unanimous_responses) > MAX_SUSPECT_CALLS:
                self._unanimous_responses.popitem(last=False)
