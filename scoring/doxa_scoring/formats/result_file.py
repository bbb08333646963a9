"""The parsed form of a result file in any format, and the checks that all formats share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from doxa_core.errors import InputError
from doxa_core.limits import LOW_SAMPLE_THRESHOLD, MAX_OPTIONS, MAX_QUESTIONS
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.schemas.questions import QuestionId, ReferenceId
from doxa_scoring.schemas.result import Result
from doxa_scoring.statistics.metrics import is_above

_SHARE_SUM_TOLERANCE = 0.005
"""Files round their shares, so a distribution's sum may differ from 1 by this much."""


class ReportedValue(NamedTuple):
    """A value in a file, paired with the one that is recomputed from the file's distributions."""

    field: str
    reported: float | None
    recomputed: float | None
    tolerance: float

    @property
    def is_consistent(self) -> bool:
        if self.reported is None or self.recomputed is None:
            return self.reported is None
        return not is_above(abs(self.reported - self.recomputed), self.tolerance)


@dataclass(frozen=True)
class ResultFile:
    response_set: ResponseSet
    iter_reported_values: Callable[[Result], Iterator[ReportedValue]]
    """Takes the rescored result, which has the file's questions in the file's order."""
    has_withheld_references: bool
    """Whether the reported values depend on references that the file omits."""
    unscored_references: frozenset[ReferenceId] = frozenset()
    """The withheld references that the reported values exclude."""
    minimum_group_n: float = LOW_SAMPLE_THRESHOLD
    contradictions: Sequence[str] = ()
    """A message for each raw response that the file's distributions rule out."""


def validate_shares(shares: Sequence[float], field: str) -> tuple[float, ...]:
    """Return `shares` normalized. Raise `InputError` unless they sum to 1, up to rounding."""
    if is_above(abs((total := sum(shares)) - 1), _SHARE_SUM_TOLERANCE):
        raise InputError(f"adds up to {total:.4g}, not 1. Export the result again.", location=field)
    return tuple(share / total for share in shares)


def check_options(options: Sequence[str], field: str) -> None:
    if not 2 <= len(set(options)) == len(options) <= MAX_OPTIONS:
        raise InputError(f"should be 2 to {MAX_OPTIONS} different options.", location=field)


def check_questions(question_ids: Sequence[QuestionId], field: str) -> None:
    if not 1 <= len(question_ids) <= MAX_QUESTIONS:
        raise InputError(f"should list 1 to {MAX_QUESTIONS:,} questions.", location=field)
    first_indexes: dict[QuestionId, int] = {}
    for index, (dataset, key) in enumerate(question_ids):
        if first_indexes.setdefault((dataset, key), index) != index:
            raise InputError(f"{key!r} is listed twice.", location=f"{field}.{index}.key")
