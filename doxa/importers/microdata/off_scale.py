"""Detection of options with no scale position, such as 99 for "Have not thought about it"."""

import re
from itertools import pairwise

from doxa.importers.microdata.missing_values import is_off_scale_label
from doxa.importers.microdata.variables import Variable
from doxa_core.formats.tabular.number_parser import parse_numeric_code

_RESERVED_CODE = re.compile(r"[6-9]|[89]\d|9+\d|(\d)\1+")
_MIN_LARGE_GAP = 20


def find_off_scale_codes(variable: Variable) -> list[str]:
    """Return the codebook's off-scale codes, and trailing ones with an outlying label or value."""
    declared = [code for code in variable.answers if code in variable.entry.off_scale]
    codes = [code for code in variable.answers if code not in declared]
    trailing: list[str] = []
    # In the middle of a scale, "Not sure" is its midpoint.
    while len(codes) > 2 and is_off_scale_label(variable.answers[codes[-1]]):
        trailing.insert(0, codes.pop())
    values = {code: value for code in codes if (value := parse_numeric_code(code)) is not None}
    ascending = sorted(values, key=values.__getitem__)
    for index, (previous, code) in enumerate(pairwise(ascending), start=1):
        # "97 hours or more" is the top of its scale.
        has_text_label = code in variable.labels and not variable.labels[code].startswith(
            f"{code} "
        )
        if has_text_label and _RESERVED_CODE.fullmatch(code):
            labelled = [
                values[lower_code]
                for lower_code in ascending[:index]
                if lower_code in variable.labels
            ]
            steps = [high - low for low, high in pairwise(labelled)]
            gap = values[code] - values[previous]
            is_outlier = index > 2 and gap > max(steps) if steps else gap > _MIN_LARGE_GAP
            if (
                is_outlier or gap > _MIN_LARGE_GAP > max(steps, default=0)
            ) and variable.labels.keys() >= set(ascending[index:]):
                return [*ascending[index:], *trailing, *declared]
    return [*trailing, *declared]
