"""Classification of survey labels and codes as answers, refusals or not asked."""

import re
from enum import Enum

from doxa_core.utils.text import normalize_text


class MissingReason(Enum):
    REFUSED = "would not say"
    NOT_ASKED = "not asked"


NULL_MARKERS = {"na", "nan", "n/a", "null", "#null!", "#n/a"}
"""What R, SPSS and spreadsheets write for an empty numeric cell, in lower case."""

# Each pattern matches one part of a label, in lower case and without apostrophes.
_REFUSED = re.compile(
    r"""(?:(?:i|r|respondent)\ )?(?:
        do(?:es)?\ ?n[o\ ]?t\ know(?:\ (?:enough(?:\ to\ say)?|the\ answer|uncodeable))?
      | can(?:\ ?no|\ )?t\ (?:choose|say|remember|recall)
      | refus(?:ed?|es|al)(?:\ (?:to\ (?:answer|say|respond)|all\ items.*))?
      | (?:declined?|declines|choose\ not|do\ ?no?t\ (?:wish|want))\ to\ (?:say|answer|state
        |disclose)
      | (?:(?:id|would)\ )?(?:prefers?|rather)\ not(?:\ to)?\ (?:say|answer|respond|disclose|state)
    )
    | no\ answer(?:\ blank)? | no\ response | web\ blank | skipped(?:\ on\ web)?
    | not\ (?:answered|ascertained|stated|reported)
    | no\ s(?:abe|[eé]) | no\ (?:responde|contesta) | prefiero\ no\ (?:responder|contestar|decirlo)
    | não\ (?:sabe|sei|respondeu?) | recusa
    | (?:je\ )?ne\ (?:sai[st]|se\ prononce)\ pas | refus(?:\ de\ répondre)? | sans\ réponse
    | (?:ich\ )?weiss\ nicht | keine\ (?:angabe|antwort) | verweigert
    | non\ s[ao] | non\ risponde | weet\ (?:ik\ )?niet | geen\ antwoord | vet\ (?:inte|ej|ikke)
    | nie\ wiem | trudno\ powiedzieć | затрудняюсь\ ответить | не\ знаю""",
    re.VERBOSE,
)
_ABBREVIATION = re.compile(r"(?:(?:dk|na|dkna|ns|nc|nr|nsp|rf|ref)\ ?)+")
"""These also abbreviate countries and parties, so the next part must be a non-answer too."""
_ABBREVIATION_SUFFIX = re.compile(r"(?:rf|ref|iap|uncoded|not documented|excluded)\b.*|other")
_NOT_ASKED = re.compile(
    r"""iap | inap(?:\b.*|plicable.*) | not\ applicable.* | (?:question\ )?not\ asked.*
    | not\ in\ universe | not\ available\ in\ this.* | not\ imputable | uncodeable
    | (?:system\ )?missing(?:\ (?:data|value))? | (?:legitimate|valid|logical)\ skip | no\ data
    | technical\ error | (?:interview\ )?breakoff | no\ post\ election.* | no\ (?:issp|split\ ques)
    | no\ aplica | não\ se\ aplica | non\ concerné | nicht\ erhoben""",
    re.VERBOSE,
)
_OFF_SCALE = re.compile(
    r"""(?:im\ |i\ am\ )?(?:not\ sure|unsure|undecided) | no\ (?:opinion|preference) | unknown
    | (?:it\ )?depends.* | other\b.* | none\ of\ (?:these|the\ above) | never\ heard\ of.*
        | unfamiliar
    | (?:i\ )?have\ ?no?t\ (?:heard|thought).*""",
    re.VERBOSE,
)
_VOLUNTEERED = re.compile(
    r"""[(\[{<][^)\]}>]*\b(?:vol|volunteered|spont|spontaneous|do\ not\ read)\b
    | \bif\ volunteered | -volunteered- | \br\ vol: | \bdo\ not\ read(?:\ out)?[:)\]]""",
    re.VERBOSE,
)
_PART_BOUNDARY = re.compile(r"[/;,|&:()\[\]{}]| or | - ")
_STATA_MISSING = re.compile(r"\.[a-z_]?")
# The General Social Survey's codes for don't know, no answer, refused and skipped.
_STATA_REFUSED = {".d", ".n", ".r", ".s"}


def classify_missing_label(label: str) -> MissingReason | None:
    """Return the reason for nonresponse that `label` denotes, or None if it is an answer."""
    if not (parts := _split_label(label)):
        return None
    first, *others = parts
    if _NOT_ASKED.fullmatch(first):
        return MissingReason.NOT_ASKED
    if _ABBREVIATION.fullmatch(first):
        is_refusal = all(map(_is_refusal_continuation, others[:1]))
    else:
        # "Not sure/Refused" is a refusal, and "Independent/Refused" has an answer in it.
        substantive = next((part for part in parts if not _OFF_SCALE.fullmatch(part)), "")
        is_abbreviated = "/" in label and _ABBREVIATION.fullmatch(substantive)
        is_refusal = bool(_REFUSED.fullmatch(substantive) or is_abbreviated)
    # Someone who volunteers an answer has declined the options that were offered.
    return (
        MissingReason.REFUSED if is_refusal or _VOLUNTEERED.search(normalize_text(label)) else None
    )


def classify_missing_code(code: str) -> MissingReason | None:
    """Return the reason for an empty or Stata missing `code`, or None for any other code."""
    if code in _STATA_REFUSED:
        return MissingReason.REFUSED
    return MissingReason.NOT_ASKED if not code or _STATA_MISSING.fullmatch(code) else None


def is_off_scale_label(label: str) -> bool:
    """Return whether `label` is an option with no scale position, such as "Not sure"."""
    return any(map(_OFF_SCALE.fullmatch, _split_label(label)[:1]))


def _is_refusal_continuation(part: str) -> bool:
    patterns = (_REFUSED, _ABBREVIATION, _ABBREVIATION_SUFFIX, _OFF_SCALE)
    return any(pattern.fullmatch(part) for pattern in patterns)


def _split_label(label: str) -> list[str]:
    text = re.sub("['’`\N{ACUTE ACCENT}]", "", normalize_text(label))
    text = re.sub(r"^#?n/a\b", "not applicable", text)
    parts = (re.sub(r"[-_.*]|\s\d+$", " ", part) for part in _PART_BOUNDARY.split(text))
    return [part for part in map(normalize_text, parts) if part]
