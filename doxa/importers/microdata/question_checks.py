"""Checks of who was asked a question, and of whether a persona attribute leaks its answer."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from doxa.importers.common.import_warnings import ImportWarnings
from doxa.importers.microdata.groups import Grouping
from doxa.importers.microdata.variables import NOT_ASKED
from doxa_core.domain.question import Question

_MIN_ASKED_FRACTION = 0.9
_MIN_RESPONDENT_COUNT = 30
"""With fewer respondents, a question can coincide with a group by chance."""


def restrict_to_universe(
    question: Question,
    choices: NDArray[np.int32],
    respondent_count: int,
    groupings: Sequence[Grouping],
    warnings: ImportWarnings,
) -> Question:
    """Set the universe of a question that only one group was asked. Warn of any other filter."""
    is_asked = choices != NOT_ASKED
    asked_fraction = is_asked.sum() / respondent_count
    if question.universe or asked_fraction >= _MIN_ASKED_FRACTION:
        return question
    for grouping in groupings if is_asked.sum() >= _MIN_RESPONDENT_COUNT else ():
        value_indexes = np.unique(grouping.members[is_asked & (grouping.members >= 0)])
        if len(value_indexes) == 1 < len(np.unique(grouping.members[grouping.members >= 0])):
            universe = f"{grouping.attribute}={grouping.values[int(value_indexes[0])]}"
            warnings.add("Put only to one group's personas", f"{question.key} ({universe})")
            return question.model_copy(update={"universe": universe})
    warnings.add(
        "Asked of only some respondents, but put to every persona (set `universe` in a codebook)",
        f"{question.key} ({asked_fraction:.0%})",
    )
    return question


def warn_about_leaks(
    question: Question,
    choices: NDArray[np.int32],
    groupings: Sequence[Grouping],
    warnings: ImportWarnings,
) -> None:
    """Warn if a grouping is a recoding of `question`, or the reverse."""
    for grouping in groupings:
        is_known = (choices >= 0) & (grouping.members >= 0)
        answers, members = choices[is_known], grouping.members[is_known]
        distinct_counts = len(np.unique(answers)), len(np.unique(members))
        pair_count = len(np.unique(answers * len(grouping.values) + members))
        if (
            is_known.sum() >= _MIN_RESPONDENT_COUNT
            and min(distinct_counts) > 1
            and pair_count == max(distinct_counts)
        ):
            message = "Personas reveal the answer, since a group is a recoding of it"
            warnings.add(message, f"{question.key} ({grouping.attribute})")
