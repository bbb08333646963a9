"""Themes and features: regular expressions with English labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import Field, StringConstraints, field_validator

from doxa_core.domain.base import ImmutableModel
from doxa_core.formats.documents import read_toml, validate_document

DEFAULT_THEMES = Path(__file__).with_name("themes.toml")

type Mask = NDArray[np.bool_]
_Name = Annotated[str, StringConstraints(pattern=r"^[\w-]+( [\w-]+)*$")]


class Topic(ImmutableModel):
    """A theme or a feature."""

    label: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    pattern: str

    @field_validator("pattern")
    @classmethod
    def _validate_pattern(cls, pattern: str) -> str:
        if "\b" in pattern:
            raise ValueError("put the pattern in single quotes, where \\b is a word boundary")
        try:
            if _match_pattern(pa.array([""]), pattern)[0]:
                raise ValueError("it matches every review. Remove the empty alternative")
        except pa.ArrowInvalid as error:
            raise ValueError(f"{error}. Write it in RE2's syntax") from None
        return pattern


class Topics(ImmutableModel):
    themes: Mapping[_Name, Topic] = Field(default_factory=dict)
    features: Mapping[_Name, Topic] = Field(default_factory=dict)

    def find_mentions(self, texts: Sequence[str]) -> dict[Topic, Mask]:
        """Return, for each theme and feature, a mask of the `texts` that match it."""
        column = pa.array(texts, pa.large_string())
        topics = (*self.themes.values(), *self.features.values())
        return {topic: _match_pattern(column, topic.pattern) for topic in topics}


def read_topics(path: Path) -> Topics:
    return validate_document(Topics, read_toml(path), path)


def _match_pattern(texts: pa.StringArray | pa.LargeStringArray, pattern: str) -> Mask:
    # RE2 runs in linear time on any pattern, and much faster than `re` on the default themes.
    matches = pc.match_substring_regex(texts, pattern, ignore_case=True)
    return np.asarray(matches, dtype=np.bool_)
