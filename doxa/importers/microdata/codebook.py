"""The codebook: question text, labels and declarations that extend or override a data file's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.persona import normalize_attribute_name
from doxa_core.domain.question_bank import BankInfo
from doxa_core.formats.documents import read_document, validate_document


def normalize_code(value: object) -> str:
    """Return the canonical form of a code: 1, 1.0 and "1,00" all give "1"."""
    text = str(value).strip()
    integer_part, separator, decimals = text.replace(",", ".").partition(".")
    is_integer = (
        integer_part.removeprefix("-").isdecimal() and separator and decimals in ("0", "00")
    )
    return integer_part if is_integer else text


Code = Annotated[str, BeforeValidator(normalize_code)]


class CodebookEntry(ImmutableModel):
    """The codebook's declarations for one variable."""

    name: str | None = None
    label: str | None = None
    question: str | None = None
    values: Mapping[Code, str] = Field(default_factory=dict)
    refused: tuple[Code, ...] = ()
    not_asked: tuple[Code, ...] = ()
    ordered: bool | None = None
    off_scale: tuple[Code, ...] = ()
    favourable: tuple[Code, ...] = ()
    critical: tuple[Code, ...] = ()
    nonanswer: tuple[Code, ...] = ()
    topic: str = ""
    universe: str = ""
    bands: tuple[int, ...] = ()
    phrases: Mapping[str, str] = Field(default_factory=dict)

    @field_validator("values", mode="before")
    @classmethod
    def _expand_value_list(cls, values: object) -> object:
        """Treat a list of text answers as a mapping in which each is its own label."""
        return {str(value): value for value in values} if isinstance(values, list) else values


class Codebook(ImmutableModel):
    bank: BankInfo = Field(default_factory=BankInfo)
    wave: Code = ""
    persona: str | None = None
    """A template for persona descriptions, with attribute names in braces."""
    variables: Mapping[str, CodebookEntry] = Field(default_factory=dict)

    def get_entry(self, variable: str) -> CodebookEntry:
        return self.variables.get(normalize_attribute_name(variable)) or CodebookEntry()

    @field_validator("variables")
    @classmethod
    def _normalize_variable_names(
        cls, variables: Mapping[str, CodebookEntry]
    ) -> Mapping[str, CodebookEntry]:
        return {normalize_attribute_name(name): entry for name, entry in variables.items()}


def read_codebook(path: Path) -> Codebook:
    data = read_document(path)
    has_sections = not isinstance(data, dict) or "variables" in data
    return validate_document(Codebook, data if has_sections else {"variables": data}, path)
