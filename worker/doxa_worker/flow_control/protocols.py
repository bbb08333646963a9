"""What admission control reads from the components that use it."""

from collections.abc import Sequence
from typing import Protocol


class PendingWork(Protocol):
    """The samples of one prompt."""

    @property
    def prompt(self) -> bytes: ...

    @property
    def missing_indexes(self) -> Sequence[int]: ...

    @property
    def in_flight_call_count(self) -> int: ...

    @property
    def is_suspended(self) -> bool: ...

    @property
    def has_response(self) -> bool: ...


class FlushState(Protocol):
    """How far the database is behind the completed calls."""

    @property
    def is_within_flush_deadline(self) -> bool: ...

    @property
    def is_flushed(self) -> bool: ...


class CopyProbe(Protocol):
    """Tests whether a response's choices are copies of each other, by splitting requests."""

    @property
    def is_confirmed(self) -> bool: ...

    def should_split(self, choice_count: int) -> bool: ...

    def record_split(self) -> None: ...


class FaultState(Protocol):
    """What fault detection has concluded about the provider."""

    @property
    def is_fault_suspected(self) -> bool: ...

    @property
    def copy_detector(self) -> CopyProbe: ...
