"""Determine which mentions are the speaker's choice, and with what confidence."""

from collections.abc import Sequence
from enum import IntEnum
from re import Match, Pattern
from typing import NamedTuple

from doxa_core.parsing.free_text import list_detection
from doxa_core.parsing.free_text.mentions import Mention
from doxa_core.parsing.free_text.patterns import boundaries, negation, selection

_CUE_WINDOW = 120
_CORRECTION_WINDOW = 60


class Confidence(IntEnum):
    HINTED = 1
    """Possibly just a figure of speech: "No, I ..." or "I agree that ..."."""
    IMPLIED = 2
    """An option's text in a first-person statement: "I strongly agree"."""
    STATED = 3
    """Presented as the answer: "B) Agree" or "I choose B"."""
    FINAL = 4
    """Marked as final: "Final answer: B", or a structured answer."""


class Candidate(NamedTuple):
    mention: Mention
    confidence: Confidence
    option: int | None
    """None if the choice does not resolve to exactly one option."""


def select_best_candidates(
    text: str, mentions: Sequence[Mention], *, is_truncated: bool
) -> list[Candidate]:
    """Return the candidates with the highest confidence, excluding those corrected later."""
    entries = list_detection.find_entries(text, mentions)
    standalone_entries = list_detection.find_standalone_entries(
        text, entries, is_truncated=is_truncated
    )
    alternatives = list_detection.find_alternatives(text, mentions, entries)
    list_entries = set(entries) - standalone_entries

    candidates: list[Candidate] = []
    explanation_end = 0  # The rest of a list entry's line explains it and is not a choice.
    for mention in mentions:
        if mention in list_entries and mention.start >= explanation_end:
            explanation_end = list_detection.find_line_end(text, mention)
        is_alternative = mention in alternatives
        confidence = _get_confidence(
            text, mention, is_standalone=mention in standalone_entries and not is_alternative
        )
        is_in_list = is_alternative or mention.start < explanation_end
        if confidence is None or (is_in_list and confidence < Confidence.STATED):
            continue
        if (
            candidates
            and confidence >= Confidence.STATED
            and _is_correction(text, candidates[-1].mention, mention)
        ):
            candidates.clear()
        is_ambiguous = is_alternative or _is_unresolved(text, mention)
        candidates.append(Candidate(mention, confidence, None if is_ambiguous else mention.option))

    max_confidence = max((candidate.confidence for candidate in candidates), default=None)
    return [candidate for candidate in candidates if candidate.confidence == max_confidence]


def is_negated_or_hedged(text: str, mention: Mention) -> bool:
    """Return whether `mention` is negated, hedged or attributed to someone else."""
    return bool(
        negation.NEGATION_AFTER.match(text, mention.end)
        or negation.OR_AFTER.match(text, mention.end)
        or _is_non_assertion(text, mention.start)
    )


def _get_confidence(text: str, mention: Mention, *, is_standalone: bool) -> Confidence | None:
    if negation.NEGATION_AFTER.match(text, mention.end):
        return None
    if not (is_standalone and _is_standalone_answer(text, mention)):
        return _get_cued_confidence(text, mention) or _get_uncued_confidence(text, mention)
    if mention.is_bare_number and not list_detection.is_reply_start(text, mention):
        has_own_line = text.endswith("\n", 0, mention.start)
        return _get_cued_confidence(text, mention) or (Confidence.IMPLIED if has_own_line else None)
    return _get_explicit_confidence(text, mention)


def _is_standalone_answer(text: str, entry: Mention) -> bool:
    if list_detection.is_reply_start(text, entry):
        return bool(entry.label) or not negation.ACKNOWLEDGEMENT.match(text, entry.end)
    if entry.is_bare_number and entry.label == "1":
        return False  # More often the start of a numbered list.
    has_terminator = boundaries.SENTENCE_END.match(text, entry.end) or (
        entry.has_label_and_text and boundaries.COMMA.match(text, entry.end)
    )
    return bool(has_terminator) and not _search_before(
        negation.NOT_AN_ANSWER_HEADING, text, entry.start
    )


def _get_cued_confidence(text: str, mention: Mention) -> Confidence | None:
    """Return the confidence that a cue such as "I choose ..." or "... is my answer" gives."""
    if selection.CHOICE_AFTER.match(text, mention.end) and _can_be_subject(text, mention):
        return None if _is_non_assertion(text, mention.start) else Confidence.STATED
    is_phrase_end = boundaries.PHRASE_END.match(text, mention.end)
    if not (is_phrase_end or _is_complete(text, mention)):
        is_hint = boundaries.COMPLEMENT.match(text, mention.end) and not mention.label
        return (
            Confidence.HINTED
            if is_hint and _has_speaker_cue(selection.OPINION_BEFORE, text, mention)
            else None
        )
    if _has_speaker_cue(selection.CHOICE_BEFORE, text, mention):
        return _get_explicit_confidence(text, mention)
    if is_phrase_end and _has_speaker_cue(selection.CORRECTION_BEFORE, text, mention):
        return Confidence.STATED if _is_explicit(text, mention) else Confidence.IMPLIED
    if is_phrase_end and _search_before(selection.CONTRAST_BEFORE, text, mention.start):
        return Confidence.IMPLIED
    if _has_speaker_cue(selection.OPINION_BEFORE, text, mention):
        if mention.is_bare_number:
            return (
                None
                if _search_before(negation.COUNT_BEFORE, text, mention.start)
                else Confidence.IMPLIED
            )
        return Confidence.STATED if mention.label else Confidence.IMPLIED
    return None


def _is_complete(text: str, mention: Mention) -> bool:
    """Return whether a mid-phrase mention is complete, unlike "some" in "I think some do"."""
    return bool(
        mention.has_label_and_text
        or text.endswith("option ", 0, mention.start)
        or (text.endswith('"', 0, mention.start) and text.startswith('"', mention.end))
        or boundaries.CLAUSE_CONTINUATION.match(text, mention.end)
        or negation.OR_AFTER.match(text, mention.end)
    )


def _get_uncued_confidence(text: str, mention: Mention) -> Confidence | None:
    if mention.has_label_and_text:
        if list_detection.is_reply_start(text, mention):
            return Confidence.IMPLIED
        is_quoted = text.endswith('"', 0, mention.start) and text.startswith('"', mention.end)
        is_sentence_end = is_quoted or boundaries.SENTENCE_END.match(text, mention.end)
        has_heading = is_sentence_end and _search_before(
            negation.NOT_AN_ANSWER_HEADING, text, mention.start
        )
        if is_sentence_end and not has_heading and not _is_non_assertion(text, mention.start):
            return Confidence.IMPLIED
    elif not mention.label and list_detection.is_reply_start(text, mention):
        is_yes_or_no = text.startswith(("yes,", "no,", "yes i ", "no i "), mention.start)
        has_reason = is_yes_or_no or boundaries.COMMA_THEN_REASON.match(text, mention.end)
        if has_reason and not negation.ACKNOWLEDGEMENT.match(text, mention.end):
            return Confidence.HINTED
    return None


def _get_explicit_confidence(text: str, mention: Mention) -> Confidence:
    is_final = selection.FINAL.search(text, max(0, mention.start - 30), mention.start)
    return Confidence.FINAL if is_final else Confidence.STATED


def _can_be_subject(text: str, mention: Mention) -> bool:
    """Return False for the end of a longer phrase, such as "good" in "doing good is right"."""
    is_quoted = text.endswith(('"', "'"), 0, mention.start)
    is_lettered = bool(mention.label) and not mention.is_bare_number
    return is_quoted or is_lettered or list_detection.is_sentence_start(text, mention)


def _is_explicit(text: str, mention: Mention) -> bool:
    return bool(mention.label) or not text.endswith(("i ", "i'm ", "i am "), 0, mention.start)


def _is_unresolved(text: str, mention: Mention) -> bool:
    return bool(
        negation.OR_AFTER.match(text, mention.end)
        or negation.RETRACTION_AFTER.match(text, mention.end)
    )


def _is_correction(text: str, earlier: Mention, later: Mention) -> bool:
    start = max(earlier.end, later.start - _CORRECTION_WINDOW)
    return bool(selection.CORRECTION.search(text, start, later.start))


def _has_speaker_cue(cue: Pattern[str], text: str, mention: Mention) -> bool:
    """Return whether `cue` directly precedes `mention` and is asserted by the speaker."""
    match = _search_before(cue, text, mention.start)
    return match is not None and not _is_non_assertion(text, match.start())


def _is_non_assertion(text: str, position: int) -> bool:
    """Return whether the clause before `position` is negated, reported or hypothetical."""
    prefix = text[max(0, position - _CUE_WINDOW) : position]
    clause = boundaries.CLAUSE_BREAK.split(prefix)[-1]
    return bool(negation.NON_ASSERTION.search(clause) or negation.HYPOTHETICAL.search(prefix))


def _search_before(pattern: Pattern[str], text: str, position: int) -> Match[str] | None:
    return pattern.search(text, max(0, position - _CUE_WINDOW), position)
