"""Elicitation of one option as a JSON object that a schema constrains."""

import json

from doxa_core.domain.outcome import REFUSAL, TRUNCATED
from doxa_core.parsing.elicitation.base import (
    DisplayedOptions,
    ElicitationStrategy,
    classify_nonanswer,
)
from doxa_core.parsing.elicitation.completion import (
    INCOMPLETE_FINISH_REASONS,
    Completion,
    ParsedSample,
)
lazy from doxa_core.parsing.free_text.normalization import extract_visible_text


class StructuredElicitation(ElicitationStrategy):
    name = "structured"
    description = "structured output"
    instruction = 'Reply with a JSON object whose "answer" is the letter of your answer.'
    uses_json_schema = True

    def estimate_min_output_tokens(self, option_count: float) -> float:
        return 4

    @staticmethod
    def parse(options: DisplayedOptions, completion: Completion) -> ParsedSample:
        if completion.finish_reason in INCOMPLETE_FINISH_REASONS:
            return ParsedSample(TRUNCATED)
        try:
            letter = json.loads(extract_visible_text(completion.text))["answer"]
            return ParsedSample(
                REFUSAL if completion.refused else options.indexes_by_letter[letter]
            )
        except ValueError, LookupError, TypeError, RecursionError:
            return classify_nonanswer(options, completion)

    def is_schema_ignored(self, completion: Completion) -> bool:
        if completion.refused or not completion.text.strip():
            return False
        is_json = extract_visible_text(completion.text).lstrip().startswith("{")
        is_incomplete = completion.finish_reason in INCOMPLETE_FINISH_REASONS
        return not (is_json or completion.hit_token_limit or is_incomplete)
