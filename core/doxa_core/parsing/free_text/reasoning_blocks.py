"""Remove reasoning blocks from a reply. Options mentioned in them are not the answer."""

import re

_WORD = r"(?:think|thought|reason|analysis|scratchpad|reflection|monologue|planning)"
_NAME = rf"[\w: ]{{0,20}}?{_WORD}\w{{0,12}}"
_HEADING = r"(?:^|(?<=\n))(?:#{1,4} ?|\*\*)"

_OPENING = re.compile(
    rf"""<\|?(?!end|stop){_NAME}(?<!_end)\|?> | \[(?!end){_NAME}\] | ◁{_NAME}▷
    | <\|channel\|?>\s?{_WORD} | <\|inner_prefix\|> | <unused94> | <details\ type="reasoning"
    | ```{_WORD}\w{{0,5}}\n
    | \A\s*(?: analysis(?=(?-i:[A-Z])) | thinking\.\.\.\n
        | here\ (?:is|are)\ my\ {_WORD}[\w ]{{0,12}}: )""",
    re.IGNORECASE | re.VERBOSE,
)
_CLOSING = re.compile(
    rf"""<\|?/{_NAME}\|?> | <\|(?:end|stop){_NAME}\|> | <\|?{_NAME}_end\|?>
    | \[(?:/|end){_NAME}\] | ◁/{_NAME}▷
    | <\|channel\|>final | <channel\|> | <\|inner_suffix\|> | <unused95> | assistantfinal
    | \[begin\ final\ response\] | \.\.\.done\ thinking\.""",
    re.IGNORECASE | re.VERBOSE,
)
_CLOSING_AFTER_OPENING = re.compile(r"</details>|\n```\s|here is my response:", re.IGNORECASE)
"""These are ordinary text unless a reasoning block is open."""
_HEADED_BLOCK = re.compile(
    rf"\A\s*{_HEADING}{_WORD}.*{_HEADING}final response[:*]*", re.IGNORECASE | re.DOTALL
)
_UNKNOWN_BLOCK = re.compile(
    r"\A\s*<(?![\w:]{0,20}(?:answer|choice|response|output|result|solution))([\w:]{3,30})>"
    r".*</\1>(?=\s*\w)",
    re.IGNORECASE | re.DOTALL,
)
"""A leading element with an unknown tag name, if more text follows it."""
_MARKER_HINT = re.compile(r"[<\[◁#`]|\A\s*(?:analysis|thinking|here |\*\*)", re.IGNORECASE)


def remove_reasoning(text: str) -> str:
    if not _MARKER_HINT.search(text):
        return text
    # Some templates open the block in the prompt, so a closing marker needs no opening one.
    *blocks, remainder = _CLOSING.split(text)
    if not blocks and (block := _HEADED_BLOCK.match(text) or _UNKNOWN_BLOCK.match(text)):
        remainder = text[block.end() :]
    elif blocks and (opening := _OPENING.search(blocks[0])):
        remainder = f"{blocks[0][: opening.start()]}\n{remainder}"
    if not (opening := _OPENING.search(remainder)):
        return remainder
    closing = _CLOSING_AFTER_OPENING.search(remainder, opening.end())
    return remainder[: opening.start()] + (f"\n{remainder[closing.end() :]}" if closing else "")
