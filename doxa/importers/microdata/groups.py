"""Conversion of a variable into groups of respondents, with numeric values binned into bands."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from doxa.importers.common.import_warnings import ImportWarnings
from doxa.importers.microdata.labels import get_attribute_title
from doxa.importers.microdata.missing_values import MissingReason
from doxa.importers.microdata.multi_select import detect_multi_select
from doxa.importers.microdata.questions import reject_outlier_codes
from doxa.importers.microdata.variables import InvalidVariableError, Variable
from doxa_core.domain.persona import normalize_attribute_name
from doxa_core.formats.tabular.number_parser import parse_numeric_code

_AGE = re.compile(r"(?i)(\b|_)(r?age|alter|edad|âge|leeftijd)(\b|_|\d|a\b)")
_LEADING_NUMBER = re.compile(r"(\d+)([.,]\d+)?(\+| [^\d]*)?")
_MAX_AGE = 120
_MAX_AGE_CATEGORY_CODE = 15
_MAX_GROUPS = 300


@dataclass(frozen=True)
class Grouping:
    """A partition of the respondents by one attribute."""

    attribute: str
    values: Sequence[str]
    phrases: Sequence[str]
    """The text of each value in a persona's description."""
    members: NDArray[np.int32]
    """Each respondent's index into `values`; negative for those in no group."""
    title: str | None = None
    """The text of the attribute in a persona's description. None means its name."""


def build_grouping(
    variable: Variable, age_bands: Sequence[int], warnings: ImportWarnings
) -> Grouping:
    attribute = normalize_attribute_name(variable.name)
    if attribute in ("persona", "weight", "description") or "=" in attribute:
        raise InvalidVariableError("a group cannot have this name. Give it a `name` in a codebook.")
    if detect_multi_select(variable):
        raise InvalidVariableError("its cells hold several choices each, so it cannot make groups.")
    is_age = _is_age_in_years(variable)
    if starts := variable.entry.bands or (age_bands if is_age else ()):
        variable = _apply_bands(variable, sorted(set(starts)), _MAX_AGE if is_age else None)
        warnings.add("Put in bands", f"{attribute} ({', '.join(variable.options)})")
    else:
        reject_outlier_codes(variable)
        if all(parse_numeric_code(option) is not None for option in variable.options):
            warnings.add("Groups are bare numbers (a codebook can label or band them)", attribute)
    values, members = variable.options, variable.encode_choices()
    if not 1 <= len(values) <= _MAX_GROUPS:
        raise InvalidVariableError(
            f"a group variable needs from 1 to {_MAX_GROUPS} values, and this has {len(values):,}. "
            "Leave it out, or give it `bands` in a codebook."
        )
    if ungrouped_count := np.count_nonzero(members < 0):
        warnings.add(
            "Counted overall, but in no group or persona",
            f"{ungrouped_count:,} with no {attribute}",
        )
    phrases = [variable.entry.phrases.get(value, value) for value in values]
    label = variable.entry.label or variable.column.label
    title = "Age" if is_age else get_attribute_title(label, attribute)
    return Grouping(attribute, values, phrases, members, None if variable.entry.name else title)


def _is_age_in_years(variable: Variable) -> bool:
    names = f"{variable.name} {variable.entry.label} {variable.column.label}"
    numbers = [int(match[1]) for match in map(_LEADING_NUMBER.fullmatch, variable.answers) if match]
    # Small numbers are codes of age categories, not years.
    plausible_age_count = sum(_MAX_AGE_CATEGORY_CODE < age < 97 for age in numbers)
    return bool(_AGE.search(names)) and plausible_age_count > len(variable.answers) / 2


def _apply_bands(variable: Variable, starts: list[int], max_value: int | None) -> Variable:
    """Bin `variable` at `starts`. Negative codes and those above `max_value` become missing."""
    names = [f"under {starts[0]}", *(f"{low}-{high - 1}" for low, high in pairwise(starts))]
    names.append(f"{starts[-1]}+")
    numbers = {}
    for code in variable.answers:
        match = _LEADING_NUMBER.fullmatch(code)
        if match and (max_value is None or int(match[1]) <= max_value):
            numbers[code] = int(match[1])
        elif not (match or code.startswith("-")):
            raise InvalidVariableError(
                f"{code!r} is not a number, so it has no band. Correct it, or give it to --refused."
            )
    sorted_codes = sorted(numbers, key=numbers.__getitem__)
    out_of_range = {
        code: MissingReason.NOT_ASKED for code in variable.answers if code not in numbers
    }
    return replace(
        variable,
        answers={code: names[bisect_right(starts, numbers[code])] for code in sorted_codes},
        missing={**variable.missing, **out_of_range},
    )
