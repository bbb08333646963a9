import pytest

from doxa_core.domain.billing.token_bounds import TokenBounds
from doxa_core.domain.billing.usage import Tokens
from doxa_core.providers.capabilities import create_token_bounds
from testkit.studies import compile_design


@pytest.mark.parametrize(
    ("model", "is_capped"),
    [
        ("openai/o3", True),
        ("xai/grok-4", False),
        ("openrouter/x-ai/grok-4", False),
        ("groq/a", True),
    ],
)
def test_output_cap_bounds_reasoning_only_if_the_provider_documents_it(study, model, is_capped):
    manifest = compile_design(study(name=model)).manifest
    assert create_token_bounds(manifest).is_output_capped == is_capped


def test_reasoning_below_the_cap_is_still_treated_as_uncapped():
    bounds = TokenBounds(output_cap=1024).observe_call(400, 1, Tokens(100, 50, reasoning=45))
    assert bounds.get_max_tokens(400, 2).output == 2 * 32_768
    assert bounds.get_max_tokens_in_isolation(400).output == 1024


def test_output_above_the_cap_overrides_the_documented_limit():
    documented = TokenBounds(output_cap=1024, cap_includes_reasoning=True)
    assert documented.observe_call(400, 1, Tokens(100, 1025)).get_max_tokens(400, 1).output == 1025
    exceeded = documented.observe_call(400, 2, Tokens(100, 40_000))
    assert exceeded.get_max_tokens(400, 1).output == 80_000


def test_prompt_that_is_billed_per_choice_stays_bounded_as_requests_triple():
    bounds = TokenBounds(output_cap=16)
    for choice_count in (1, 3, 9, 27, 81):
        billed = Tokens(1000 * choice_count, choice_count)
        assert bounds.get_max_tokens(4000, choice_count).input >= billed.input
        bounds = bounds.observe_call(4000, choice_count, billed)
