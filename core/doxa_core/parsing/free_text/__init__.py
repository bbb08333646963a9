"""Parse a free-text reply to a closed question as an answer, a refusal or neither."""

from doxa_core.parsing.free_text.parse_result import ParseResult
from doxa_core.parsing.free_text.parser import PARSER_VERSION, read_reply

__all__ = ["PARSER_VERSION", "ParseResult", "read_reply"]
