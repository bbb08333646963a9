import genai_prices
import pytest

from doxa_core.domain.billing.usage import CallStatus, Tokens, Usage, UsageLine
from doxa_core.domain.study import StudyPrices
from doxa_core.providers.pricing import find_prices


def make_usage_line(call_count, tokens):
    total = Tokens(*(count and count * call_count for count in tokens))
    return UsageLine(CallStatus.OK, tokens.metered, False, tokens.prompt_band, call_count, total)


@pytest.mark.parametrize("model", ["openai/gpt-5.4", "anthropic/claude-sonnet-4-5"])
@pytest.mark.parametrize("prompt_tokens", [1500, 200_000, 200_001, 272_001])
def test_cost_of_summed_calls_equals_the_sum_of_list_prices(model, prompt_tokens):
    provider, name = model.split("/")
    call_usage = genai_prices.Usage(
        input_tokens=prompt_tokens, output_tokens=70, cache_read_tokens=800, cache_write_tokens=100
    )
    list_price = genai_prices.calc_price(call_usage, name, provider_id=provider).total_price

    spend = find_prices(model).compute_spend(
        Usage((make_usage_line(1000, Tokens(prompt_tokens, 70, 100, 800)),))
    )

    assert spend.total == pytest.approx(1000 * float(list_price))


@pytest.mark.parametrize("model", ["ollama/gpt-5.4", "local/claude-haiku-4-5", "openai/no-such"])
def test_self_hosted_and_unknown_models_have_no_price(model):
    assert find_prices(model) is None


def test_unmetered_calls_are_estimated_at_the_mean_and_bounded_separately():
    prices = find_prices("local/any", StudyPrices(input=1, output=4))
    metered = make_usage_line(10, Tokens(600_000, 100_000))._replace(choice_count=10)
    unmetered = make_usage_line(2, Tokens())._replace(
        choice_count=2, max_tokens=Tokens(10**6, 10**6)
    )
    lost = UsageLine(CallStatus.UNKNOWN, False, False, 0, 3, Tokens(), 3, Tokens(0, 2 * 10**6))

    assert prices.compute_spend(Usage((metered, unmetered, lost))) == pytest.approx(
        (10, 2, 3, 5, 8)
    )
    larger = lost._replace(choice_count=13)
    assert prices.compute_spend(Usage((metered, larger))).possibly_billed == pytest.approx(
        3 * 0.6 + 13 * 0.4
    )


def test_lost_calls_are_not_free_before_any_call_is_metered():
    lost = UsageLine(CallStatus.UNKNOWN, False, False, 0, 3, Tokens(), 3, Tokens(10**6, 10**6))
    spend = find_prices("local/any", StudyPrices(input=1, output=4)).compute_spend(Usage((lost,)))
    assert spend.total == spend.upper_bound == 5
