"""Build the panel that a study's [panel] section describes."""

from pathlib import Path

from doxa_core.domain.persona import (
    CONTROL,
    Panel,
    PanelInfo,
    Persona,
    describe_attributes,
    normalize_attribute_name,
)
from doxa_core.domain.question_bank import Bank
from doxa_core.domain.raking import rake_weights, sample_personas
from doxa_core.domain.study import PanelSection
from doxa_core.errors import InputError, suggest_name
from doxa_core.formats.file_input import resolve_sibling_path
from doxa_core.formats.panels.loader import read_personas
from doxa_core.formats.panels.margins import read_margins


def build_panel(study_path: Path, section: PanelSection, bank: Bank, encoding: str | None) -> Panel:
    if section.file and section.groups:
        raise InputError("give either file or groups, not both.", study_path, "panel")
    if section.margins:
        margins_path = resolve_sibling_path(study_path, section.margins)
        return _build_raked_panel(study_path, section, margins_path, encoding)
    if section.size or section.seed is not None:
        message = 'size and seed draw personas from margins. Add margins = "FILE", or remove them.'
        raise InputError(message, study_path, "panel")
    if section.file:
        personas_path = resolve_sibling_path(study_path, section.file)
        return Panel(personas=read_personas(personas_path, encoding))
    if section.groups:
        personas = _create_group_personas(study_path, section.groups, bank)
        return Panel(personas=(CONTROL, *personas), info=PanelInfo(kind="groups"))
    return Panel()


def _build_raked_panel(
    study_path: Path, section: PanelSection, margins_path: Path, encoding: str | None
) -> Panel:
    if section.groups or section.weights:
        message = "margins set the weights of a whole panel. Remove them, or groups and weights."
        raise InputError(message, study_path, "panel")
    if bool(section.file) == bool(section.size) or (section.file and section.seed is not None):
        message = "give margins either a file of personas to rake, or a size (and seed) to draw."
        raise InputError(message, study_path, "panel")
    margins = read_margins(margins_path, encoding)
    personas: tuple[Persona, ...] = ()
    if section.file:
        personas = read_personas(resolve_sibling_path(study_path, section.file), encoding)
    try:
        personas = rake_weights(
            personas or sample_personas(margins, section.size or 0, section.seed or 0), margins
        )
    except InputError as error:
        raise error.with_context(margins_path) from None
    return Panel(personas=personas, info=PanelInfo(margins=margins))


def _create_group_personas(study_path: Path, names: tuple[str, ...], bank: Bank) -> list[Persona]:
    """Create one persona for each of the bank's reference groups of the attributes in `names`."""
    values_by_attribute: dict[str, dict[str, None]] = {}
    for question in bank.questions:
        for group in filter(None, question.references):
            attribute, _, value = group.partition("=")
            values_by_attribute.setdefault(attribute, {})[value] = None
    personas = []
    for attribute in dict.fromkeys(map(normalize_attribute_name, names)):
        if attribute not in values_by_attribute:
            suggestion = "Add a group column to the bank."
            if values_by_attribute:
                suggestion = suggest_name(attribute, values_by_attribute)
            message = f"the bank has no {attribute!r} groups. {suggestion}"
            raise InputError(message, study_path, "panel.groups")
        for value in values_by_attribute[attribute]:
            key, attributes = f"{attribute}={value}", {attribute: value}
            description = describe_attributes(attributes)
            personas.append(Persona(key=key, description=description, attributes=attributes))
    return personas
