"""Removal of interviewer instructions and editorial notes from a data file's labels."""

import re

from doxa_core.domain.persona import describe_attributes

_INTERVIEWER_NOTE = re.compile(
    r"\{[^{}]*\}|[(\[]\s*(?:SPECIFY|specify|DO NOT READ|VOL\b|RECORD)[^)\]]*[)\]]"
)
_HTML_TAG = re.compile(r"</?(?:br|p|b|i|u|em|strong|span|div)\b[^<>]*>")
_SECTION_PREFIX = re.compile(r"^(?:(?:PRE|POST|SUMMARY|RESTRICTED)(?: ADMIN)?:\s*)+")
_QUESTION_NUMBER = re.compile(r"^(?:Q\.?[A-Z]?\d+\w*[.:]|[A-Z][A-Z\d]*_[A-Z\d_]+\.)\s+")
_EDITOR_NOTE = re.compile(r"\[[^\[\]]*\]|\(R\)")


def clean_option_label(label: str) -> str:
    return " ".join(_INTERVIEWER_NOTE.sub(" ", label).split()) or label


def clean_variable_label(label: str, variable_name: str) -> str:
    text = _SECTION_PREFIX.sub("", " ".join(_HTML_TAG.sub(" ", label).split()))
    name_prefix = rf"(?i)^{re.escape(variable_name)}[.:]\s+"
    return _QUESTION_NUMBER.sub("", re.sub(name_prefix, "", text))


def get_attribute_title(label: str, variable_name: str) -> str | None:
    """Return a variable's title in persona descriptions, or None if its name is descriptive."""
    title = " ".join(_EDITOR_NOTE.sub(" ", clean_variable_label(label, variable_name)).split())
    words = re.findall(r"\w+", title.casefold())
    is_name_descriptive = set(variable_name.split("_")) <= set(words) and len(words) > 1
    return None if not title or (is_name_descriptive and not title.endswith("?")) else title


def describe_trait(attribute: str, title: str | None, phrase: str) -> str:
    if title is None:
        return describe_attributes({attribute: phrase})
    return (
        f"{title[0].upper()}{title[1:].rstrip(':.')}{'' if title.endswith('?') else ':'} {phrase}."
    )
