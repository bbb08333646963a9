"""Sentence and phrase boundaries, which determine whether a mention is complete."""

import re

from doxa_core.parsing.free_text.patterns.common import CLOSING_PUNCTUATION, build_alternation

# "as" gives a reason, except in "as if", "as long as" and the like.
_REASON = build_alternation("""
    because, since, as(?! (?:if|long|well|much|many|often)), given, based on, due to
""")
_CONTINUATION = build_alternation(r"""
    but, and, so, though, although, which, over, rather than, instead, here, then, not,
    for (?:this|that), from the, on (?:this|that), in (?:this|my), if (?:i had to|forced),
    with (?:the|this|that) (?:statement|proposition|claim|idea|view|sentiment),
    with (?:this|that|it)(?! \w)
""")
_TAG = build_alternation(
    "i (?:guess|think|suppose)(?! \\w), for (?:me|sure), overall, these days, please"
)

# The start of a sentence or line, then any bullet, bracket or "option"
SENTENCE_START = re.compile(
    r"""(?:\A|\n|[.!?:]["')]?[ ]|[.!?:](?=[^\0-\x7f])|(?<=[^\0-\x7f])[.!?:]|:)
    [^\w\n]{0,6} (?:(?:option|choice|letter|an?)[ ]["'(\[]?)? \Z""",
    re.VERBOSE,
)

# Any non-ASCII symbol, such as an emoji, counts as punctuation.
SENTENCE_END = re.compile(rf"{CLOSING_PUNCTUATION} ?(?:[.!\n]|\Z|[^\w\s -~])")

PHRASE_END = re.compile(
    rf"{CLOSING_PUNCTUATION} ?(?:[.!\n:;,(|]|\Z|[^\w\s -~]|-(?!\w)|(?:{_REASON}|{_TAG})\b)|[)\]]"
)

# "B on this one", "B rather than C"
CLAUSE_CONTINUATION = re.compile(rf"{CLOSING_PUNCTUATION} {_CONTINUATION}\b")

# "I agree that ...", unless the rest of the sentence retracts it
COMPLEMENT = re.compile(
    r" (?:that|with my|(?:about )?it(?! \w))\b(?![^.\n]{0,300}\b(?:but|however|yet)\b)"
)

COMMA = re.compile(r"""["']?,""")

# "Often, because ...", but not "Often, people ..."
COMMA_THEN_REASON = re.compile(
    rf"""["']?, ?(?:{_REASON}\b|(?:i|my|but|though|not|\w+ly)\b|[^\0-\x7f])"""
)

# What follows the number in a numbered list
LIST_ITEM_SUFFIX = re.compile(r"[.)] \S")

# "B is ...": a new clause, not another list item
VERB_AFTER = re.compile(rf"{CLOSING_PUNCTUATION} (?:is|would|seems|feels|sounds|does)\b")

CLAUSE_BREAK = re.compile(r"[.,;:!?\n]|\b(?:but|so|therefore|however)\b|\band(?= i\b|\s*\Z)")
