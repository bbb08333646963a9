import time

import pytest

import doxa
from doxa_core.coordination.budget_allocation import BudgetRequest
from doxa_core.coordination.checkpoint import commit_checkpoint
from doxa_core.coordination.messages import CheckpointRequest, LeaseOwner
from doxa_core.formats.study_loader import read_study
from doxa_scheduler.planning.compiler import compile_study
from doxa_scheduler.runs.submission import submit_study
from testkit.processes import wait_until
from testkit.studies import PRICES


@pytest.mark.parametrize("choices_per_request", ["auto", 1])
def test_a_run_spends_most_of_its_budget_and_resumes_once_it_is_raised(
    cli, inspector, simulator, study, choices_per_request
):
    options = {
        "questions": 30,
        "samples": 100,
        "choices_per_request": choices_per_request,
        "prices": PRICES,
    }
    options["max_output_tokens"] = 30

    paused = cli("run", study(budget_usd=0.02, **options))

    assert paused.status == 3
    assert "budget of $0.02" in paused.err
    assert 0.019 < simulator.billed_usd <= 0.02

    assert cli("resume", "pilot", "--budget", "0.025").status == 3
    assert 0.024 < simulator.billed_usd <= 0.025
    assert cli("run", study(budget_usd=5, **options)).status == 0
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


@pytest.mark.parametrize("reasoning_tokens", [0, 300])
def test_a_healthy_run_uses_most_of_its_budget_at_the_default_output_cap(
    simulator, study, reasoning_tokens
):
    simulator.configure(reasoning_tokens=reasoning_tokens, reasoning_sigma=0.5)

    doxa.run(study(questions=100, samples=100, prices=PRICES, budget_usd=0.1))

    assert 0.09 < simulator.billed_usd <= 0.1


def test_requests_start_at_one_choice_under_a_budget_and_triple(inspector, simulator, study):
    doxa.run(study(questions=3, samples=128, prices=PRICES, budget_usd=50, concurrency=1))

    choice_counts = [
        count for (count,) in inspector.fetch_rows("SELECT choice_count FROM call ORDER BY number")
    ]
    assert choice_counts == [1, 3, 9, 27, 81, 7, 128, 128]


def test_lost_replies_are_estimated_at_the_mean_and_charged_at_their_worst_case(
    cli, simulator, study
):
    simulator.configure(faults={"reset": 0.2})
    options = {"choices_per_request": 1, "max_output_tokens": 30, "prices": PRICES}

    paused = cli("run", study(questions=30, samples=100, budget_usd=0.08, **options), "--json")

    usage = cli("status", "pilot", "--json").json["usage"]
    assert usage["possibly_billed_calls"] > 50
    assert 0.079 < usage["max_spend_usd"] <= 0.08 * 1.01
    assert simulator.billed_usd == pytest.approx(usage["spend_usd"], rel=0.03)
    reported_usage = paused.json["usage"]
    assert reported_usage["cost_usd"] + reported_usage["possibly_billed_usd"] == pytest.approx(
        usage["spend_usd"]
    )
    assert reported_usage["cost_usd"] + reported_usage["max_possibly_billed_usd"] == pytest.approx(
        usage["max_spend_usd"]
    )
    assert "may have been billed" in paused.err
    assert "at most" in cli("status").out


def test_replies_without_token_counts_are_charged_at_their_worst_case(simulator, study):
    options = {"prices": PRICES, "budget_usd": 2, "questions": 20}
    doxa.run(study(samples=1, **options))
    simulator.configure(reports_usage=False, reasoning_tokens=1000)

    result = doxa.run(study(samples=100, **options))

    assert "budget" in result.run.reason
    assert simulator.billed_usd <= 2


@pytest.mark.parametrize("choices_per_request", ["auto", 1])
def test_a_sigkill_neither_exhausts_nor_exceeds_the_budget(
    cli, inspector, simulator, spawn, study, choices_per_request
):
    simulator.configure(latency=0.2)
    path = study(
        questions=200,
        samples=100,
        prices=PRICES,
        budget_usd=0.15,
        choices_per_request=choices_per_request,
    )
    process = spawn("run", path)
    wait_until(lambda: inspector.stored_sample_count > 150 and simulator.bill.in_flight)
    process.kill()
    simulator.configure()

    assert cli("run", path).status == 3

    assert inspector.fetch_value("SELECT count(*) FROM lease WHERE state = 'lost'") == 1
    assert 0.9 * 0.15 < simulator.billed_usd <= 0.15 * 1.01


def test_calls_that_are_overdue_at_a_sigkill_are_charged_at_their_worst_case(
    cli, inspector, simulator, spawn, study
):
    simulator.configure(latency=0.05)
    path = study(
        questions=20, prices=PRICES, budget_usd=5, timeout=20, choices_per_request=1, concurrency=4
    )
    process = spawn("run", path)
    wait_until(lambda: inspector.stored_sample_count > 10)
    simulator.configure(faults={"hang": 1}, lost_responses_fill_cap=True)
    wait_until(lambda: inspector.fetch_value("SELECT max_output_tokens FROM lease") >= 4 * 1024)
    process.kill()
    simulator.configure()

    cli("run", path)

    usage = cli("status", "pilot", "--json").json["usage"]
    assert usage["spend_usd"] < simulator.billed_usd <= usage["max_spend_usd"]


def test_an_idle_worker_releases_its_allowance(inspector, simulator, spawn, study):
    path = study(questions=2, samples=32, choices_per_request=1, prices=PRICES, budget_usd=0.05)
    other_owner = LeaseOwner(
        "other", submit_study(inspector.database, compile_study(read_study(path))).run.id, "", 3600
    )
    (assignment,) = commit_checkpoint(
        inspector.database, other_owner, CheckpointRequest(1, requested_sample_count=1)
    ).assignments

    spawn("run", path)
    wait_until(lambda: inspector.stored_sample_count == 32)

    request = CheckpointRequest(
        2, held_shard_ids=[assignment.shard_id], budget_request=BudgetRequest(0, 0.04, 0.04)
    )
    wait_until(
        lambda: (
            commit_checkpoint(inspector.database, other_owner, request).budget_grant.allowance_usd
            == 0.04
        )
    )


@pytest.mark.timeout(60)
def test_an_allowance_is_used_even_if_the_next_checkpoint_is_already_due(
    cli, simulator, study, monkeypatch
):
    def commit_slowly(*arguments):
        time.sleep(0.5)
        return commit_checkpoint(*arguments)

    monkeypatch.setattr("doxa_worker.runtime.commit_checkpoint", commit_slowly)

    assert cli("run", study(questions=1, prices=PRICES, budget_usd=1)).status == 0


def test_a_budget_too_small_for_one_call_makes_none(cli, simulator, study):
    assert cli("run", study(prices=PRICES, budget_usd=0.0001)).status == 3
    assert simulator.bill.requests == 0


def test_a_budget_for_an_unpriced_model_is_rejected(cli, simulator, study):
    rejected = cli("run", study(budget_usd=5))
    assert (rejected.status, simulator.bill.requests) == (2, 0)
    assert "model.budget_usd" in rejected.err
    assert "no known price" in rejected.err
