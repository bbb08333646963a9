"""A fast path for replies in the requested format. The full rules give the same result."""

import re
from collections.abc import Sequence

from doxa_core.parsing.free_text.option_index import OptionIndex

_LETTER_AND_TEXT = re.compile(r"\(?([A-Z]{1,2})(?:[.)](?: (.+))?)?")


def parse_canonical_reply(
    reply: str, options: Sequence[str], option_index: OptionIndex
) -> int | None:
    """Return the option of a reply such as "B", "**B**" or "B) Agree", or else None."""
    match = _LETTER_AND_TEXT.fullmatch(reply.strip(" \n*"))
    if not match:
        return None
    letter, option_text = match[1].lower(), match[2]
    option = option_index.positions.get(letter)
    if option is None or letter in option_index.symbols or letter in option_index.texts:
        return None
    return option if option_text is None or option_text == options[option] else None
