"""The number of choices (`n`) that one request may ask for, live or in a batch."""

from typing import NamedTuple

from doxa_core.domain.manifest import RunSettings
from doxa_core.limits import MAX_CHOICES

_COMMON_LIMITS = (8, 1)


class _Rejection(NamedTuple):
    requested_count: int
    cell_number: int | None


class ChoiceLimitLearner:
    """Learns a model's choice limit from its short responses and its rejections.

    It starts at MAX_CHOICES. A rejected request is not billed, so the limit is found by trial.
    """

    def __init__(self) -> None:
        self._max_returned_count = 0
        # Where the provider returns fewer choices than requested, without an error.
        self._silent_limit = MAX_CHOICES
        self._rejections: list[_Rejection] = []

    @property
    def next_limit(self) -> int:
        """The limit for the next live request, by binary search."""
        return min(self._bisect(), self._silent_limit) if self._rejections else self._silent_limit

    def get_next_batch_limit(self, current_limit: int) -> int:
        """Return the limit for the next batch. A trial takes hours, so try only common limits."""
        if self._silent_limit < MAX_CHOICES:
            return self._silent_limit
        if self._rejections:
            return next(limit for limit in _COMMON_LIMITS if limit < self._min_rejected_count)
        return current_limit

    def is_probe(self, requested_count: int) -> bool:
        """Return whether a request for `requested_count` choices is a step of the search."""
        return bool(self._rejections) and self._is_unconfirmed(requested_count)

    def record_response(self, requested_count: int, returned_count: int) -> None:
        # Fewer choices than an earlier response had is no limit: one may have been filtered.
        if self._max_returned_count <= returned_count < requested_count:
            self._silent_limit = returned_count
        elif returned_count > self._silent_limit:
            self._silent_limit = MAX_CHOICES
        if returned_count > self._max_returned_count:
            self._max_returned_count = returned_count
            self._rejections = [
                rejection
                for rejection in self._rejections
                if rejection.requested_count > returned_count
            ]

    def record_rejection(self, requested_count: int, cell_number: int | None = None) -> bool:
        """Return whether `requested_count` may have caused the rejection."""
        if self._is_unconfirmed(requested_count):
            self._rejections.append(_Rejection(requested_count, cell_number))
            return True
        # The cell caused it, so the cell's earlier rejections are no evidence of a limit.
        self._rejections = [
            rejection for rejection in self._rejections if rejection.cell_number != cell_number
        ]
        return False

    @property
    def _min_rejected_count(self) -> int:
        return min(rejection.requested_count for rejection in self._rejections)

    def _bisect(self) -> int:
        low, high = self._max_returned_count, self._min_rejected_count
        if high == low + 1:
            # One rejection may be spurious, and too low a limit raises the cost of every cell.
            repeat_count = sum(rejection.requested_count == high for rejection in self._rejections)
            return low if repeat_count > 1 else high
        # Most providers that reject one `n` reject every `n` above 1, so try 1 and 2 first.
        return low + 1 if low < 2 else (low + high) // 2

    def _is_unconfirmed(self, requested_count: int) -> bool:
        return requested_count > max(1, self._max_returned_count)


def resolve_choice_limit(
    settings: RunSettings, learned_limit: int, max_limit: int, *, has_copied_choices: bool
) -> int:
    """Return `choices_per_request`, or `learned_limit` if it is "auto", up to `max_limit`."""
    setting = 1 if has_copied_choices else settings.choices_per_request
    return min(learned_limit if setting == "auto" else setting, max_limit)


def reduce_limit_after_loss(limit: int, lost_choice_count: int) -> int:
    """Return at most half of `lost_choice_count`: the request's size may have caused its loss."""
    return min(limit, max(1, lost_choice_count // 2))
