"""Elicitation of a distribution from the log-probabilities of the reply's first token."""

import math
import re

from doxa_core.domain.outcome import TRUNCATED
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
from doxa_core.parsing.free_text import read_reply

# Below this total, the first token starts some other text and the letters' shares are noise.
_MIN_OPTION_PROBABILITY = 0.1
# Tokenizers encode a leading space as ▁ or Ġ, and a newline as Ċ.
_TOKEN_PADDING = " \n\t*().:▁ĠĊ"
_LETTER_AS_WORD = re.compile(r"[\s*(]*([AI])(?:['’][a-z]| +[a-z])")


class LogprobsElicitation(ElicitationStrategy):
    name = "logprobs"
    description = "first-token probabilities"
    uses_logprobs = True
    is_probabilistic = True
    # One reply contains a cell's whole distribution.
    default_samples_per_cell = 1
    # Only the first token is scored; a few more are enough to detect a refusal.
    default_max_output_tokens = 16

    @staticmethod
    def parse(options: DisplayedOptions, completion: Completion) -> ParsedSample:
        if completion.finish_reason in INCOMPLETE_FINISH_REASONS:
            return ParsedSample(TRUNCATED)
        shares = [0.0] * len(options.texts)
        for token, logprob in completion.first_token or ():
            option_index = options.indexes_by_letter.get(token.strip(_TOKEN_PADDING))
            if option_index is not None:
                shares[option_index] += math.exp(min(0, logprob))
        if (option_index := _find_false_letter(options, completion)) is not None:
            shares[option_index] = 0
        if completion.refused or not sum(shares) >= _MIN_OPTION_PROBABILITY:
            is_truncated = completion.hit_token_limit and not completion.text
            return classify_nonanswer(options, completion._replace(hit_token_limit=is_truncated))
        return ParsedSample.from_distribution(shares, max(1, sum(shares)))


def _find_false_letter(options: DisplayedOptions, completion: Completion) -> int | None:
    """Return the option whose letter starts the reply as a word: "I can't", "A good question"."""
    match = _LETTER_AS_WORD.match(completion.text)
    if not match or (option_index := options.indexes_by_letter.get(match[1])) is None:
        return None
    position = read_reply(completion.text, options.texts, refused=completion.refused).option
    is_selected = position is not None and options.samples[position].outcome == option_index
    return None if is_selected else option_index
