"""Parse a non-English reply. Any word could be a negation, so only fixed forms are accepted."""

import re
from collections.abc import Sequence

from doxa_core.parsing.free_text import list_detection
from doxa_core.parsing.free_text.mentions import Mention
from doxa_core.parsing.free_text.patterns.common import CLOSING_PUNCTUATION, build_alternation

_CUE_WINDOW = 80
_OPTION_NOUN = build_alternation("""
    (?:la |a |die |de )?(?:opción|opção|opzione|option|optie|letra|lettre|lettera|antwort),
    l'option, l'opzione, la réponse, la respuesta, вариант, [选選][项項]
""")
_ANSWER_FIELD = build_alternation("""
    (?:mi |la )?respuesta(?: final| correcta)?(?: es| sería)?,
    (?:ma |la )?réponse(?: finale| correcte)?(?: est| serait)?,
    (?:meine |die (?:richtige )?)?antwort(?: ist| lautet| wäre)?,
    (?:(?:a )?minha |a )?resposta(?: é)?, (?:la (?:mia )?)?risposta(?: è)?,
    (?:mijn |het )?antwoord(?: is)?, (?:мой )?ответ,
    (?:我的|最终)?(?:答案|回答|[选選][择擇])[是为為]?, (?:私の)?(?:答え|回答)は?,
    (?:제 )?(?:정?답|답변)은?, final answer
""")
_FIRST_PERSON_CHOICE = build_alternation("""
    (?:yo )?(?:elijo|escojo|elegiría), je choisi(?:s|rais), ich wähle, wähle ich,
    (?:eu )?escolho, scelgo, ik kies(?: voor)?, я выбираю, 我(?:个人)?[会會]?[选選][择擇]?,
    我(?:个人|比较)?, 私は, 저는
""")
_CLAUSE_START = r"(?:\A|[.!\n] ?|\b(?:pero|mais|aber|mas|ma|maar|но) |但是?|,)\W{0,3}"
_CHOICE_BEFORE = re.compile(
    rf"""{_CLAUSE_START}(?:{_ANSWER_FIELD}|{_FIRST_PERSON_CHOICE})"""
    rf"""[\s:-]{{0,4}}{_OPTION_NOUN}?[ "'(]{{0,3}}\Z"""
)
_HEADING_BEFORE = re.compile(
    rf"(?:\A\W{{0,3}}(?:[^\W\d]+ ?:|{_OPTION_NOUN})|\n\n)[ \"'(\n]{{0,4}}\Z"
)
"""A paragraph break, or a first word and a colon, as in "Jibu: B"."""

_POLITE_ENDING = r"(?:です|を選びます|を選択します|にします|입니다|[를을] 선택합니다)?"
_REPLY_END = re.compile(rf"{CLOSING_PUNCTUATION}{_POLITE_ENDING}[^\w?]*\Z")
_SENTENCE_END = re.compile(rf"{CLOSING_PUNCTUATION}{_POLITE_ENDING} ?[.!\n]|[)\]]")
_REASON = build_alternation("""
    porque, ya que, pues, parce que?, car, puisque, weil, denn, perché, poiché, pois, omdat, want,
    потому, так как
""")
_REASON_AFTER = re.compile(rf"{CLOSING_PUNCTUATION},? ?(?:{_REASON}\b|因[为為])")
_PHRASE_END = re.compile(rf"{CLOSING_PUNCTUATION}{_POLITE_ENDING} ?(?:[.,!?\n]|\Z)")


def find_unambiguous_choice(
    cased_text: str, text: str, mentions: Sequence[Mention]
) -> Mention | None:
    """Return the mention that is certainly the answer. `text` is `cased_text` in lowercase."""
    # Words such as "y", "e" and "no" look like labels and options in mid-phrase.
    definite_mentions = [
        mention
        for mention in mentions
        if is_capital_label(cased_text, mention) or _PHRASE_END.match(text, mention.end)
    ]
    last = mentions[-1]
    if _has_choice_cue(text, last) and _REPLY_END.match(text, last.end):
        # A cued answer at the end overrides the options discussed before it.
        other_answers = [
            mention
            for mention in definite_mentions
            if mention is not last and _is_given_as_answer(text, mention)
        ]
        return last if all(other.option == last.option for other in other_answers) else None
    selected = next((mention for mention in mentions if _is_given_as_answer(text, mention)), None)
    if selected and all(mention.option in (selected.option, None) for mention in definite_mentions):
        return selected
    return None


def _is_given_as_answer(text: str, mention: Mention) -> bool:
    has_cue = _has_choice_cue(text, mention)
    if not (has_cue or list_detection.is_reply_start(text, mention)):
        has_heading = _HEADING_BEFORE.search(
            text, max(0, mention.start - _CUE_WINDOW), mention.start
        )
        return bool(has_heading and mention.label.isalpha() and _REPLY_END.match(text, mention.end))
    if _REPLY_END.match(text, mention.end) or _REASON_AFTER.match(text, mention.end):
        return True
    # An option's text alone can start any reply: "De acuerdo." also means "All right."
    is_explicit = has_cue or (bool(mention.label) and not mention.is_bare_number)
    return is_explicit and bool(_SENTENCE_END.match(text, mention.end))


def _has_choice_cue(text: str, mention: Mention) -> bool:
    return bool(_CHOICE_BEFORE.search(text, max(0, mention.start - _CUE_WINDOW), mention.start))


def is_capital_label(cased_text: str, mention: Mention) -> bool:
    return (
        mention.label.isalpha() and mention.label.upper() in cased_text[mention.start : mention.end]
    )
