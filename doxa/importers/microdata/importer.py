"""The pipeline from a microdata file to a bank and a panel."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from doxa.importers.common.dataset_metadata import build_default_info, get_dataset_info
from doxa.importers.common.defaults import DEFAULT_AGE_BANDS, DEFAULT_MAX_PERSONAS
from doxa.importers.common.import_warnings import ImportWarnings
from doxa.importers.common.study_writer import ImportedStudy
from doxa.importers.microdata.aggregation import compute_references
from doxa.importers.microdata.codebook import Codebook
from doxa.importers.microdata.groups import Grouping, build_grouping
from doxa.importers.microdata.multi_select import detect_multi_select, split_by_choice
from doxa.importers.microdata.personas import build_personas, compute_margins
from doxa.importers.microdata.question_checks import restrict_to_universe, warn_about_leaks
from doxa.importers.microdata.questions import build_question
from doxa.importers.microdata.readers.column import Column
from doxa.importers.microdata.readers.dispatch import read_columns
from doxa.importers.microdata.readers.selectors import split_selector
from doxa.importers.microdata.respondents import add_column_context, match_respondents, read_weights
from doxa.importers.microdata.variables import NOT_ASKED, Variable, decode_variable
from doxa_core.domain.persona import normalize_attribute_name
from doxa_core.domain.question import Question
from doxa_core.errors import InputError
from doxa_core.formats.tabular.number_parser import parse_numeric_code
from doxa_core.utils.text import normalize_text


@dataclass(frozen=True)
class ImportOptions:
    """Options of `import_microdata`. Each list element can hold several comma-separated values."""

    file: Path
    questions: Sequence[str] = ()
    """Default: every variable with a `question` in the codebook and no other role."""
    groups: Sequence[str] = ()
    weight: str | None = None
    codebook: Codebook = field(default_factory=Codebook)
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    waves: str | None = None
    refused: Sequence[str] = ()
    not_asked: Sequence[str] = ()
    age_bands: Sequence[int] = DEFAULT_AGE_BANDS
    max_personas: int = DEFAULT_MAX_PERSONAS
    dataset: str | None = None
    encoding: str | None = None


def import_microdata(options: ImportOptions) -> ImportedStudy:
    warnings = ImportWarnings()
    selectors = _list_question_selectors(options)
    columns, weights = _read_respondents(options, selectors, warnings)
    options = _split_missing_codes(options, [*selected for selected in columns.values()])

    def select_columns(selectors: Iterable[str]) -> dict[str, Column]:
        return {column.name: column for selector in selectors for column in columns[selector]}

    def build_column_grouping(column: Column) -> Grouping:
        with add_column_context(options.file, column.name):
            return build_grouping(_decode_column(options, column), options.age_bands, warnings)

    group_columns = select_columns(options.groups)
    groupings = [build_column_grouping(column) for column in group_columns.values()]
    waves = (
        build_column_grouping(_get_single_column(columns, options.waves)) if options.waves else None
    )
    questions: list[Question] = []
    for name, column in select_columns(selectors).items():
        if name in group_columns:
            warnings.add("Left out of the questions, since the personas state the answer", name)
            continue
        with add_column_context(options.file, name):
            for variable in _split_variable(_decode_column(options, column), warnings):
                questions += _build_wave_questions(
                    options, variable, weights, groupings, waves, warnings
                )
    if not questions and select_columns(selectors).keys() <= group_columns.keys():
        message = "each is also in --groups, so the personas would state the answers."
        raise InputError(message, location="--questions")
    declared = options.codebook.bank
    dataset = options.dataset or declared.dataset
    info = get_dataset_info(dataset) if dataset else build_default_info(options.file.stem)
    return ImportedStudy(
        source=options.file,
        info=info.model_copy(update=declared.model_dump(exclude_unset=True, exclude={"dataset"})),
        questions=questions,
        personas=build_personas(
            groupings, weights, options.codebook.persona, options.max_personas, warnings
        ),
        margins={grouping.attribute: compute_margins(grouping, weights) for grouping in groupings},
        warnings=warnings,
    )


def _list_question_selectors(options: ImportOptions) -> list[str]:
    other_names = {
        *map(normalize_attribute_name, selector.split(","))
        for selector in _list_other_selectors(options)
    }
    question_names = [name for name, entry in options.codebook.variables.items() if entry.question]
    selectors = [selector for selector in options.questions if selector.strip(", ")]
    if selectors := selectors or [name for name in question_names if name not in other_names]:
        return selectors
    raise InputError("name the columns to import, or give a codebook.", location="--questions")


def _list_other_selectors(options: ImportOptions) -> list[str]:
    return list(filter(None, (options.weight, options.waves, *options.groups, *options.where)))


def _get_single_column(columns: Mapping[str, Sequence[Column]], selector: str) -> Column:
    if len(columns[selector]) != 1:
        raise InputError(f"{selector!r} must name one column, got {len(columns[selector])}.")
    return columns[selector][0]


def _split_missing_codes(options: ImportOptions, columns: Sequence[Column]) -> ImportOptions:
    """Split `refused` and `not_asked` at commas, except inside a code or label of `columns`."""
    known_codes = {
        *map(normalize_text, (*column.codes, *column.labels.values())) for column in columns
    }

    def split_codes(selectors: Sequence[str]) -> list[str]:
        return [
            *split_selector(selector, lambda code: normalize_text(code) in known_codes)
            for selector in selectors
        ]

    return replace(
        options, refused=split_codes(options.refused), not_asked=split_codes(options.not_asked)
    )


def _split_variable(variable: Variable, warnings: ImportWarnings) -> list[Variable]:
    """Return `variable`, a variable per choice if it is multi-select, or none if unanswered."""
    if not any(code in variable.answers for code in variable.column.codes):
        warnings.add("Left out, since nobody answered", variable.name)
        return []
    for code in variable.column.codes:
        if reason := variable.missing.get(code):
            warnings.add(f'Read as "{reason.value}"', _describe_missing_code(variable, code))
    if choices := detect_multi_select(variable):
        warnings.add("Split into a yes-or-no question for each choice", variable.name)
        return split_by_choice(variable, choices)
    return [variable]


def _read_respondents(
    options: ImportOptions, question_selectors: Sequence[str], warnings: ImportWarnings
) -> tuple[dict[str, list[Column]], NDArray[np.float64]]:
    """Return the columns by selector, and the weights, of the respondents to count.

    A respondent counts if they match every `where` filter and have a positive weight.
    """
    selectors = list(dict.fromkeys([*question_selectors, *_list_other_selectors(options)]))
    columns = read_columns(options.file, selectors, options.encoding)
    is_included = np.ones(len(columns[question_selectors[0]][0].rows), dtype=np.bool_)
    for name, values in options.where.items():
        with add_column_context(options.file, name):
            is_included &= match_respondents(
                _decode_column(options, _get_single_column(columns, name)), values
            )
    weights = np.ones(len(is_included))
    if options.weight:
        with add_column_context(options.file, options.weight):
            weights = read_weights(_get_single_column(columns, options.weight))
    if unweighted_count := np.count_nonzero(is_included & (weights == 0)):
        warnings.add("Left out", f"{unweighted_count:,} with a weight that is empty or 0")
    is_included &= weights > 0
    if not is_included.any():
        raise InputError("has no respondent to count. Check --weight and --where.", options.file)
    weighting = f"weighted by {options.weight}" if options.weight else "unweighted (see --weight)"
    warnings.add("Respondents", f"{is_included.sum():,}, {weighting}")
    return {
        name: [column.filter_rows(is_included) for column in selected]
        for name, selected in columns.items()
    }, weights[is_included]


def _decode_column(options: ImportOptions, column: Column) -> Variable:
    entry = options.codebook.get_entry(column.name)
    refused = (*entry.refused, *(code for code in options.refused if code not in entry.not_asked))
    not_asked = (*entry.not_asked, *options.not_asked)
    return decode_variable(
        column, entry.model_copy(update={"refused": refused, "not_asked": not_asked})
    )


def _build_wave_questions(
    options: ImportOptions,
    variable: Variable,
    weights: NDArray[np.float64],
    groupings: Sequence[Grouping],
    waves: Grouping | None,
    warnings: ImportWarnings,
) -> Iterator[Question]:
    """Yield the question of `variable` once for each wave in which it was answered."""
    variable, question = build_question(variable, warnings)
    choices = variable.encode_choices()
    warn_about_leaks(question, choices, groupings, warnings)
    for index, wave in enumerate(waves.values if waves else [options.codebook.wave]):
        wave_choices = np.where(waves.members == index, choices, NOT_ASKED) if waves else choices
        if wave_references := compute_references(
            wave_choices, len(question.options), weights, groupings
        ):
            series = {"key": f"{question.key}_{wave}", "series": question.key} if waves else {}
            wave_question = question.model_copy(
                update={"references": wave_references, "wave": wave, **series}
            )
            respondent_count = np.count_nonzero(waves.members == index) if waves else len(choices)
            yield restrict_to_universe(
                wave_question, wave_choices, int(respondent_count), groupings, warnings
            )


def _describe_missing_code(variable: Variable, code: str) -> str:
    if code in variable.labels:
        return variable.labels[code]
    return (
        f"{code} in {variable.name}"
        if parse_numeric_code(code) is not None
        else code or "empty cells"
    )
