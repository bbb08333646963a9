"""The parsing pipeline: normalize a reply, find its mentions and select the answer."""

from collections.abc import Sequence

from doxa_core.domain.outcome import Outcome
from doxa_core.parsing.free_text.candidates import (
    Candidate,
    Confidence,
    is_negated_or_hedged,
    select_best_candidates,
)
from doxa_core.parsing.free_text.fast_path import parse_canonical_reply
from doxa_core.parsing.free_text.language_detection import is_english
from doxa_core.parsing.free_text.mentions import Mention, find_mentions
from doxa_core.parsing.free_text.non_english import find_unambiguous_choice, is_capital_label
from doxa_core.parsing.free_text.normalization import has_answer_field, normalize_reply
from doxa_core.parsing.free_text.option_index import OptionIndex, build_option_index
from doxa_core.parsing.free_text.parse_result import REFUSAL, TRUNCATED, UNPARSED, ParseResult
from doxa_core.parsing.free_text.refusals import (
    has_disclaimer,
    has_refusal,
    has_unqualified_refusal,
    is_refusal_option,
)


def apply_rules(reply: str, options: tuple[str, ...], *, is_truncated: bool) -> ParseResult:
    fallback = TRUNCATED if is_truncated else UNPARSED
    option_index = build_option_index(options)
    if (
        not is_truncated
        and (option := parse_canonical_reply(reply, options, option_index)) is not None
    ):
        return ParseResult(Outcome.ANSWER, option)

    cased_text = normalize_reply(reply)
    text = cased_text.lower()
    mentions = find_mentions(cased_text, text, option_index)
    if mentions is None:
        return fallback

    if is_english(text, mentions):
        result, answer_mentions = _parse_english(text, mentions, options, is_truncated=is_truncated)
    else:
        result, answer_mentions = _parse_non_english(
            cased_text, text, mentions, is_truncated=is_truncated
        )
    if (
        is_truncated
        and answer_mentions
        and all(_can_be_incomplete(text, mention, option_index) for mention in answer_mentions)
    ):
        return fallback
    return result or fallback


def _parse_english(
    text: str, mentions: Sequence[Mention], options: Sequence[str], *, is_truncated: bool
) -> tuple[ParseResult | None, list[Mention]]:
    """Return the result, or None if it is ambiguous, and the mentions that support an answer."""
    candidates = (
        select_best_candidates(text, mentions, is_truncated=is_truncated) if mentions else []
    )
    if not candidates:
        return (
            REFUSAL if _is_refusal(text, mentions, options, is_truncated=is_truncated) else None
        ), []
    option = candidates[0].option
    if option is None or any(candidate.option != option for candidate in candidates):
        # A reply that refuses and then discusses several options has selected none of them.
        return (REFUSAL if has_refusal(text[: candidates[0].mention.start]) else None), []
    # If the answer field is empty or unparseable, the other fields are only commentary.
    if candidates[0].confidence < Confidence.STATED and has_answer_field(text):
        return None, []
    if candidates[0].confidence is Confidence.HINTED:
        if has_refusal(text):
            return REFUSAL, []
        if _is_hint_contradicted(text, candidates[0], mentions):
            return None, []
    if _has_conflicting_refusal(text, candidates) and not is_refusal_option(options[option]):
        return None, []
    return ParseResult(Outcome.ANSWER, option), [candidate.mention for candidate in candidates]


def _parse_non_english(
    cased_text: str, text: str, mentions: Sequence[Mention], *, is_truncated: bool
) -> tuple[ParseResult | None, list[Mention]]:
    selected = find_unambiguous_choice(cased_text, text, mentions) if mentions else None
    is_refused = has_refusal(text)
    if selected and selected.option is not None:
        is_ambiguous = is_refused or (not selected.label and has_disclaimer(text))
        return (None if is_ambiguous else ParseResult(Outcome.ANSWER, selected.option)), [selected]
    # An option letter in an unrecognized phrase may still be an answer.
    has_letter = any(
        is_capital_label(cased_text, mention) and mention.option is not None for mention in mentions
    )
    is_refusal = not has_letter and (is_refused or (not is_truncated and has_disclaimer(text)))
    return (REFUSAL if is_refusal else None), []


def _is_refusal(
    text: str, mentions: Sequence[Mention], options: Sequence[str], *, is_truncated: bool
) -> bool:
    # After only a disclaimer, the answer may have been in the truncated part.
    if not (has_refusal(text) or (not is_truncated and has_disclaimer(text))):
        return False
    # A single option referenced in an unrecognized phrase may still be an answer.
    referenced_options = {
        mention.option
        for mention in mentions
        if _is_explicit_reference(text, mention) and not is_negated_or_hedged(text, mention)
    }
    return len(referenced_options) != 1 or any(
        is_refusal_option(options[option or 0]) for option in referenced_options
    )


def _is_explicit_reference(text: str, mention: Mention) -> bool:
    if mention.option is None or mention.is_bare_number:
        return False
    if mention.label in ("a", "i") and mention.end == len(text):
        return False  # The first word of a truncated phrase.
    return bool(mention.label) or text.endswith('"', 0, mention.start)


def _is_hint_contradicted(text: str, hint: Candidate, mentions: Sequence[Mention]) -> bool:
    """Return whether the reply also has a competing option or a disclaimer."""
    sentence_end = text.find(".", hint.mention.end) % (len(text) + 1)
    has_other_option = any(
        mention.option not in (None, hint.option)
        and (mention.start < sentence_end or _is_explicit_reference(text, mention))
        for mention in mentions
    )
    return has_other_option or has_disclaimer(text)


def _has_conflicting_refusal(text: str, candidates: Sequence[Candidate]) -> bool:
    """Return whether the reply both refuses and selects an option, which makes it ambiguous."""
    first = candidates[0].mention
    if first.start > 0:
        return has_unqualified_refusal(text[: first.start])
    # In "A: I cannot answer that", the letter may only stand for "answer".
    next_sentence = text[first.end :].lstrip(".:) ").partition("\n")[0].partition(".")[0]
    return first.is_bare_label and len(candidates) == 1 and has_refusal(next_sentence)


def _can_be_incomplete(text: str, mention: Mention, option_index: OptionIndex) -> bool:
    """Return whether the truncated text could have changed the meaning of `mention`."""
    if mention.is_bare_label and mention.end == len(text):
        # Applies to every letter: rejecting only "A" and "I" would bias the shares.
        return True
    if mention.has_label_and_text:
        return mention.option == 0 and mention.start > 0 and text[: mention.start].endswith("\n")
    tail = text[mention.start :]
    return any(
        option_text != tail and option_text.startswith(tail) for option_text in option_index.texts
    )
