"""The base of all detectors: samples stay suspects until a fault is confirmed or ruled out."""

from collections import deque
from collections.abc import Iterable

from doxa_core.domain.outcome import ProviderFault
from doxa_core.storage.repositories.calls import SampleRecord
from doxa_core.storage.repositories.exclusions import Exclusion

MAX_SUSPECT_CALLS = 4096


class FaultDetector:
    def __init__(self, fault: ProviderFault) -> None:
        self.fault = fault
        self.is_confirmed = False
        self._suspects: deque[Exclusion] = deque(maxlen=MAX_SUSPECT_CALLS)

    def confirm_fault(self) -> None:
        self.is_confirmed = True

    def take_exclusions(self) -> list[Exclusion]:
        if not self.is_confirmed:
            return []
        exclusions = list(self._suspects)
        self._suspects.clear()
        return exclusions

    def _add_suspects(self, cell: int, samples: Iterable[SampleRecord]) -> None:
        self._suspects.append(Exclusion(self.fault, cell, [sample.number for sample in samples]))

    def _clear_suspects(self) -> None:
        if not self.is_confirmed:
            self._suspects.clear()
