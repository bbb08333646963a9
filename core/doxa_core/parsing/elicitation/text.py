"""Elicitation of one option as free text."""

from doxa_core.domain.outcome import OUTCOME_CODES, TRUNCATED
from doxa_core.parsing.elicitation.base import (
    DisplayedOptions,
    ElicitationStrategy,
)
from doxa_core.parsing.elicitation.completion import (
    INCOMPLETE_FINISH_REASONS,
    Completion,
    ParsedSample,
)
from doxa_core.parsing.free_text import read_reply


class TextElicitation(ElicitationStrategy):
    name = "text"
    description = "free text"

    @staticmethod
    def parse(options: DisplayedOptions, completion: Completion) -> ParsedSample:
        if completion.finish_reason in INCOMPLETE_FINISH_REASONS:
            return ParsedSample(TRUNCATED)
        outcome, position = read_reply(
            completion.text,
            options.texts,
            refused=completion.refused,
            cut_off=completion.hit_token_limit,
        )
        if position is None:
            return ParsedSample(OUTCOME_CODES[outcome])
        return options.samples[position]
