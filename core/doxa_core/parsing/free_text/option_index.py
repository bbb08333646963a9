"""A question's options, indexed by every label and text that a reply can use for them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from doxa_core.domain.option_order import get_option_letter
from doxa_core.parsing.free_text.normalization import convert_to_plain_text

_SYMBOL = re.compile(r"[a-z]|-?\d+")
_QUANTITY = re.compile(r"(?<![\w-])-?\d|^(?:zero|one|two|three|four|five|twice)\b")
# "7", "7 - very happy", "7 (very happy)" or "5 stars"; not "2-3 times" or "3 or more".
_SCALE_POINT = re.compile(
    r"(-?\d{1,4})(?: ?[-=:(] ?(?P<anchor>[^\d\s][^)]*)\)?| (?P<unit>[^\W\d]+))?"
)
_NUMBER_WORDS = (
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
)
_PARENTHETICAL = re.compile(r" \([^()]*\)$")
_ADVERB_PHRASE = re.compile(r"(\w+ly|somewhat) (\w+)|(\w+) (\w+ly|somewhat)")


class OptionIndex(NamedTuple):
    """Keys are lowercase. A key that several options share maps to all of their indexes."""

    positions: Mapping[str, int]
    """Display positions by label. Each has two labels: its letter and its 1-based number."""
    symbols: Mapping[str, Sequence[int]]
    """Options whose text is a letter or a number, such as grades and scale points."""
    texts: Mapping[str, Sequence[int]]
    has_quantities: bool
    """Whether a bare number could be a quantity, and so cannot be parsed as a position."""


@lru_cache(maxsize=4096)
def build_option_index(options: tuple[str, ...]) -> OptionIndex:
    texts = [
        " ".join(convert_to_plain_text(option).lower().split()).rstrip(".") for option in options
    ]
    names: dict[str, list[int]] = {}
    for index, text in enumerate(texts):
        names.setdefault(text, []).append(index)
    variants: dict[str, list[int]] = {}
    for index, variant in (*_generate_text_variants(texts), *_generate_scale_variants(texts)):
        variants.setdefault(variant, []).append(index)
    names = variants | names
    names.pop("", None)

    symbols = {name: indexes for name, indexes in names.items() if _SYMBOL.fullmatch(name)}
    return OptionIndex(
        positions=_build_label_positions(len(options)),
        symbols=symbols,
        texts={name: indexes for name, indexes in names.items() if name not in symbols},
        has_quantities=any(_QUANTITY.search(text) for text in texts),
    )


@lru_cache(maxsize=256)
def _build_label_positions(option_count: int) -> Mapping[str, int]:
    letters = {get_option_letter(index).lower(): index for index in range(option_count)}
    return letters | {str(index + 1): index for index in range(option_count)}


def _generate_text_variants(texts: Sequence[str]) -> Iterator[tuple[int, str]]:
    for index, text in enumerate(texts):
        if ", " in text:
            yield index, text.replace(", ", " ")
        if text.endswith(")"):
            yield index, _PARENTHETICAL.sub("", text)
        if match := _ADVERB_PHRASE.fullmatch(text):
            first, second = filter(None, match.groups())
            yield index, f"{second} {first}"
            yield index, f"{second}, {first}"
            yield index, f"{second} ({first})"


def _generate_scale_variants(texts: Sequence[str]) -> Iterator[tuple[int, str]]:
    matches = enumerate(map(_SCALE_POINT.fullmatch, texts))
    points = {index: point for index, point in matches if point}
    scale_max = max((int(point[1]) for point in points.values()), default=0)
    for index, point in points.items():
        yield index, point[1]
        yield index, f"{point[1]}/{scale_max}"
        yield index, f"{point[1]} out of {scale_max}"
        if point["unit"] and 0 <= (number := int(point[1])) < len(_NUMBER_WORDS):
            yield index, f"{_NUMBER_WORDS[number]} {point['unit']}"
        if point["anchor"]:
            yield index, point["anchor"]
