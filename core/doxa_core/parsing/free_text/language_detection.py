"""Detect English replies, the only ones whose negations and hedges the rules recognize."""

import re
from collections.abc import Sequence
from functools import lru_cache

from doxa_core.parsing.free_text.mentions import Mention

_MIN_ENGLISH_FRACTION = 0.12
_MAX_CHECKED_LENGTH = 2000
_WORD = re.compile(r"[^\W\d_\u0e00-\U0010ffff]+(?:'[a-z]+)?|[^\W\d_]")
"""Scripts from Thai (U+0E00) onward may omit spaces, so each character counts as a word."""

# Excludes words that are equally common in other languages: "a", "no", "in", "to", "was".
_ENGLISH_WORD = re.compile(
    r"""\w+(?:n't|'ll|'ve|'re|'d|'m|'s|ly|ing)
    | the | and | that | this | it | with | my | you | your | not | would | could | should | can
    | cannot | have | has | had | are | were | be | been | of | because | but | or | if | what
    | which | when | there | they | we | from | about | than | then | think | guess | say
    | believe | feel | choose | chose | chosen | pick | picked | select(?:ed)? | go | prefer
    | answers? | choice | option | letter | response | final | best | fits | sure | yes | wait
    | maybe | perhaps | well | hmm | rather | very | much | too | more | most | some | just | only
    | never | since | for | though | however | here | therefore | seems | sounds | please | sorry
    | comment | refuse | decline | verdict | label | selection | correction | somewhat | opt
    | second | thoughts? | reflection | meant? | scratch | vote | lean | rating | stars?
    """,
    re.VERBOSE,
)
_AMBIGUOUS_WORDS = frozenset({"a", "am", "an", "as", "do", "i", "in", "is", "me", "no", "so", "to"})


def is_english(text: str, mentions: Sequence[Mention]) -> bool:
    """Classify the lowercase `text` outside `mentions`, since options can be in any language."""
    starts = [0, *(mention.end for mention in mentions)]
    ends = [*(mention.start for mention in mentions), len(text)]
    gaps = " ".join(text[start:end] for start, end in zip(starts, ends, strict=True))
    words = [
        word for word in _WORD.findall(gaps[:_MAX_CHECKED_LENGTH]) if word not in _AMBIGUOUS_WORDS
    ]
    return sum(map(_is_english_word, words)) >= _MIN_ENGLISH_FRACTION * len(words)


@lru_cache(maxsize=20_000)
def _is_english_word(word: str) -> bool:
    return _ENGLISH_WORD.fullmatch(word) is not None
