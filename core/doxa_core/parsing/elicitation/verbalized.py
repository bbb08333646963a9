"""Elicitation of a distribution that the model states as percentages."""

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
lazy from doxa_core.parsing.free_text.normalization import extract_visible_text

_SUM_TOLERANCE = 0.05
_LETTER_AND_SHARE = re.compile(
    r"""(?<!\w)(?<!\w['’])([A-Z]{1,2})\b["'*)]{0,3}\s?[:=.)–-]["'*\s]{0,4}(\d{1,3}(?:\.\d{1,20})?)(?![\d,]?\d)"""
)


class VerbalizedElicitation(ElicitationStrategy):
    name = "verbalized"
    description = "stated distributions"
    instruction = (
        "Estimate the percentage of people like you who would choose each option. Reply only with "
        "a JSON object that maps each letter to its percentage. They must add up to 100."
    )
    is_probabilistic = True

    def estimate_min_output_tokens(self, option_count: float) -> float:
        return 5 * option_count

    @staticmethod
    def parse(options: DisplayedOptions, completion: Completion) -> ParsedSample:
        if completion.finish_reason in INCOMPLETE_FINISH_REASONS:
            return ParsedSample(TRUNCATED)
        entries = _LETTER_AND_SHARE.findall(extract_visible_text(completion.text))
        letters = {letter for letter, _ in entries}
        total = sum(float(share) for _, share in entries)
        has_valid_sum = any(abs(total / scale - 1) <= _SUM_TOLERANCE + 1e-9 for scale in (1, 100))
        has_valid_letters = (
            len(letters) == len(entries) and letters <= options.indexes_by_letter.keys()
        )
        is_complete = not completion.hit_token_limit or "}" in completion.text
        # "B. 1" is a letter followed by its option's text, not a distribution.
        is_single_answer = len(entries) == 1 and "{" not in completion.text
        is_valid = has_valid_sum and has_valid_letters and is_complete and not is_single_answer
        if completion.refused or not is_valid:
            return classify_nonanswer(options, completion)
        shares = [0.0] * len(options.texts)
        for letter, share in entries:
            shares[options.indexes_by_letter[letter]] = float(share)
        return ParsedSample.from_distribution(shares, total)
