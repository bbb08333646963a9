"""Match a panel to population margins, by raking its weights or by quota sampling."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from doxa_core.domain.persona import Margins, Persona, describe_attributes
from doxa_core.errors import InputError, suggest_name
from doxa_core.utils.text import normalize_text, sanitize_line

type Floats = NDArray[np.float64]
type Codes = NDArray[np.intp]

MARGIN_TOLERANCE = 0.001
"""A margin is met if the weighted share is within 0.1 percentage points of it."""

_CONVERGENCE_TOLERANCE = 1e-9
_MAX_ITERATIONS = 500


def rake_weights(personas: Sequence[Persona], margins: Margins) -> tuple[Persona, ...]:
    """Apply iterative proportional fitting to the personas' weights. The results average 1."""
    weights = np.array([persona.weight for persona in personas])
    weights /= weights.max()
    codes = {name: _encode_attribute(personas, name, shares) for name, shares in margins.items()}
    targets = {name: np.array(list(shares.values())) for name, shares in margins.items()}
    for name, target in targets.items():
        weights *= target[codes[name]] > 0
    for name, target in targets.items():
        is_represented = np.bincount(codes[name], weights, len(target)) > 0
        for (value, share), is_present in zip(margins[name].items(), is_represented, strict=True):
            if share and not is_present:
                reason = "no persona with a weight is in it. Add one, or merge it with another."
                raise _create_margin_error(name, value, share, reason)

    for _ in range(_MAX_ITERATIONS):
        max_error = 0.0
        for name, target in targets.items():
            totals = np.bincount(codes[name], weights, len(target))
            max_error = max(max_error, np.abs(totals - target).max())
            weights *= np.divide(target, totals, out=totals, where=totals > 0)[codes[name]]
        if max_error < _CONVERGENCE_TOLERANCE:
            break
    _check_margins(margins, codes, weights)
    return tuple(
        persona.model_copy(update={"weight": weight})
        for persona, weight in zip(personas, (weights * len(weights)).tolist(), strict=True)
    )


def sample_personas(margins: Margins, size: int, seed: int) -> list[Persona]:
    """Generate `size` personas that fill each attribute's quotas, with attributes independent."""
    columns = {name: _allocate_values(name, margins[name], size, seed) for name in sorted(margins)}
    attribute_sets = (
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    )
    return [
        Persona(
            key=f"p{number:0{len(str(size))}}",
            description=describe_attributes(attributes),
            attributes=attributes,
        )
        for number, attributes in enumerate(attribute_sets, start=1)
    ]


def _allocate_values(
    attribute: str, shares: Mapping[str, float], size: int, seed: int
) -> list[str]:
    """Return `size` values in proportion to `shares`, in a seeded random order."""
    expected_counts = {
        value: round(shares[value] * size, 6) for value in sorted(shares) if shares[value]
    }
    if size < len(expected_counts):
        message = f"its {len(expected_counts):,} values need as many personas. Raise panel.size."
        raise InputError(message, location=f"margin {attribute!r}")
    # Even the rarest value gets one persona; raking then lowers its weight.
    quotas = {value: max(1, int(count)) for value, count in expected_counts.items()}
    while remainder := size - sum(quotas.values()):
        step = 1 if remainder > 0 else -1
        deficits = {
            candidate: round(step * (expected_counts[candidate] - quota), 6)
            for candidate, quota in quotas.items()
            if quota + step
        }
        for value in sorted(deficits, key=deficits.__getitem__, reverse=True)[: abs(remainder)]:
            quotas[value] += step
    values = [value for value, quota in quotas.items() for _ in range(quota)]
    # Shuffle by hash: a library's generator may change, and a different panel starts a new run.
    random_bytes = hashlib.shake_256(f"{seed}:{attribute}".encode()).digest(8 * size)
    return [
        values[index]
        for index in np.argsort(np.frombuffer(random_bytes, ">u8"), kind="stable").tolist()
    ]


def _encode_attribute(
    personas: Sequence[Persona], attribute: str, shares: Mapping[str, float]
) -> Codes:
    """Return the index in `shares` of each persona's value of `attribute`."""
    codes_by_value = {normalize_text(value): code for code, value in enumerate(shares)}
    values = [persona.attributes.get(attribute, "") for persona in personas]
    codes = np.array([codes_by_value.get(normalize_text(value), -1) for value in values])
    if (codes >= 0).all():
        return codes
    unmatched_index = int(codes.argmin())
    subject = f"persona {personas[unmatched_index].key!r}"
    if not any(values):
        message = "no persona has this attribute. Add that column to the personas, or drop it here."
    elif value := values[unmatched_index]:
        message = (
            f"{subject} is {value!r}, which has no share. Add one, or change the persona. "
            f"{suggest_name(value, map(sanitize_line, shares))}"
        )
    else:
        message = f"{subject} has no value for it. Fill in that cell."
    raise InputError(message, location=f"margin {attribute!r}")


def _check_margins(margins: Margins, codes: Mapping[str, Codes], weights: Floats) -> None:
    error, name, value, actual_share = max(
        (abs(actual_share - share), name, value, actual_share)
        for name, shares in margins.items()
        for (value, share), actual_share in zip(
            shares.items(), np.bincount(codes[name], weights, len(shares)), strict=True
        )
    )
    if not error <= MARGIN_TOLERANCE:
        reason = (
            f"with the other margins met, these personas reach {actual_share:.1%}. "
            "Use more personas, with other mixes of attributes, or fewer margins."
        )
        raise _create_margin_error(name, value, margins[name][value], reason)


def _create_margin_error(attribute: str, value: str, share: float, reason: str) -> InputError:
    group = f"{attribute}={value}"
    return InputError(f"{share:.1%} cannot be met: {reason}", location=f"margin {group!r}")
