"""Reduce a raw reply to the plain text that the model addressed to the user."""

import re
import unicodedata
from collections.abc import Iterator

from doxa_core.parsing.free_text.reasoning_blocks import remove_reasoning

_TURN_END = re.compile(
    r"<\|(?:im_end|eot_id|end|endoftext|end_of_text|user)\|>|<\|im_start\|>user|<end_of_turn>"
    r"|</s>|\[INST\]|\n(?:### )?(?:User|Human|Question):"
)
_TEMPLATE_TOKEN = re.compile(
    r"(?:<\|\w{1,30}\|>|<start_of_turn>)(?:assistant\b|model\b)?|<s>|\[/INST\]|\A\s*assistant\b:?",
    re.IGNORECASE,
)

_FINAL_ANSWER = "\nFinal answer: "
_JSON_ANSWER = re.compile(
    r"""["'](?:final|selected|chosen)?[_ ]?(?:answer|choice|option|letter|response|selection)["']
    \s{0,20}:\s{0,20} (?: "([^"\n]{0,500})" | '([^'\n]{0,500})' | (-?[\d.]{1,10})(?=[\s,}])
    | (?:null|None)\b )""",
    re.IGNORECASE | re.VERBOSE,
)
_ANSWER_OPENING_TAG = re.compile(r"<(?:final_)?(?:answer|choice)>\s*", re.IGNORECASE)
_ANSWER_CLOSING_TAG = re.compile(r"</(?:final_)?(?:answer|choice)>", re.IGNORECASE)
_BOXED_ANSWER = re.compile(r"\\boxed\{([^{}]{0,500})\}")
_JSON_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_LATEX_STYLE = re.compile(r"\\(?:text|math)[a-z]{0,4}\{([^{}]{0,500})\}")
_MARKUP = re.compile(r"</?[a-z_]{1,20} ?/?>|```[a-z]{0,10}\n|\\[()\[\]]|\$(?!\d)")
_SPACES = re.compile("  +")

_ASCII_REPLACEMENTS = {"*": "", "`": "", "_": " ", "\t": " ", "\r": "", "\0": ""}
_PUNCTUATION_REPLACEMENTS = {
    "\u2018\u2019\u02bc": "'",
    "\u201c\u201d\u201e\u00ab\u00bb\u300c\u300d\u300e\u300f": '"',
    "\u2010\u2011\u2013\u2212": "-",
    "\N{EM DASH}": " - ",
    "\N{IDEOGRAPHIC FULL STOP}": ".",
    "\N{IDEOGRAPHIC COMMA}": ",",
    "\N{LEFT BLACK LENTICULAR BRACKET}": "[",
    "\N{RIGHT BLACK LENTICULAR BRACKET}": "]",
    "\u200b\u200e\u200f\u2060\ufeff\ufffd": "",
    # The only letter whose lowercase form is longer, which would shift later offsets.
    "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}": "I",
}
_ALL_REPLACEMENTS = _ASCII_REPLACEMENTS | {
    character: replacement
    for characters, replacement in _PUNCTUATION_REPLACEMENTS.items()
    for character in characters
}
_CHUNK_LENGTH = 256


def normalize_reply(reply: str) -> str:
    """Remove reasoning, template tokens and markup; rewrite answer fields as "Final answer:"."""
    text = extract_visible_text(reply)
    if "\\" in text:
        text = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
        text = _BOXED_ANSWER.sub(_format_final_answer, _LATEX_STYLE.sub(r"\1", text))
    if '":' in text or "':" in text or '" :' in text:
        text = _JSON_ANSWER.sub(_format_final_answer, text)
    if "<" in text:
        text = _ANSWER_CLOSING_TAG.sub("\n", _ANSWER_OPENING_TAG.sub(_FINAL_ANSWER, text))
    return convert_to_plain_text(text).lstrip().rstrip(" ")


def has_answer_field(normalized_reply: str) -> bool:
    """Return whether a lowercase reply had a JSON answer field, answer tag or boxed answer."""
    return _FINAL_ANSWER.strip().lower() in normalized_reply


def extract_visible_text(reply: str) -> str:
    """Return the part of `reply` after the model's reasoning, without chat-template tokens."""
    return _extract_first_turn(remove_reasoning(reply))


def convert_to_plain_text(text: str) -> str:
    """Normalize widths, quotes and spaces, and remove markup, in a reply or an option text."""
    if text.isascii():
        replacements = _ASCII_REPLACEMENTS
    else:
        replacements = _ALL_REPLACEMENTS
        text = "".join(_normalize_chunks(text))
    if "<" in text or "`" in text or "\\" in text or "$" in text:
        text = _MARKUP.sub(" ", text)
    for character, replacement in replacements.items():
        if character in text:
            text = text.replace(character, replacement)
    return _SPACES.sub(" ", text) if "  " in text else text


def _normalize_chunks(text: str) -> Iterator[str]:
    """Apply NFKC in chunks: combining marks take quadratic time; ligatures can grow 18-fold."""
    for start in range(0, len(text), _CHUNK_LENGTH):
        chunk = text[start : start + _CHUNK_LENGTH]
        normalized = unicodedata.normalize("NFKC", chunk)
        yield normalized if len(normalized) <= 2 * _CHUNK_LENGTH else chunk


def _extract_first_turn(text: str) -> str:
    """Return the model's first turn, because small models go on to generate further turns."""
    if "<" not in text and "[" not in text and ":" not in text and "ssistant" not in text:
        return text
    turns = (_TEMPLATE_TOKEN.sub("\n", turn) for turn in _TURN_END.split(text))
    return next((turn for turn in turns if turn.strip()), "")


def _format_final_answer(match: re.Match[str]) -> str:
    value = "".join(match.groups(default="")).strip()
    return f"{_FINAL_ANSWER}{value}\n"
