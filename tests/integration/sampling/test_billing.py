"""What Doxa records is what the provider billed."""

import asyncio
import json

import pytest

import doxa
from testkit.studies import PRICES, make_question_text

CHOICE_LIMIT_CASES = {
    "honoured": ({}, 6, 0),
    "capped": ({"max_choices": 8, "past_max_choices": "cap"}, 6 * 13, 0),
    "ignored": ({"max_choices": 1, "past_max_choices": "cap"}, 600, 0),
    "rejected": ({"max_choices": 1}, 600, 3),
    "rejected above a limit": ({"max_choices": 8}, 6 * 13 + 2, 7),
}


@pytest.mark.parametrize(
    ("config", "call_count", "rejection_count"), CHOICE_LIMIT_CASES.values(), ids=CHOICE_LIMIT_CASES
)
def test_samples_calls_and_tokens_equal_the_bill_however_n_is_handled(
    on_both_databases, inspector, simulator, study, config, call_count, rejection_count
):
    simulator.configure(**config)

    result = doxa.run(study(questions=3, personas=2, samples=100, prices=PRICES))

    bill = simulator.bill
    inspector.assert_consistent()
    inspector.assert_matches_bill(bill)
    assert result.samples.done == bill.samples == 600
    assert result.usage.calls == bill.calls == call_count
    assert result.usage.input_tokens == bill.input_tokens
    assert result.usage.output_tokens == bill.output_tokens
    assert result.usage.cost_usd == pytest.approx(
        (bill.input_tokens + 4 * bill.output_tokens) / 1e6
    )
    assert bill.requests - bill.calls == rejection_count


def test_rejected_cells_do_not_reset_the_learned_choice_limit(simulator, study):
    simulator.configure(max_choices=1, error={"status": 400, "only_for": make_question_text(5)})

    doxa.run(study(questions=10, samples=20, concurrency=1))

    bill = simulator.bill
    assert (bill.samples, bill.requests - bill.calls) == (180, 3 + 3)


def test_the_anthropic_adapter_requests_one_sample_per_call(inspector, simulator, study):
    result = doxa.run(study(name="simulated-anthropic/test"))

    inspector.assert_matches_bill(simulator.bill)
    assert result.usage.calls == result.samples.done == 40
    assert result.samples.answer > 30


def test_only_configured_parameters_are_sent_and_recorded(inspector, simulator, study):
    doxa.run(study(choices_per_request=1))
    doxa.run(study(choices_per_request=5, temperature=0.7, max_output_tokens=50))

    rows = inspector.fetch_rows("SELECT DISTINCT parameters FROM call ORDER BY run_id")
    assert [json.loads(parameters) for (parameters,) in rows] == [
        {"model": "test", "max_tokens": 1024},
        {"model": "test", "max_tokens": 50, "temperature": 0.7, "n": 5},
    ]


def test_a_cell_larger_than_the_choice_limit_is_split(inspector, simulator, study):
    assert doxa.run(study(questions=1, samples=1000)).usage.calls == 8
    inspector.assert_consistent()


def test_calls_in_flight_reach_but_never_exceed_the_concurrency(simulator, study):
    simulator.configure(latency=0.03)
    doxa.run(study(samples=50, choices_per_request=1, concurrency=12))
    assert simulator.bill.peak_in_flight == 12


def test_missing_usage_gives_no_cost_rather_than_zero(simulator, study):
    simulator.configure(reports_usage=False)
    assert doxa.run(study(prices=PRICES)).usage.cost_usd is None


def test_a_reply_truncated_before_its_answer_is_not_requested_again(simulator, study):
    simulator.configure(reply="Let me think about that for a moment")
    result = doxa.run(study(max_output_tokens=3))
    assert result.samples.truncated == simulator.bill.samples == 40


def test_a_run_works_inside_a_running_event_loop_with_no_server(study):
    async def run_notebook_cell():
        return doxa.run(study())

    result = asyncio.run(run_notebook_cell())

    assert result.run.status == "complete"
    assert result.run.simulated
    assert doxa.score(result.run.id).scores == result.scores


def test_the_simulator_is_labelled_simulated_under_any_provider_name(simulator, study):
    assert doxa.run(study(name="local/test", base_url=simulator.url)).run.simulated
