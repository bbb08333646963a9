"""The entry point for parsing the completions of a run."""

import math
from collections.abc import Callable, Sequence
from types import MethodType

from doxa_core.domain.design import Design
from doxa_core.parsing.elicitation.base import DisplayedOptions
from doxa_core.parsing.elicitation.completion import Completion, ParsedSample
from doxa_core.parsing.elicitation.registry import get_elicitation


class ResponseParser:
    """The run's elicitation strategy, bound to one question in one display order."""

    def __init__(self, design: Design, question_index: int, permutation_index: int) -> None:
        self.strategy = get_elicitation(design.manifest.elicitation)
        self.display_order = design.get_display_order(question_index, permutation_index)
        option_texts = design.questions[question_index].option_texts
        self._options = DisplayedOptions(option_texts, self.display_order)
        # Called once per sample: a bound method is faster than a wrapper or `functools.partial`.
        self.parse: Callable[[Completion], ParsedSample] = MethodType(
            self.strategy.parse, self._options
        )

    def is_schema_ignored(self, completion: Completion) -> bool:
        return self.strategy.is_schema_ignored(completion)

    def rebuild_first_token(self, shares: Sequence[float]) -> list[tuple[str, float]]:
        """Return each letter's log-probability, for a stored sample that has only `shares`."""
        return [
            (letter, math.log(shares[option_index]))
            for letter, option_index in self._options.indexes_by_letter.items()
            if shares[option_index]
        ]
