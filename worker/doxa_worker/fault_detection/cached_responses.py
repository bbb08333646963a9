"""Detects a gateway that answers repeated requests from a cache, by their response ids."""

from collections import OrderedDict
from collections.abc import Collection

from doxa_core.domain.outcome import ProviderFault
from doxa_core.storage.repositories.calls import CallRecord
from doxa_worker.fault_detection.detector import MAX_SUSPECT_CALLS, FaultDetector

_CONFIRMING_REPEAT_COUNT = 3


class CacheDetector(FaultDetector):
    """Counts repeated ids only once ids have varied, and while no id has had two contents.

    Some servers give every response one id, or generate ids from a small range.
    """

    def __init__(self, stored_digests: Collection[int]) -> None:
        super().__init__(ProviderFault.CACHED_RESPONSE)
        self._stored_digests = stored_digests
        self._digests_by_id: OrderedDict[str, int] = OrderedDict()
        self._has_unique_ids = True

    def observe_call(self, call: CallRecord, response_id: str | None) -> None:
        if not (self._has_unique_ids and response_id and call.response_hash):
            return
        previous_digest = self._digests_by_id.get(response_id)
        if previous_digest is None:
            self._digests_by_id[response_id] = call.response_hash
            if len(self._digests_by_id) > MAX_SUSPECT_CALLS:
                self._digests_by_id.popitem(last=False)
        elif previous_digest != call.response_hash:
            self._has_unique_ids = False
            self._clear_suspects()
            return
        if previous_digest or call.response_hash in self._stored_digests:
            self._add_suspects(call.cell, call.samples)
        if len(self._suspects) >= _CONFIRMING_REPEAT_COUNT and len(self._digests_by_id) > 1:
            self.is_confirmed = True
