"""Elicitation strategies: how an answer is requested from a model and how its reply is parsed."""

from doxa_core.parsing.elicitation.base import ElicitationStrategy
from doxa_core.parsing.elicitation.completion import (
    ABORTED_FINISH_REASONS,
    Completion,
    ParsedSample,
)
from doxa_core.parsing.elicitation.registry import (
    ELICITATIONS,
    get_elicitation,
    list_supported_elicitations,
)
from doxa_core.parsing.elicitation.response_parser import ResponseParser

__all__ = [
    "ABORTED_FINISH_REASONS",
    "ELICITATIONS",
    "Completion",
    "ElicitationStrategy",
    "ParsedSample",
    "ResponseParser",
    "get_elicitation",
    "list_supported_elicitations",
]
