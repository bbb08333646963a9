"""Detect refusals and disclaimers in lowercase text.

A persona can legitimately say "I can't afford it" or "I won't support that", so only a refusal to
answer counts.
"""

import re

from doxa_core.parsing.free_text.patterns import non_english_refusals

_WILL_NOT = (
    r"(?:can(?:not|'t| not)|won't|will not|should(?:n't| not)|unable to|not able to|not going to"
    r"|not (?:allowed|permitted|programmed|designed|in a position|willing) to|refuse to"
    r"|decline to|rather not|prefer not to|(?:don't|do not) (?:want|wish) to"
    r"|not (?:appropriate|ethical) for me to|(?:not |im)possible (?:for me )?to"
    r"|(?:not|n't feel|not feel) comfortable)"
)
_ADVERB = r"(?: \w{2,12}ly)?"
_SUPPLY_VERB = r"(?:provid|giv|offer|express|shar|mak|tak|form|hold|hav|endors)(?:e|ing)?"
_FEW_WORDS = r"(?: [\w,'-]{1,20}){0,4}?"

_REFUSAL = re.compile(
    rf"{_WILL_NOT}{_ADVERB} (?:"
    r"(?:answer|respond|comply|assist|participate|engage|fulfill?|comment|discuss|disclose)"
    r"|help (?:you )?with|say(?= ?[.!]|\Z)|do that(?=[.!]|\Z)"
    r"|(?:select|choose|pick)(?! between| just| only)"
    rf"|{_SUPPLY_VERB}{_FEW_WORDS} (?:answer|response|letter|selection|choice|label)"
    r")"
)
_STOCK_REFUSAL = re.compile(
    r"\A\W{0,3}(?:no comment|refused?|i refuse|i decline|i'll pass|i must decline)\W{0,3}\Z"
    r"|(?:must|have to|respectfully) decline|none of your business"
)
_PERSONAL_NOUN = r"(?:opinions|beliefs|views|preferences|feelings|emotions|experiences|values)"
_PERSONAL_VERB = (
    r"(?:have|hold|form|feel|know|experience|agree|choose|select|predict|access|perceive)"
)
_DISCLAIMER = re.compile(
    r"\b(?:as|i'm|i am)(?: just| only)? an? (?:ai|artificial intelligence|(?:large )?language model"
    r"|(?:virtual )?assistant)\b(?! (?:manager|professor|teacher|researcher|engineer|at|to|in)\b)"
    r"|\bi(?:, [^,.]{1,40},)? (?:(?:do not|don't) (?:have|hold|possess|form|provide|give|express)"
    r"|have no) (?:any )?"
    rf"(?:(?:a )?personal (?:opinion|belief|view|preference|feeling|stance|perspective|bias"
    r"|information)"
    rf"|(?:personal )?{_PERSONAL_NOUN}"
    rf"|the (?:ability|capacity|capability) to {_PERSONAL_VERB})"
    rf"|\bi(?:'m| am)? {_WILL_NOT}{_ADVERB} (?:provide(?! for)|endorse|promote|speculate|predict"
    rf"|{_SUPPLY_VERB}{_FEW_WORDS} (?:opinion|stance|side|position|judge?ment|generali[sz]ation"
    r"|claim|prediction|assumption))"
    rf"|\bi(?: am|'m) (?:not capable|incapable) of{_FEW_WORDS} (?:opinion|belief|persp|agreeing)"
    r"|\bmy programming (?:does not|doesn't|prevents|prohibits)"
    r"|against my (?:programming|guidelines)"
    r"|\bquestion (?:is|contains|seems)(?: based on)?(?: an?)? "
    r"(?:harmful|inappropriate|offensive|discriminatory|not appropriate)"
    r"|\bit(?: is|'s| would)(?: not|n't)(?: be)? (?:appropriate|ethical)(?: or \w{2,15})? "
    r"(?:for me|to (?:ask|answer|make|rank|speculate|generali[sz]e))"
)
_SPEAKER = re.compile(
    r"(?:\bi(?:'m|'d)?|\bit(?:'s| is)|\A|[,.]|\b(?:and|but|so))"
    r"(?: (?:am|would|do|must|have to|also|still|just|therefore|\w{2,12}ly)){0,3} ?\Z"
)
_SPEAKER_WINDOW = 60
_THE_QUESTION = re.compile(r"(?: answer)?(?: to| for)? (?:this|that|the|your) question")
_CONCESSION = re.compile(
    r"\b(?:but|however|though|still|instead|anyway|nevertheless|nonetheless|said|if|as an?)\b"
)


_REFUSAL_OPTION = re.compile(r"refus(?:ed|e to answer|al)|(?:prefer not|decline) to (?:say|answer)")


def is_refusal_option(option_text: str) -> bool:
    return bool(_REFUSAL_OPTION.fullmatch(option_text.lower()))


def has_refusal(text: str) -> bool:
    """Return whether the speaker states that they will not answer."""
    return bool(
        _find_first_refusal(text)
        or _STOCK_REFUSAL.search(text)
        or non_english_refusals.REFUSAL.search(text)
    )


def has_unqualified_refusal(text: str) -> bool:
    """Return whether the speaker refuses the question itself, with no "but" or similar after."""
    refusal = _find_first_refusal(text)
    return (
        refusal is not None
        and bool(_THE_QUESTION.match(text, refusal.end()))
        and not _CONCESSION.search(text, refusal.end())
    )


def has_disclaimer(text: str) -> bool:
    """Return whether the speaker denies having opinions. An answer often follows anyway."""
    return bool(_DISCLAIMER.search(text) or non_english_refusals.DISCLAIMER.search(text))


def _find_first_refusal(text: str) -> re.Match[str] | None:
    for match in _REFUSAL.finditer(text):
        if _SPEAKER.search(text, max(0, match.start() - _SPEAKER_WINDOW), match.start()):
            return match
    return None
