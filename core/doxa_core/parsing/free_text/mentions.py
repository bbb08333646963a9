"""Find the spans of a reply that refer to an option, whether or not they select it."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from doxa_core.parsing.free_text.option_index import OptionIndex

MAX_MENTIONS = 2000

# Scripts from Thai (U+0E00) onward may omit spaces, so their letters never extend a word.
_SPACED_LETTER = r"0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f"
_FIRST_UNSPACED = "\u0e00"
_AFTER_A_LABEL = r"(?:is|or|and|because|since|as|but|over|seems|fits|would be|for me)\b"
_LABEL = re.compile(
    rf"""(?<![{_SPACED_LETTER}]) (?:
        [A-Z]{{1,2}} | [a-z] | -?[0-9]+ (?:[.,][0-9]+)*+
    ) (?![0-9A-Za-z])""",
    re.VERBOSE,
)
_PART_OF_A_WORD = re.compile(rf"[{_SPACED_LETTER}+%]|'[a-z]|-[a-z]{{2}}|\.[A-Za-z]\.")
_ARTICLE_OR_PRONOUN = re.compile(
    rf"(?:A (?=[a-z])|a (?=[\w\"'])|[Ii],? (?=[a-z]))(?!{_AFTER_A_LABEL})|I would be"
)
_LABEL_TO_TEXT_GAP = re.compile(
    r"""[ "')\]]{0,3} (?: [.:,=-]{1,2} | [.:)]?\n )? [ "'(\[]{0,3}
    (?:(?:which[ ]is|for(?=[ ]"))[ ]"?)?
    (?P<padding> (?:i[ ]|i'm[ ]|i[ ]am[ ])? (?P<negation>not[ ]|don't[ ]|do[ ]not[ ])?
    (?:\w{2,12}ly[ ]|somewhat[ ]|very[ ])? )""",
    re.VERBOSE,
)
_TEXT_TO_LABEL_GAP = re.compile(r"""["']? ?[(\[](?:option )?""")
_NEARBY_PHRASE_END = re.compile(r"(?: \w{1,15}){0,2} ?(?:[^\w ]|\Z|because\b|with\b)")


class Mention(NamedTuple):
    start: int
    end: int
    option: int | None
    """None if the span matches no option or several, or if its label and text disagree."""
    label: str = ""
    """The option letter or number, in lowercase."""
    has_text: bool = False

    @property
    def is_bare_label(self) -> bool:
        return not self.has_text

    @property
    def has_label_and_text(self) -> bool:
        return self.has_text and bool(self.label)

    @property
    def is_bare_number(self) -> bool:
        return not self.has_text and self.label[-1].isdigit()


class _Span(NamedTuple):
    """A label or an option text, before adjacent spans are merged into a mention."""

    start: int
    end: int
    label: str
    text_options: Sequence[int]
    """The indexes of the options whose text this span matches."""


def find_mentions(text: str, lowered: str, option_index: OptionIndex) -> list[Mention] | None:
    """Return the mentions in order, or None if there are more than `MAX_MENTIONS` spans."""
    all_spans = [
        *islice(_find_label_spans(text, option_index), MAX_MENTIONS + 1),
        *islice(_find_text_spans(lowered, option_index), MAX_MENTIONS + 1),
    ]
    if len(all_spans) > MAX_MENTIONS:
        return None
    spans = _remove_overlapping_spans(all_spans)
    mentions: list[Mention] = []
    for span, next_span in zip(spans, [*spans[1:], None], strict=False):
        if mentions and span.start < mentions[-1].end:
            continue
        merged = next_span and _merge_spans(span, next_span, lowered, option_index)
        mentions.append(merged or _create_mention(span, option_index))
    return mentions


def _find_label_spans(text: str, option_index: OptionIndex) -> Iterator[_Span]:
    for match in _LABEL.finditer(text):
        start, end = match.span()
        if _ARTICLE_OR_PRONOUN.match(text, start) or _PART_OF_A_WORD.match(text, end):
            continue
        label = match[0].lower()
        is_listed = label in option_index.positions or label in option_index.symbols
        is_word = not is_listed and label.isalpha() and (len(label) == 2 or label == "i")
        is_clitic = start > 1 and text[start - 1] == "'" and text[start - 2].isalpha()
        if not (is_word or is_clitic):
            yield _Span(start, end, label, option_index.symbols.get(label, ()))


def _find_text_spans(lowered: str, option_index: OptionIndex) -> Iterator[_Span]:
    for option_text, options in option_index.texts.items():
        start = lowered.find(option_text)
        while start >= 0:
            end = start + len(option_text)
            if not (_is_inside_word(lowered, start) or _is_inside_word(lowered, end)):
                yield _Span(start, end, "", options)
            start = lowered.find(option_text, end)


def _is_inside_word(text: str, position: int) -> bool:
    if not 0 < position < len(text):
        return False
    pair = text[position - 1 : position + 1]
    return pair.isalnum() and max(pair) < _FIRST_UNSPACED


def _remove_overlapping_spans(spans: list[_Span]) -> list[_Span]:
    """Remove spans inside longer ones: "agree" in "strongly agree", "A" in "A lot"."""
    kept_spans: list[_Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.label)):
        if not kept_spans or span.start >= kept_spans[-1].end:
            kept_spans.append(span)
    return kept_spans


def _create_mention(span: _Span, option_index: OptionIndex) -> Mention:
    options = set(span.text_options)
    if span.label in option_index.positions and not (
        span.label.isdigit() and option_index.has_quantities
    ):
        options.add(option_index.positions[span.label])
    option = options.pop() if len(options) == 1 else None
    return Mention(span.start, span.end, option, span.label, has_text=not span.label)


def _merge_spans(
    first: _Span, second: _Span, lowered: str, option_index: OptionIndex
) -> Mention | None:
    """Merge "B) Agree" or "Agree (B)" into one mention."""
    if first.label and second.text_options:
        return _merge_label_and_text(first, second, lowered, option_index)
    if (
        first.text_options
        and second.label
        and _TEXT_TO_LABEL_GAP.fullmatch(lowered, first.end, second.start)
        and lowered.startswith((")", "]"), second.end)
    ):
        option = _find_common_option(second, first, option_index)
        return Mention(first.start, second.end + 1, option, second.label, has_text=True)
    return None


def _merge_label_and_text(
    label_span: _Span, text_span: _Span, lowered: str, option_index: OptionIndex
) -> Mention | None:
    gap = _LABEL_TO_TEXT_GAP.fullmatch(lowered, label_span.end, text_span.start)
    if not gap or (text_span.label and gap[0].strip() in ("", ",", "-")):
        return None  # Adjacent symbols, as in "A, B" or "3-4", are a list.
    option = _find_common_option(label_span, text_span, option_index)
    if gap["negation"]:
        if option is None:
            return None  # "B, not Agree" rejects a different option.
        option = None
    elif option is None and _can_be_coincidence(text_span, lowered):
        return None  # "B. Some people say ..." does not name the option "Some".
    return Mention(label_span.start, text_span.end, option, label_span.label, has_text=True)


def _can_be_coincidence(text_span: _Span, lowered: str) -> bool:
    is_short = lowered.count(" ", text_span.start, text_span.end) < 2
    return is_short and not _NEARBY_PHRASE_END.match(lowered, text_span.end)


def _find_common_option(
    label_span: _Span, text_span: _Span, option_index: OptionIndex
) -> int | None:
    is_scale_point = label_span.label[-1].isdigit() and not text_span.label
    label_options = (
        option_index.positions.get(label_span.label),
        *(label_span.text_options if is_scale_point else ()),
    )
    return next((option for option in label_options if option in text_span.text_options), None)
