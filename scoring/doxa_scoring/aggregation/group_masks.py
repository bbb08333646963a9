"""Group membership of a panel's personas, as Boolean masks."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from doxa_core.domain.persona import Persona, parse_group
from doxa_scoring.statistics.persona_responses import PersonaMask


def build_group_masks(groups: Iterable[str], personas: Sequence[Persona]) -> dict[str, PersonaMask]:
    """Return a mask per group, with one pass over `personas` per attribute."""

    @cache
    def get_values(attribute: str) -> NDArray[np.object_]:
        return np.array(
            [persona.get_normalized_attribute(attribute) for persona in personas], object
        )

    parsed_groups = {group: parse_group(group) for group in groups}
    return {
        group: get_values(attribute) == value for group, (attribute, value) in parsed_groups.items()
    }
