"""Costs against examples worked from the providers' list prices, and against the bill."""

import pytest

import doxa
from doxa_core.domain.billing.usage import CallStatus, Usage, UsageLine, sum_tokens
from doxa_core.providers.pricing import find_prices
from doxa_worker.providers.adapters import anthropic, gemini, openai
from testkit.studies import PRICES

CALL_COUNT = 1000


def parse_openai_usage(prompt, completion, cached=0, reasoning=0, total=None):
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": total or prompt + completion,
        "prompt_tokens_details": {"cached_tokens": cached},
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }
    return openai.parse_response({"choices": [], "usage": usage}, 1).tokens


def parse_anthropic_usage(uncached, output, written=0, read=0):
    usage = {
        "input_tokens": uncached,
        "output_tokens": output,
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": read,
    }
    return anthropic.parse_response({"content": [], "usage": usage}, 1).tokens


def parse_gemini_usage(prompt, candidates, cached=0, thoughts=0):
    usage = {
        "promptTokenCount": prompt,
        "candidatesTokenCount": candidates,
        "cachedContentTokenCount": cached,
        "thoughtsTokenCount": thoughts,
    }
    return gemini.parse_response({"candidates": [], "usageMetadata": usage}, 1).tokens


# Each sum is tokens in thousands × expected_usd per million, for a thousand such calls.
@pytest.mark.parametrize(
    ("model", "tokens", "batch", "expected_usd"),
    [
        ("openai/gpt-5.4-mini", parse_openai_usage(124, 400), False, 0.124 * 0.75 + 0.4 * 4.5),
        (
            "openai/gpt-5.4-mini",
            parse_openai_usage(2000, 500, 1500, 490),
            False,
            0.5 * 0.75 + 1.5 * 0.075 + 0.5 * 4.5,
        ),
        ("openai/gpt-5.4-mini", parse_openai_usage(2000, 500), True, 2 * 0.375 + 0.5 * 2.25),
        ("openai/gpt-5.4", parse_openai_usage(272_000, 100), False, 272 * 2.5 + 0.1 * 15),
        ("openai/gpt-5.4", parse_openai_usage(300_000, 100), False, 300 * 5 + 0.1 * 22.5),
        ("azure/gpt-4.1", parse_openai_usage(2000, 100, 1000), False, 1 * 2 + 1 * 0.5 + 0.1 * 8),
        (
            "xai/grok-3-mini",
            parse_openai_usage(1000, 10, 0, 990, total=2000),
            False,
            1 * 0.3 + 1 * 0.5,
        ),
        (
            "anthropic/claude-haiku-4-5",
            parse_anthropic_usage(100, 10, written=5000),
            False,
            0.1 + 5 * 1.25 + 0.05,
        ),
        (
            "anthropic/claude-haiku-4-5",
            parse_anthropic_usage(100, 10, read=5000),
            False,
            0.1 + 5 * 0.1 + 0.05,
        ),
        (
            "anthropic/claude-haiku-4-5",
            parse_anthropic_usage(100, 10, read=5000),
            True,
            0.05 + 5 * 0.05 + 0.025,
        ),
        (
            "anthropic/claude-sonnet-4-5",
            parse_anthropic_usage(1000, 100, read=200_000),
            False,
            6 + 200 * 0.6 + 2.25,
        ),
        (
            "gemini/gemini-2.0-flash",
            parse_gemini_usage(2000, 32, 1000, 968),
            False,
            0.1 + 0.025 + 1 * 0.4,
        ),
    ],
)
def test_cost_matches_worked_examples_to_the_cent(model, tokens, batch, expected_usd):
    line = UsageLine(
        CallStatus.OK,
        True,
        batch,
        tokens.prompt_band,
        CALL_COUNT,
        sum_tokens([tokens] * CALL_COUNT),
    )
    assert find_prices(model).compute_spend(Usage((line,))).total == pytest.approx(
        expected_usd, abs=0.005
    )


@pytest.mark.parametrize("provider", ["simulated", "simulated-anthropic", "simulated-gemini"])
def test_hidden_reasoning_is_billed_as_output(inspector, simulator, study, provider):
    simulator.configure(reasoning_tokens=100)
    doxa.run(study(name=f"{provider}/test"))
    inspector.assert_matches_bill(simulator.bill)
    assert inspector.fetch_value("SELECT sum(reasoning_tokens) FROM call") == 4000


@pytest.mark.parametrize(
    ("samples", "write_count"), [(30, 4), (1, 1)], ids=["each prompt", "the persona"]
)
def test_a_long_prompt_is_cached_once_and_then_read(
    inspector, simulator, study, samples, write_count
):
    simulator.configure(latency=0.02)
    path = study(name="simulated-anthropic/test", personas=1, samples=samples)
    path.with_name("personas.csv").write_text(f"persona,description\na,{'You like tea. ' * 400}")

    doxa.run(path)

    assert (
        inspector.fetch_value("SELECT count(*) FROM call WHERE cache_write_tokens > 0")
        == write_count
    )
    assert (
        inspector.fetch_value("SELECT count(*) FROM call WHERE cache_read_tokens > 1000")
        == 4 * samples - write_count
    )
    inspector.assert_matches_bill(simulator.bill)


def test_a_short_prompt_is_not_cached(simulator, study):
    doxa.run(study(name="simulated-anthropic/test"))
    assert simulator.bill.cache_write_tokens == 0


def test_a_pilot_narrows_the_cost_range_and_counts_toward_the_run(cli, inspector, simulator, study):
    simulator.configure(reasoning_tokens=200)
    path = study(
        questions=20, personas=5, samples=30, prices=PRICES, batch=True, choices_per_request=10
    )
    initial_plan = cli("plan", path, "--json").json

    pilot_plan = cli("plan", path, "--pilot", 40, "--json").json

    assert (simulator.bill.samples, pilot_plan["measured_on"], inspector.status) == (
        40,
        40,
        "paused",
    )
    assert simulator.bill.batch_lines == 0
    cli("plan", path, "--pilot", 40)
    pilot_usd = doxa.score("pilot").usage.cost_usd
    remaining_usd = doxa.run(path).usage.cost_usd - pilot_usd
    assert initial_plan["cost_usd"]["high"] < remaining_usd < initial_plan["cost_at_output_cap_usd"]
    low, high = pilot_plan["cost_usd"].values()
    assert low < remaining_usd < high < 1.1 * low
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_a_failed_pilot_reports_the_cause(cli, simulator, study):
    simulator.configure(error={"status": 401})
    failed = cli("plan", study(), "--pilot", 10)
    assert failed.status == 1
    assert "HTTP 401" in failed.err


def test_plan_prices_hidden_reasoning_at_the_cap_that_a_default_can_rise_to(study):
    default, chosen = (
        doxa.plan(study(prices=PRICES, **options)).cost_at_output_cap_usd
        for options in ({}, {"max_output_tokens": 8192})
    )
    assert default == chosen


def test_plan_prices_each_execution_mode_and_warns_of_a_reasoning_model(cli, study):
    path = study(name="openai/gpt-5-mini", samples=100, choices_per_request=1)

    plan = cli("plan", path, "--json").json

    assert plan["cost_as_batch_usd"]["high"] == pytest.approx(plan["cost_usd"]["high"] / 2)
    assert plan["cost_with_n_usd"]["low"] < plan["cost_usd"]["low"] / 4
    assert "This model's hidden reasoning" in cli("plan", path).out
