"""Each provider error is retried, quarantines its cell, or stops the run with a reason."""

import pytest

import doxa
from testkit.processes import reserve_port
from testkit.studies import PRICES, make_question_text


@pytest.mark.parametrize("fault", ["error", "throttle"])
def test_unbilled_errors_are_retried_and_never_become_samples(inspector, simulator, study, fault):
    simulator.configure(faults={fault: 0.3 if fault == "error" else 0.02})

    result = doxa.run(study(samples=50, choices_per_request=1))

    assert result.run.status == "complete"
    assert simulator.bill.requests > simulator.bill.calls
    assert result.usage.possibly_billed_calls == 0
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


@pytest.mark.parametrize(
    "fault", ["hang", "reset", "cut", "oversized", "html", "gateway_timeout", "event_stream"]
)
def test_a_lost_response_is_requested_again_and_counted_as_possibly_billed(
    inspector, simulator, study, fault
):
    simulator.configure(faults={fault: 0.2})

    result = doxa.run(study(choices_per_request=1, timeout=0.5 if fault == "hang" else 60))

    assert result.usage.calls == result.samples.done == 40
    assert result.usage.possibly_billed_calls == simulator.bill.calls - 40 > 0
    inspector.assert_consistent()


def test_an_oversized_choice_is_reported_with_the_limit(simulator, study):
    simulator.configure(reply="A" * 1_000_001)
    result = doxa.run(study(questions=1, samples=1, max_output_tokens=1_000_000))
    assert "larger than 1,000,000 bytes" in result.run.reason


@pytest.mark.parametrize(
    ("error", "status", "exit_status"),
    [
        ({"status": 401, "code": "invalid_api_key"}, "failed", 1),
        ({"status": 404, "code": "model_not_found"}, "failed", 1),
        ({"status": 400, "message": "temperature is not supported"}, "failed", 1),
        ({"status": 307, "headers": {"location": "/v2/chat/completions"}}, "failed", 1),
        ({"status": 429, "code": "insufficient_quota"}, "paused", 3),
        ({"status": 402}, "paused", 3),
        ({"status": 429, "headers": {"retry-after": "86400"}}, "paused", 3),
    ],
)
def test_an_error_that_every_call_would_get_stops_the_run_early_and_loses_nothing(
    cli, inspector, simulator, study, error, status, exit_status
):
    simulator.configure(error=error)
    path = study(questions=50)

    stopped = cli("run", path, "--json")

    assert (stopped.json["run"]["status"], stopped.status) == (status, exit_status)
    assert f"HTTP {error['status']}" in stopped.err
    assert "doxa resume" in stopped.err
    # At worst two cells are rejected three times and a third once, each after an attempt with `n`.
    assert simulator.bill.requests <= 2 * (3 + 3 + 1)

    simulator.configure()
    assert cli("resume", "pilot").status == 0
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_a_long_outage_pauses_the_run(simulator, study, monkeypatch):
    monkeypatch.setenv("DOXA_OUTAGE_SECONDS", "0.3")
    simulator.configure(error={"status": 503})

    result = doxa.run(study(questions=50))

    assert result.run.status == "paused"
    assert "Every call has failed" in result.run.reason
    assert simulator.bill.requests < 30


def test_an_unreachable_server_pauses_the_run_before_the_outage_timeout(study):
    base_url = f"http://127.0.0.1:{reserve_port()}/v1"
    result = doxa.run(study(name="local/test", base_url=base_url))
    assert result.run.status == "paused"
    assert f"Cannot connect to {base_url}" in result.run.reason
    assert result.usage.possibly_billed_calls == 0


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize("choices_per_request", ["auto", 1])
def test_a_failing_cell_is_quarantined_while_the_rest_continue_and_resume_retries_it(
    cli, inspector, simulator, study, status, choices_per_request
):
    simulator.configure(error={"status": status, "only_for": make_question_text(2)})

    stopped = cli(
        "run", study(questions=8, samples=20, choices_per_request=choices_per_request), "--json"
    )

    assert (stopped.status, stopped.json["samples"]["done"]) == (3, 140)
    assert "question 'q2', persona 'control'" in stopped.json["run"]["reason"]
    assert "question 'q2'" in cli("status", "pilot", "--json").json["set_aside"][0]

    simulator.configure()
    assert cli("resume", "pilot").status == 0
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_mostly_unreadable_replies_pause_with_examples_until_the_user_overrides(
    cli, simulator, study
):
    simulator.configure(reply="Bananas, probably.")
    path = study(questions=100, samples=20, choices_per_request=1, concurrency=16)

    paused = cli("run", path)
    billed_count = simulator.bill.samples

    assert paused.status == 3
    assert "Bananas, probably." in paused.err
    assert 200 <= billed_count <= 200 + 16
    assert (cli("run", path).status, simulator.bill.samples) == (3, billed_count)

    forced = cli("resume", "pilot", "--allow-unreadable", "--json")
    assert (forced.json["samples"]["unparsed"], forced.status) == (2000, 1)


def test_another_answering_model_pauses_and_is_left_out_until_accepted(cli, simulator, study):
    first = cli("run", study(questions=20), "--json").json
    simulator.configure(answering_model="test-2027")

    paused = cli("run", study(questions=20, samples=20), "--json")

    assert paused.status == 3
    assert "'test-2027' answered in place of 'test'" in paused.err
    assert paused.json["scores"]["sps"] == first["scores"]["sps"]
    assert simulator.bill.calls == 21

    accepted = cli("resume", "pilot", "--accept-model", "--json").json
    assert accepted["samples"]["done"] == simulator.bill.samples == 400
    assert accepted["scores"]["sps"] != first["scores"]["sps"]
    assert not accepted["validity"]["valid"]


def test_a_run_with_a_budget_pauses_without_token_counts(simulator, study):
    simulator.configure(reports_usage=False, latency=0.05)
    result = doxa.run(study(questions=200, prices=PRICES, budget_usd=10))
    assert "reports no tokens" in result.run.reason


@pytest.mark.parametrize(
    "patch_target",
    [
        "doxa_worker.execution.stop_conditions.StopConditions.check_response",
        "doxa_core.coordination.checkpoint.record_calls",
    ],
)
def test_a_worker_crash_fails_the_run_and_stops_its_calls(
    inspector, simulator, study, monkeypatch, patch_target
):
    def crash_on_response(*arguments):
        if simulator.bill.calls and arguments[-2]:
            raise ZeroDivisionError

    monkeypatch.setattr(patch_target, crash_on_response)

    with pytest.raises((ZeroDivisionError, ExceptionGroup)):
        doxa.run(study(questions=2000, samples=5, choices_per_request=1))

    assert inspector.status == "failed"
    assert simulator.bill.calls < 5000


@pytest.mark.timeout(60)
@pytest.mark.parametrize(("questions", "stored_count"), [(1, 0), (8, 140)])
def test_a_rejected_cell_is_quarantined_even_if_n_may_be_the_cause(
    simulator, study, questions, stored_count
):
    simulator.configure(max_choices=8, error={"status": 400, "only_for": make_question_text(0)})

    result = doxa.run(study(questions=questions, samples=20))

    assert "Quarantined: question 'q0'" in result.run.reason
    assert result.samples.done == stored_count
