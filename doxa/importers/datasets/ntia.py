"""Importer of NTIA's Internet Use Survey: a row per wave and yes-or-no item, columns per group."""

from collections.abc import Mapping
from pathlib import Path

from doxa.importers.common.dataset_metadata import get_dataset_info
from doxa.importers.common.import_warnings import ImportWarnings
from doxa.importers.common.literals import get_required_cell
from doxa.importers.common.study_writer import ImportedStudy
from doxa_core.domain.persona import normalize_attribute_name
from doxa_core.domain.question import EVERYONE, Option, Question, Reference
from doxa_core.errors import InputError, suggest_name
from doxa_core.formats.tabular.reader import Row, Table, read_table

_GROUPS = {
    "us": EVERYONE,
    "age314": "age=3-14",
    "age1524": "age=15-24",
    "age2544": "age=25-44",
    "age4564": "age=45-64",
    "age65p": "age=65+",
    "workemployed": "work=employed",
    "workunemployed": "work=unemployed",
    "worknilf": "work=not in the labor force",
    "incomeu25": "family_income=under $25,000",
    "income2549": "family_income=$25,000 to $49,999",
    "income5074": "family_income=$50,000 to $74,999",
    "income7599": "family_income=$75,000 to $99,999",
    "income100p": "family_income=$100,000 or more",
    "ednodiploma": "education=no diploma",
    "edhsgrad": "education=high school",
    "edsomecollege": "education=some college",
    "edcollegegrad": "education=college degree",
    "sexmale": "sex=male",
    "sexfemale": "sex=female",
    "racewhite": "race=White",
    "raceblack": "race=Black",
    "racehispanic": "race=Hispanic",
    "raceasian": "race=Asian",
    "raceamindian": "race=American Indian or Alaska Native",
    "raceother": "race=other",
    "disabilityno": "disability=no",
    "disabilityyes": "disability=yes",
    "metrono": "metropolitan=no",
    "metroyes": "metropolitan=yes",
    "scchldhomeno": "school_age_child_at_home=no",
    "scchldhomeyes": "school_age_child_at_home=yes",
    "veteranno": "veteran=no",
    "veteranyes": "veteran=yes",
}
_YES_OR_NO = (Option(text="Yes"), Option(text="No"))


def import_ntia(path: Path, wave: str | None = None) -> ImportedStudy:
    """Import every wave or, given `wave`, those whose name contains it."""
    table = read_table(path, ["dataset", "variable", "description", "usprop", "uspropse"])
    rows = list(table.rows)
    table.infer_decimal_separator(rows, ["usprop"])
    descriptions = {
        get_required_cell(table, row, "variable"): get_required_cell(table, row, "description")
        for row in rows
    }
    prefixes = [column.removesuffix("prop") for column in table.columns if column.endswith("prop")]
    states = {prefix: f"state={prefix.upper()}" for prefix in prefixes if len(prefix) == 2}
    groups = {
        prefix: (states | _GROUPS)[prefix]
        for prefix in prefixes
        if prefix in states or prefix in _GROUPS
    }
    if wave:
        waves = dict.fromkeys(get_required_cell(table, row, "dataset") for row in rows)
        rows = [row for row in rows if wave.casefold() in row.cells["dataset"].casefold()]
        if not rows:
            raise InputError(f"has no wave {wave!r}. {suggest_name(wave, waves)}", path)
    questions = [
        _build_question(table, row, groups, descriptions)
        for row in rows
        if not _is_population_row(row.cells["variable"])
    ]
    warnings = ImportWarnings()
    warnings.add("Inferred from each share p and its standard error", "n = p(1 − p) / SE²")
    warnings.add("Worded from the table's descriptions", "the bank is marked as not verbatim")
    return ImportedStudy(path, get_dataset_info("ntia"), questions, warnings)


def _is_population_row(variable: str) -> bool:
    """Return whether `variable`, such as isAdult, only counts the population of other rows."""
    return variable.startswith("is") and variable[2:3].isupper()


def _build_question(
    table: Table, row: Row, groups: Mapping[str, str], descriptions: Mapping[str, str]
) -> Question:
    variable, wave = row.cells["variable"], get_required_cell(table, row, "dataset")
    text = f'Is this true of you or your household? "{descriptions[variable]}"'
    universe = row.cells.get("universe", "")
    is_screened = universe in descriptions and not _is_population_row(universe)
    if is_screened:
        text = f'Take it as given that this is true: "{descriptions[universe]}". {text}'
    references = {group: _parse_reference(table, row, prefix) for prefix, group in groups.items()}
    return Question(
        key=f"{variable}_{normalize_attribute_name(wave)}",
        text=text,
        options=_YES_OR_NO,
        universe=f"{normalize_attribute_name(universe)}=yes" if is_screened else EVERYONE,
        references={group: reference for group, reference in references.items() if reference},
        wave=wave,
        series=variable,
    )


def _parse_reference(table: Table, row: Row, prefix: str) -> Reference | None:
    share, standard_error = (
        None if row.cells.get(column) == "NA" else table.parse_non_negative(row, column)
        for column in (f"{prefix}prop", f"{prefix}propse")
    )
    if share is None:
        return None
    if share > 1:
        raise table.create_error(row, f"{prefix}Prop is above 1. Use the file as it was published.")
    n = (round(share * (1 - share) / standard_error**2) or None) if standard_error else None
    return Reference(shares=(share, 1 - share), n=n, n_effective=n)
