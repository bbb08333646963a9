"""Phrases that mark a mention as the speaker's choice.

Only affirmative forms are listed, so "I would not choose A" does not match.
"""

import re

from doxa_core.parsing.free_text.patterns.common import build_alternation

_AUXILIARY = build_alternation("""
    would, will, shall, must, do, have, had, am, to, like, going, inclined, think, guess, still,
    decided, just, now, then, therefore, also, rather, say, probably, likely, most, personally,
    definitely, certainly, ultimately, honestly, actually, really, generally, simply, can only,
    tend, respectfully, mostly, recommend, suggest, end up
""")
_FIRST_PERSON = rf"\bi(?:'d|'ll|'ve|'m)?(?: {_AUXILIARY}){{0,5}}"
_CHOICE_VERB = build_alternation(r"""
    choose, chose, chosen, choosing, select(?:ed|ing)?, pick(?:ed|ing)?, go(?:ing)? (?:with|for),
    went with, take, opt for, settle on, vote(?: for)?,
    (?:answer|respond|reply)(?: (?:to )?(?:your|the|this) question)?(?: with)?,
    lean(?:ing)?(?: more)?(?: towards?| to), (?:change|switch)(?: my answer)? to,
    (?:rate|label|rank|give|mark|put|describe) (?:it|this|that|myself|(?:my|the|this) \w+)
        (?: on (?:the|this) \w+)?(?: as| at)?
""")
_OPINION_VERB = build_alternation(
    "say, think, believe, feel, guess, prefer, suggest, recommend, estimate, find"
)
_ANSWER_ADJECTIVE = build_alternation(r"""
    best, correct, right, closest, closer, better, final, honest, chosen, selected, preferred,
    personal, own, single, appropriate, accurate, (?:most|more) \w+
""")
_ANSWER_NOUN = build_alternation("""
    answer, choice, response, option, pick, selection, letter, vote, label, verdict, rating,
    opinion, view, stance, position, fit, match, one
""")
_COPULA = build_alternation("is, 's, would be, will be, has to be, must be, remains")
_FILLER = build_alternation("""
    the, an?, option, letter, choice, answer, number, label, probably, definitely, clearly,
    likely, that, it's, it is, i'm, i am, i
""")
_LEAD_IN = build_alternation(
    "probably, definitely, absolutely, honestly, so, well, hmm, sure, therefore"
)
_UP_TO_MENTION = rf"""[\s:,=>-]{{0,6}}(?:["'(\[]?{_FILLER}[ :]{{1,2}}){{0,4}}["'(\[# ]{{0,3}}\Z"""
_FIRST_PERSON_CHOICE = rf"(?:{_FIRST_PERSON}|\blet's|\blet me|(?<![^\n.])|(?<=\. )) ?{_CHOICE_VERB}"
_ANSWER_IS = (
    rf"\b(?:my|the)(?: {_ANSWER_ADJECTIVE}){{0,2}} {_ANSWER_NOUN}"
    rf"(?: (?:to|for|on|here|that|which|i|from|among)\b[^.:\n]{{0,60}}?)? ?{_COPULA}"
)
_ANSWER_FIELD = (
    rf"(?:\bmy |\bthe |(?<![a-z] ))\b(?:{_ANSWER_ADJECTIVE} )?"
    r"(?:answer|choice|response|selection|label|verdict)(?: ?[:=-]| is\b)"
)
_CORRECTION_PHRASE = build_alternation("""
    actually, wait, on second thoughts?, on reflection, correction, scratch that, i meant?,
    or rather, changed? my (?:mind|answer)
""")
_CORRECTION = rf"(?:{_CORRECTION_PHRASE}|no(?=,))"

# "I would choose B", "my answer is B", "Answer: B"
CHOICE_BEFORE = re.compile(
    rf"(?:{_FIRST_PERSON_CHOICE}|{_ANSWER_IS}|{_ANSWER_FIELD}){_UP_TO_MENTION}"
)

# "B is my answer", "B fits best"
CHOICE_AFTER = re.compile(
    rf"""(?:,?["')\]]{{1,2}},?)? ?(?:(?:{_COPULA}|seems(?: to be| like)?)(?: probably)? """
    rf"(?:my(?: {_ANSWER_ADJECTIVE})? {_ANSWER_NOUN}"
    rf"|(?:the )?{_ANSWER_ADJECTIVE}(?: {_ANSWER_NOUN}\b|(?! (?!for me|to my|here|because))\b))"
    r"|(?:best (?:describes|reflects|fits|matches|represents)"
    r"|(?:fits|describes|suits)(?: me)? best)"
    r"|it is(?![ \w]))"
)

# "I think B", "I agree", "probably B"
OPINION_BEFORE = re.compile(
    rf"(?:{_FIRST_PERSON}(?: {_OPINION_VERB}| be)?|\bit ?{_COPULA}|\bthat would be"
    rf"|(?:(?<![^\n.,])|(?<=[.,] )){_LEAD_IN}\.{{0,3}})"
    rf"{_UP_TO_MENTION}"
)

# "not A, but B"
CONTRAST_BEFORE = re.compile(rf"(?:\A|[.\n] ?)not [^.,\n]{{1,30}},? but{_UP_TO_MENTION}")

# "wait, no, B"
CORRECTION_BEFORE = re.compile(
    rf"\b{_CORRECTION}(?:[ ,.!-]{{1,4}}no\b)?[.!]{{0,3}}{_UP_TO_MENTION}"
)

CORRECTION = re.compile(rf"\b{_CORRECTION}\b")

FINAL = re.compile(r"\bfinal (?:answer|choice)")
