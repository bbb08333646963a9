import math
from typing import get_args

import pytest

from doxa_core.domain.outcome import REFUSAL, TRUNCATED, UNPARSED
from doxa_core.domain.study import Elicitation
from doxa_core.parsing.elicitation import (
    ELICITATIONS,
    Completion,
    get_elicitation,
    list_supported_elicitations,
)
from doxa_core.parsing.elicitation.base import DisplayedOptions
from doxa_core.providers.registry import PROVIDERS

REVERSED_OPTIONS = DisplayedOptions(["Yes", "No"], display_order=[1, 0])
COMPLETIONS_SELECTING_A = {
    "text": Completion("A"),
    "structured": Completion('{"answer": "A"}'),
    "logprobs": Completion("A", first_token=[("A", math.log(0.7)), ("B", math.log(0.3))]),
    "verbalized": Completion('{"A": 70, "B": 30}'),
}


def test_every_elicitation_name_has_a_strategy():
    assert set(ELICITATIONS) == set(get_args(Elicitation))


@pytest.mark.parametrize("name", ELICITATIONS)
def test_letter_is_mapped_to_the_option_index_in_the_bank(name):
    strategy = get_elicitation(name)
    sample = strategy.parse(REVERSED_OPTIONS, COMPLETIONS_SELECTING_A[name])
    assert sample.outcome == 1
    assert (sample.shares is not None) == strategy.is_probabilistic


@pytest.mark.parametrize("name", ELICITATIONS)
@pytest.mark.parametrize(
    ("changes", "expected"),
    [({"finish_reason": "model_length"}, TRUNCATED), ({"refused": True}, REFUSAL)],
)
def test_provider_signal_overrides_a_valid_reply(name, changes, expected):
    completion = COMPLETIONS_SELECTING_A[name]._replace(**changes)
    assert get_elicitation(name).parse(REVERSED_OPTIONS, completion).outcome == expected


@pytest.mark.parametrize("name", ["structured", "logprobs", "verbalized"])
def test_free_text_answer_is_not_accepted_by_other_strategies(name):
    assert get_elicitation(name).parse(REVERSED_OPTIONS, Completion("A")).outcome == UNPARSED


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("openai", ["text", "verbalized", "structured", "logprobs"]),
        ("gemini", ["text", "verbalized", "structured", "logprobs"]),
        ("anthropic", ["text", "verbalized", "structured"]),
        ("panel", ["text", "verbalized"]),
    ],
)
def test_supported_elicitations_depend_on_the_adapter(provider, expected):
    assert list_supported_elicitations(PROVIDERS[provider]) == expected
