"""Per-persona response weights, the input of paired and clustered estimates."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxa_scoring.statistics.metrics import Floats

type PersonaMask = NDArray[np.bool_]
"""For each persona, whether it is selected."""


class PersonaResponses(NamedTuple):
    """The responses of each persona to one question."""

    answer_counts: Floats
    """By persona."""
    weights: Floats
    """The weight of the answers, by option and persona."""
    is_probabilistic: bool
    is_clustered: bool
    """Whether the personas are a sample of a population, however few of them have responded."""

    @property
    def respondent_mask(self) -> PersonaMask:
        return np.asarray(self.weights.any(axis=0))

    def select_personas(self, mask: PersonaMask) -> PersonaResponses:
        return self._replace(weights=self.weights * mask)
