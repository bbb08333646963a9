"""Detects a server that truncates prompts at its context length, by its input token counts."""

from doxa_core.domain.outcome import ProviderFault
from doxa_core.storage.repositories.calls import CallRecord
from doxa_worker.fault_detection.detector import FaultDetector

_CONTEXT_LENGTH_STEP = 512
_TOKEN_TOLERANCE = 4
# Every tokeniser gives a word at least one token, but the request's JSON adds a few words.
_MIN_TOKENS_PER_WORD = 0.9
_CONFIRMING_PROMPT_COUNT = 3
_MIN_LENGTH_SPREAD_BYTES = 64


class TruncationDetector(FaultDetector):
    """Looks for a plateau at the run's highest input token count, which truncated prompts share.

    The plateau is a fault if two of these hold: it is too low for the prompt's word count, it is a
    common context length, and several prompts share it.
    """

    def __init__(self) -> None:
        super().__init__(ProviderFault.TRUNCATED_PROMPT)
        self.peak_input_tokens = 0
        self._prompt_bytes_by_cell: dict[int, int] = {}

    def observe_call(self, call: CallRecord, prompt: bytes) -> None:
        token_count = call.tokens.input or 0
        if token_count < max(self.peak_input_tokens, _CONTEXT_LENGTH_STEP - _TOKEN_TOLERANCE):
            return
        if token_count > self.peak_input_tokens and not self.is_confirmed:
            self.peak_input_tokens = token_count
            self._prompt_bytes_by_cell.clear()
            self._clear_suspects()
        self._add_suspects(call.cell, call.samples)
        if call.cell in self._prompt_bytes_by_cell:
            return
        self._prompt_bytes_by_cell[call.cell] = len(prompt)
        lengths = self._prompt_bytes_by_cell.values()
        is_too_low = token_count < _MIN_TOKENS_PER_WORD * len(prompt.split())
        is_shared = len(lengths) >= _CONFIRMING_PROMPT_COUNT
        if (token_count + _TOKEN_TOLERANCE) % _CONTEXT_LENGTH_STEP <= 2 * _TOKEN_TOLERANCE:
            # Prompts of about one length can share any count.
            is_plateau = is_shared and max(lengths) - min(lengths) >= _MIN_LENGTH_SPREAD_BYTES
            self.is_confirmed |= is_too_low or is_plateau
        else:
            self.is_confirmed |= is_too_low and is_shared
