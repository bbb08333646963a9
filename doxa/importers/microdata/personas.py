"""Construction of personas from the respondents' combinations of groups, and of the margins."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from doxa.importers.common.import_warnings import ImportWarnings
from doxa.importers.microdata.groups import Grouping
from doxa.importers.microdata.labels import describe_trait
from doxa_core.domain.persona import Persona, normalize_attribute_name
from doxa_core.errors import InputError, suggest_name

_CANDIDATE_SAMPLE_COUNT = 500
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


def compute_margins(grouping: Grouping, weights: NDArray[np.float64]) -> dict[str, float]:
    """Return the weighted share of each value of `grouping` that occurs."""
    has_value = grouping.members >= 0
    sums = np.bincount(grouping.members[has_value], weights[has_value])
    return {
        value: float(weight / sums.sum())
        for value, weight in zip(grouping.values, sums, strict=False)
        if weight
    }


def build_personas(
    groupings: Sequence[Grouping],
    weights: NDArray[np.float64],
    template: str | None,
    max_persona_count: int,
    warnings: ImportWarnings,
) -> list[Persona]:
    """Return a persona per combination of groups, or a sample of `max_persona_count` at most."""
    if not groupings:
        return []
    members = np.column_stack([grouping.members for grouping in groupings])
    is_complete = (members >= 0).all(axis=1)
    if not is_complete.any():
        raise InputError(
            "no respondent has a value for all of them. Use fewer.", location="--groups"
        )
    combinations, combination_indexes = np.unique(members[is_complete], axis=0, return_inverse=True)
    shares = np.bincount(combination_indexes, weights[is_complete]) / weights[is_complete].sum()
    if len(combinations) > max_persona_count:
        warnings.add(
            "Personas sampled by weight (see --max-personas)",
            f"from {len(combinations):,} combinations",
        )
        shares = _sample_combinations(combinations, shares, max_persona_count)
    personas = []
    for number, index in enumerate(np.flatnonzero(shares), start=1):
        traits = list(zip(groupings, combinations[index], strict=True))
        phrases = {
            grouping.attribute: grouping.phrases[value_index] for grouping, value_index in traits
        }
        sentences = (
            describe_trait(grouping.attribute, grouping.title, phrases[grouping.attribute])
            for grouping in sorted(groupings, key=lambda grouping: grouping.attribute)
        )
        personas.append(
            Persona(
                key=f"p{number:0{len(str(max_persona_count))}}",
                description=_fill_template(template, phrases) if template else " ".join(sentences),
                weight=shares[index],
                attributes={
                    grouping.attribute: grouping.values[value_index]
                    for grouping, value_index in traits
                },
            )
        )
    return personas


def _sample_combinations(
    combinations: NDArray[np.int32], shares: NDArray[np.float64], size: int
) -> NDArray[np.float64]:
    """Return the shares in the seeded weighted sample whose margins best match the respondents'."""
    targets = [np.bincount(values, shares) for values in combinations.T]

    def compute_distance(indexes: NDArray[np.intp]) -> float:
        return sum(
            float(np.square(np.bincount(values, minlength=len(target)) / size - target).sum())
            for values, target in zip(combinations[indexes].T, targets, strict=True)
        )

    rng, cumulative_shares = np.random.default_rng(0), np.cumsum(shares)
    candidates = (
        np.searchsorted(cumulative_shares, (np.arange(size) + rng.random(size)) / size)
        for _ in range(_CANDIDATE_SAMPLE_COUNT)
    )
    return np.bincount(min(candidates, key=compute_distance), minlength=len(shares)) / size


def _fill_template(template: str, phrases: Mapping[str, str]) -> str:
    def get_phrase(placeholder: re.Match[str]) -> str:
        name = normalize_attribute_name(placeholder[1])
        if name not in phrases:
            message = f"{placeholder[0]} is not one of the groups. {suggest_name(name, phrases)}"
            raise InputError(message, location="the codebook's persona")
        return phrases[name]

    return _PLACEHOLDER.sub(get_phrase, template)
