"""Distinguish a standalone mention from an item in a list of options or alternatives."""

from collections.abc import Sequence
from itertools import pairwise

from doxa_core.parsing.free_text.mentions import Mention
from doxa_core.parsing.free_text.patterns import boundaries, negation

_PREFIX_WINDOW = 20


def is_sentence_start(text: str, mention: Mention) -> bool:
    return bool(
        boundaries.SENTENCE_START.search(
            text, max(0, mention.start - _PREFIX_WINDOW), mention.start
        )
    )


def is_reply_start(text: str, mention: Mention) -> bool:
    if mention.start > _PREFIX_WINDOW:
        return False
    prefix = "".join(filter(str.isalnum, text[: mention.start]))
    return prefix in ("", "option", "choice", "letter", "a", "an")


def find_line_end(text: str, mention: Mention) -> int:
    end = text.find("\n", mention.end)
    return len(text) if end < 0 else end


def find_entries(text: str, mentions: Sequence[Mention]) -> list[Mention]:
    """Return the mentions that are formatted as list entries, at the start of a sentence."""
    entries: list[Mention] = []
    for mention in mentions:
        if not boundaries.PHRASE_END.match(text, mention.end):
            continue
        if boundaries.VERB_AFTER.match(text, mention.end):
            continue
        is_followed_by_comma = not mention.label and boundaries.COMMA.match(text, mention.end)
        if (is_sentence_start(text, mention) and not is_followed_by_comma) or (
            entries and _is_inline_list_continuation(text, entries[-1], mention)
        ):
            entries.append(mention)
    return _remove_list_numbers(text, entries)


def find_standalone_entries(
    text: str, entries: Sequence[Mention], *, is_truncated: bool
) -> set[Mention]:
    """Return the entries that can be a choice. Entries for several options form a list."""
    if len({_get_option_key(entry) for entry in entries}) <= 1:
        return set(entries)
    if len(entries) < 3:
        return set()
    if _is_answer_before_list(text, entries[0], entries[1]):
        return {entries[0]}
    if not is_truncated and _is_answer_after_list(text, entries[-2], entries[-1]):
        return {entries[-1]}
    return set()


def find_alternatives(
    text: str, mentions: Sequence[Mention], entries: Sequence[Mention]
) -> set[Mention]:
    """Return the mentions that are conjoined with another option: "B or C", "A, B, C"."""
    alternatives: set[Mention] = set()
    entry_set = set(entries)
    for first, second in pairwise(mentions):
        if _get_option_key(first) == _get_option_key(second):
            continue
        gap = text[first.end : second.start]
        if "\n" in gap:
            is_adjacent = second in entry_set and not gap.strip(" \n.,;)-")
            is_linked = is_adjacent and ("\n\n" not in gap or _is_next_option(first, second))
        else:
            is_linked = bool(negation.ALTERNATIVES.fullmatch(gap)) and _is_list_item(
                text, gap, second
            )
        if is_linked:
            alternatives.update((first, second))
    return alternatives


def _remove_list_numbers(text: str, entries: list[Mention]) -> list[Mention]:
    """Remove the item numbers of a numbered list, from its "1." onward."""
    for index, entry in enumerate(entries):
        if (
            entry.is_bare_number
            and entry.label == "1"
            and boundaries.LIST_ITEM_SUFFIX.match(text, entry.end)
        ):
            return entries[:index] + [
                other for other in entries[index:] if not other.is_bare_number
            ]
    return entries


def _is_list_item(text: str, gap: str, mention: Mention) -> bool:
    """Return whether `mention` continues a list rather than starting a new clause."""
    if " or " in gap or "/" in gap:
        return True
    if boundaries.VERB_AFTER.match(text, mention.end):
        return " and " in gap
    return bool(
        boundaries.PHRASE_END.match(text, mention.end)
        or boundaries.CLAUSE_CONTINUATION.match(text, mention.end)
        or (mention.label and "." not in gap)
    )


def _get_option_key(mention: Mention) -> int | str:
    return mention.label if mention.option is None else mention.option


def _is_next_option(first: Mention, second: Mention) -> bool:
    return first.option is not None and second.option == first.option + 1


def _is_same_or_earlier_option(first: Mention, second: Mention) -> bool:
    return first.option is not None and second.option is not None and second.option <= first.option


def _is_inline_list_continuation(text: str, entry: Mention, mention: Mention) -> bool:
    """Detect a paraphrased option list on one line, such as "A) for it B) against it"."""
    return (
        entry.is_bare_label
        and mention.is_bare_label
        and _is_next_option(entry, mention)
        and text[entry.end : entry.end + 2] == text[mention.end : mention.end + 2]
    )


def _is_answer_before_list(text: str, first: Mention, second: Mention) -> bool:
    gap = text[first.end : second.start]
    has_heading = "\n" in gap and gap.rstrip(" \n-(").endswith(":")
    is_list_restart = "\n\n" in gap and second.option == 0
    return is_reply_start(text, first) and (has_heading or is_list_restart)


def _is_answer_after_list(text: str, previous: Mention, last: Mention) -> bool:
    has_paragraph_break = "\n\n" in text[previous.end : last.start]
    return (
        has_paragraph_break
        and _is_same_or_earlier_option(previous, last)
        and not text[last.end :].strip(" \n.)")
    )
