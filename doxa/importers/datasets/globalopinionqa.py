"""Importer of GlobalOpinionQA, which has a row per question with each country's shares."""

import re
from pathlib import Path

from doxa.importers.common.dataset_metadata import get_dataset_info
from doxa.importers.common.import_warnings import ImportWarnings
from doxa.importers.common.literals import SHARES_BY_NAME, TEXTS, parse_literal
from doxa.importers.common.references import (
    add_mean_to_citation,
    average_references,
    build_reference,
)
from doxa.importers.common.study_writer import ImportedStudy
from doxa.importers.microdata.codebook import normalize_code
from doxa.importers.microdata.missing_values import classify_missing_label
from doxa_core.domain.base import compute_hash
from doxa_core.domain.question import EVERYONE, Option, Question, Reference, Role
from doxa_core.errors import InputError, suggest_name
from doxa_core.formats.tabular.reader import Row, Table, read_table
from doxa_core.utils.text import normalize_text

_ASSUMED_N = 1000
_SAMPLE_SUFFIX = re.compile(r" \([^()]* sample\)$")
_NATIONAL_SUFFIXES = ("", "(Current national sample)", "(Old national sample)")
"""In order of preference."""


def import_globalopinionqa(path: Path, country: str | None = None) -> ImportedStudy:
    """Import the references of one `country` or, by default, of every country as a group."""
    table = read_table(path, ["question", "selections", "options"])
    warnings = ImportWarnings()
    warnings.add("Assumed, since none is published", f"n = {_ASSUMED_N:,}")
    questions: dict[str, Question] = {}
    countries: set[str] = set()
    for row in table.rows:
        options = [normalize_code(option) for option in parse_literal(table, row, "options", TEXTS)]
        by_country = _parse_country_references(table, row, len(options), warnings)
        countries.update(by_country)
        references = (
            _select_country(by_country, country)
            if country
            else _combine_countries(by_country, warnings)
        )
        text = row.cells.get("question", "")
        # The file has no keys. A hash of the content is stable when rows are added or moved.
        key = f"goqa_{compute_hash([normalize_text(text), options, row.cells.get('source')])[:10]}"
        if not text or key in questions:
            warnings.add("Left out, as empty or repeated questions", f"line {row.line}")
        elif references:
            questions[key] = Question(
                key=key,
                text=text,
                options=tuple(map(_build_option, options)),
                references=references,
                family=row.cells.get("source", ""),
            )
    if country and not questions:
        raise InputError(f"has no {country!r}. {suggest_name(country, sorted(countries))}", path)
    info = get_dataset_info("globalopinionqa").model_copy(update={"country": country})
    info = info if country else add_mean_to_citation(info, "the national samples")
    return ImportedStudy(path, info, list(questions.values()), warnings)


def _parse_country_references(
    table: Table, row: Row, option_count: int, warnings: ImportWarnings
) -> dict[str, Reference]:
    references = {}
    for name, shares in parse_literal(table, row, "selections", SHARES_BY_NAME).items():
        if len(shares) != option_count:
            message = (
                f"{name!r} has {len(shares)} shares for {option_count} options. Correct the row."
            )
            raise table.create_error(row, message)
        if any(shares):
            references[name] = build_reference(shares, _ASSUMED_N)
        else:
            warnings.add("Left out, since the shares are all 0", f"{name} on line {row.line}")
    return references


def _select_country(by_country: dict[str, Reference], country: str) -> dict[str, Reference]:
    """Return the preferred national sample of `country` as the overall reference, if it has one."""
    by_name = {normalize_text(name): reference for name, reference in by_country.items()}
    names = (normalize_text(f"{country} {suffix}") for suffix in _NATIONAL_SUFFIXES)
    return next(({EVERYONE: by_name[name]} for name in names if name in by_name), {})


def _combine_countries(
    by_country: dict[str, Reference], warnings: ImportWarnings
) -> dict[str, Reference]:
    """Return a group reference per sample, and the mean of national samples as the overall one."""
    references = {f"country={name}": reference for name, reference in by_country.items()}
    countries = dict.fromkeys(_SAMPLE_SUFFIX.sub("", name) for name in by_country)
    if national := [*_select_country(by_country, country).values() for country in countries]:
        warnings.add("Taken for everyone (see --country)", "the plain mean of the national samples")
        references[EVERYONE] = average_references(national, _ASSUMED_N)
    return references


def _build_option(text: str) -> Option:
    return Option(text=text, role=Role.NONANSWER if classify_missing_label(text) else None)
