"""The interface that every elicitation strategy implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from doxa_core.domain.option_order import get_option_letter
from doxa_core.domain.outcome import REFUSAL, TRUNCATED, UNPARSED, Outcome
from doxa_core.domain.study import Elicitation
from doxa_core.parsing.elicitation.completion import Completion, ParsedSample
from doxa_core.parsing.free_text import read_reply


class DisplayedOptions:
    """A question's options in the order in which one prompt displays them."""

    def __init__(self, option_texts: Sequence[str], display_order: Sequence[int]) -> None:
        self.texts = tuple(option_texts[option_index] for option_index in display_order)
        self.samples = tuple(ParsedSample(option_index) for option_index in display_order)
        """For each display position, the sample that selects it."""
        self.indexes_by_letter = {
            get_option_letter(position): option_index
            for position, option_index in enumerate(display_order)
        }


class ElicitationStrategy(ABC):
    """Everything that depends on a study's `elicitation`. Instances are stateless."""

    name: ClassVar[Elicitation]
    description: ClassVar[str]
    """A noun phrase that completes "Answers were elicited as ..."."""
    instruction: ClassVar[str] = "Reply with the letter of your answer only."
    """The last paragraph of the default question template."""
    uses_logprobs: ClassVar[bool] = False
    uses_json_schema: ClassVar[bool] = False
    is_probabilistic: ClassVar[bool] = False
    """Whether a sample is a distribution over the options rather than one option."""
    default_samples_per_cell: ClassVar[int] = 30
    default_max_output_tokens: ClassVar[int] = 1024
    """The output cap for a model that does not reason."""

    def estimate_min_output_tokens(self, option_count: float) -> float:
        """Return the length of the shortest valid reply. `option_count` may be a mean."""
        return 1

    @staticmethod
    @abstractmethod
    def parse(options: DisplayedOptions, completion: Completion) -> ParsedSample:
        """Parse `completion`. Any of `INCOMPLETE_FINISH_REASONS` makes it `TRUNCATED`."""

    def is_schema_ignored(self, completion: Completion) -> bool:
        """Return whether the provider replied as if the request had no JSON schema."""
        return False


def classify_nonanswer(options: DisplayedOptions, completion: Completion) -> ParsedSample:
    """Classify a reply that is not in the requested format as refused, truncated or unparsed.

    A free-text answer is not accepted, because that would silently change the elicitation.
    """
    result = read_reply(completion.text, options.texts, refused=completion.refused)
    if result.outcome is Outcome.REFUSAL:
        return ParsedSample(REFUSAL)
    return ParsedSample(TRUNCATED if completion.hit_token_limit else UNPARSED)
