"""Conversion of a variable into a question: its text, its options and their order."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import pairwise

from doxa.importers.common.import_warnings import ImportWarnings
from doxa.importers.microdata.labels import clean_variable_label
from doxa.importers.microdata.off_scale import find_off_scale_codes
from doxa.importers.microdata.scales import find_known_scale
from doxa.importers.microdata.variables import InvalidVariableError, Variable
from doxa_core.domain.question import Option, Question, Role
from doxa_core.formats.tabular.number_parser import parse_numeric_code
from doxa_core.limits import MAX_OPTIONS

_SCALE_ENDPOINT = re.compile(r"(?i)\b(strongly|very|extremely|completely|at all|far|much|a lot)\b")
_TOP_CODE = re.compile(r"(?i)\w\+$| or (more|older|over)\b")
_CONVENTIONAL_MISSING_CODE = re.compile(r"-\d+|9+[789]")
_UNORDERED_WARNING = "Not taken to be ordered scales (set `ordered` in a codebook)"
_ORDERED_WARNING = "Taken to be ordered scales"
_UNCHOSEN_WARNING = "Options that nobody chose, kept with a share of 0"
_UNLABELLED_WARNING = (
    "Options are bare codes, which a model cannot interpret (label them in a codebook)"
)
_TEXT_FROM_LABEL_WARNING = "Worded by the variable's label, which may not be the question as asked"
_TEXT_FROM_NAME_WARNING = "Worded by the column's name (give each a `question` in a codebook)"


def build_question(variable: Variable, warnings: ImportWarnings) -> tuple[Variable, Question]:
    """Return `variable` with its final option texts, and its question without references."""
    if not 2 <= len(variable.options) <= MAX_OPTIONS:
        raise InvalidVariableError(
            f"a question needs from 2 to {MAX_OPTIONS} different answers, and this has "
            f"{len(variable.options):,}. Leave it out, or list its values in a codebook."
        )
    reject_outlier_codes(variable)
    entry, off_scale = variable.entry, find_off_scale_codes(variable)
    scale = {code: text for code, text in variable.answers.items() if code not in off_scale}
    is_numbered = any(code not in variable.labels for code in scale) and all(
        parse_numeric_code(code) is not None for code in variable.answers
    )
    if is_numbered:
        variable = _number_options(variable, off_scale, warnings)
    elif not (variable.labels or find_known_scale(scale.values())):
        warnings.add("Options put in alphabetical order (list them in a codebook)", variable.name)
    is_ordered = entry.ordered
    if is_ordered is None:
        is_ordered = _is_likely_ordered(scale, variable.labels, is_numbered)
        if len(variable.options) > 2:
            warnings.add(_ORDERED_WARNING if is_ordered else _UNORDERED_WARNING, variable.name)
    for code in off_scale if is_ordered else ():
        warnings.add(
            "Kept as options, but off the scale", f"{variable.name} ({variable.answers[code]})"
        )
    chosen = {variable.answers.get(code) for code in variable.column.codes}
    for option in variable.options:
        if option not in chosen:
            warnings.add(_UNCHOSEN_WARNING, f"{variable.name} ({option})")
    return variable, Question(
        key=variable.name,
        text=_get_question_text(variable, warnings),
        options=_build_options(variable, is_ordered, off_scale),
        topic=entry.topic,
        universe=entry.universe,
    )


def reject_outlier_codes(variable: Variable) -> None:
    """Reject an unlabelled outlier code, such as 99 or -9, which is probably a missing value."""
    numbers = {
        code: value for code in variable.answers if (value := parse_numeric_code(code)) is not None
    }
    on_scale = variable.labels.keys() - find_off_scale_codes(variable)
    labelled = [value for code, value in numbers.items() if code in on_scale]
    has_top_code = any(_TOP_CODE.search(variable.labels[code]) for code in on_scale)
    values = sorted(numbers.values())
    gaps = [(low, high) for low, high in pairwise(values) if high - low > 1]
    for code, value in numbers.items():
        if code in variable.labels or (labelled and min(labelled) < value < max(labelled)):
            continue
        is_count = has_top_code and 0 <= value < min(labelled, default=0)
        is_outside_scale = len(labelled) > 1 and not is_count
        is_isolated = any(
            high - low > 20 and value >= high if value > 0 else value <= low < 0
            for low, high in gaps
        )
        if is_outside_scale or (is_isolated and _CONVENTIONAL_MISSING_CODE.fullmatch(code)):
            raise InvalidVariableError(
                f"the code {code} has no label, and lies apart from the answers. Give it to "
                "--refused or --not-asked, or label it in a codebook."
            )


def _number_options(
    variable: Variable, off_scale: Collection[str], warnings: ImportWarnings
) -> Variable:
    """Prefix each label with its number, and fill in the unused points of a short partly labelled
    scale.
    """
    codes = set(variable.answers).difference(off_scale)
    labelled = [code for code in codes if code in variable.labels]
    if not labelled:
        warnings.add(_UNLABELLED_WARNING, variable.name)
    elif all(code.removeprefix("-").isdecimal() for code in codes):
        points = {int(code) for code in codes}
        if max(points) - min(points) <= 10:
            codes |= {
                str(point) for point in range(min(points), max(points)) if point not in points
            }
    answers = {
        code: f"{code} ({variable.labels[code]})" if code in labelled else code
        for code in sorted(
            codes - set(variable.missing), key=lambda code: parse_numeric_code(code) or 0
        )
    }
    return replace(variable, answers=answers | {code: variable.answers[code] for code in off_scale})


def _is_likely_ordered(
    scale: Mapping[str, str], labels: Mapping[str, str], is_numbered: bool
) -> bool:
    """Guess whether `scale`, the option text of each on-scale code, is ordinal."""
    if is_numbered:
        return any(code in labels for code in scale)
    if len(set(scale.values())) <= 2:
        return False
    first, *_, last = scale.items()
    return bool(find_known_scale(scale.values())) or all(
        code in labels and _SCALE_ENDPOINT.search(text) for code, text in (first, last)
    )


def _get_question_text(variable: Variable, warnings: ImportWarnings) -> str:
    entry, column = variable.entry, variable.column
    if question := " ".join((entry.question or "").split()):
        return question
    label = " ".join((entry.label or clean_variable_label(column.label, column.name)).split())
    warnings.add(_TEXT_FROM_LABEL_WARNING if label else _TEXT_FROM_NAME_WARNING, variable.name)
    return label or column.name


def _build_options(
    variable: Variable, is_ordered: bool, off_scale_codes: Collection[str]
) -> tuple[Option, ...]:
    def get_option_texts(codes: tuple[str, ...]) -> list[str]:
        for code in codes:
            if code not in variable.answers:
                valid_codes = ", ".join(list(variable.answers)[:20])
                raise InvalidVariableError(
                    f"the codebook names the code {code}. Use one of: {valid_codes}."
                )
        return [variable.answers[code] for code in codes]

    entry = variable.entry
    roles = {text: role for role in Role for text in get_option_texts(getattr(entry, role))}
    off_scale = get_option_texts((*off_scale_codes, *entry.off_scale, *entry.nonanswer))
    scale = [text for text in variable.options if is_ordered and text not in off_scale]
    return tuple(
        Option(
            text=text,
            position=scale.index(text) + 1 if text in scale else None,
            role=roles.get(text),
        )
        for text in variable.options
    )
