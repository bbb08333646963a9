"""Fragments shared by the phrase patterns."""

CLOSING_PUNCTUATION = r"""["')\]]{0,2}"""
"""Quotes and brackets that can follow a mention."""


def build_alternation(alternatives: str) -> str:
    """Join comma-separated `alternatives` into a group. A deeper indent continues a line."""
    unwrapped = alternatives.replace("\n        ", "")
    return "(?:" + "|".join(alternative.strip() for alternative in unwrapped.split(",")) + ")"
