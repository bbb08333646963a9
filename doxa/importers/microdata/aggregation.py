"""Aggregation of respondents' choices into weighted shares, sample sizes and refusal rates."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from doxa.importers.microdata.groups import Grouping
from doxa.importers.microdata.variables import NOT_ASKED
from doxa_core.domain.question import EVERYONE, Reference


def compute_references(
    choices: NDArray[np.int32],
    option_count: int,
    weights: NDArray[np.float64],
    groupings: Sequence[Grouping],
) -> dict[str, Reference]:
    """Return the overall reference, and one for each group with at least one answer."""
    everyone = np.zeros_like(choices)
    partitions = [([EVERYONE], everyone)] + [
        ([f"{grouping.attribute}={value}" for value in grouping.values], grouping.members)
        for grouping in groupings
    ]
    references = {}
    for groups, members in partitions:
        is_asked = (members >= 0) & (choices != NOT_ASKED)
        # A flat index into a group × (1 + option) matrix, whose first column holds refusals.
        cells = members[is_asked] * (option_count + 1) + choices[is_asked] + 1
        counts, sums, squares = (
            np.bincount(
                cells, weights[is_asked] ** power, len(groups) * (option_count + 1)
            ).reshape(len(groups), -1)
            for power in (0, 1, 2)
        )
        for index in np.flatnonzero(counts[:, 1:].any(axis=1)):
            answered_weight = sums[index, 1:].sum()
            references[groups[index]] = Reference(
                shares=(sums[index, 1:] / answered_weight).tolist(),
                counts=counts[index, 1:].tolist(),
                n=counts[index, 1:].sum(),
                n_effective=round(answered_weight**2 / squares[index, 1:].sum(), 1),
                refusal_rate=sums[index, 0] / sums[index].sum(),
            )
    return references
