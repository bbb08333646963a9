"""Runs through OpenAI's and Anthropic's batch APIs."""

import httpx
import pytest

import doxa
from doxa_core.formats.study_loader import read_study
from doxa_scheduler.planning.compiler import compile_study
from doxa_scheduler.runs.submission import submit_study
from doxa_worker.batch.clients import AnthropicBatchClient, OpenAIBatchClient
from doxa_worker.batch.clients.base import BatchApiError
from doxa_worker.providers.errors import CallFailure, ErrorAction
from testkit.processes import wait_until
from testkit.studies import PRICES, make_question_text

NEVER_SECONDS = 3600


@pytest.fixture(params=["simulated", "simulated-anthropic"])
def batch_study(request, study):
    defaults = {"questions": 6, "samples": 20, "batch": True, "prices": PRICES}
    return lambda **options: study(name=f"{request.param}/test", **defaults | options)


def test_a_batch_run_costs_half_and_starts_small(
    on_both_databases, inspector, simulator, batch_study
):
    result = doxa.run(batch_study())

    bill = simulator.bill
    inspector.assert_consistent()
    inspector.assert_matches_bill(bill)
    assert result.usage.cost_usd == pytest.approx(
        (bill.input_tokens + 4 * bill.output_tokens) / 2e6
    )
    assert bill.batch_lines == bill.calls
    first, second = inspector.fetch_rows("SELECT line_count FROM batch ORDER BY created_at")
    assert first[0] * 5 == second[0]


def test_a_result_file_keeps_the_batch_price_when_it_is_rescored(cli, simulator, study, tmp_path):
    doxa.run(study(prices=PRICES))
    partly_batched = doxa.run(study(prices=PRICES, samples=30, batch=True)).usage
    cli("export", "pilot", "--format", "json", "-o", tmp_path / "result.json")

    rescored = doxa.score(tmp_path / "result.json").usage

    assert 0 < rescored.batch_calls < rescored.calls
    assert rescored.cost_usd == pytest.approx(partly_batched.cost_usd)


def test_only_failed_and_expired_lines_are_sent_again(inspector, simulator, batch_study):
    simulator.configure(batch_expiry=0.2, faults={"error": 0.05})

    doxa.run(batch_study(choices_per_request=1))

    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)
    assert simulator.bill.batch_lines > simulator.bill.calls == 120


def test_a_missing_batch_is_resubmitted_only_with_give_up_batches(
    cli, inspector, simulator, batch_study
):
    simulator.configure(forgets_batches=True)
    paused = cli("run", batch_study(choices_per_request=1))
    assert (paused.status, "--give-up-batches" in paused.err) == (3, True)
    assert cli("resume", "pilot").status == 3
    lost_line_count = simulator.configure().batch_lines

    result = cli("resume", "pilot", "--give-up-batches", "--json").json

    assert result["usage"]["possibly_billed_calls"] == lost_line_count == 20
    assert result["samples"]["done"] == simulator.bill.batch_lines - lost_line_count == 120
    inspector.assert_consistent()


def test_a_missing_batch_that_reappears_is_not_abandoned(
    cli, inspector, simulator, batch_study, spawn
):
    simulator.configure(forgets_batches=True, batch_seconds=NEVER_SECONDS)
    assert cli("run", batch_study(choices_per_request=1)).status == 3
    simulator.configure(batch_seconds=NEVER_SECONDS)
    process = spawn("resume", "pilot")
    wait_until(lambda: inspector.fetch_value("SELECT 1 FROM batch WHERE NOT is_missing"))
    process.kill()
    simulator.configure()

    assert cli("resume", "pilot", "--give-up-batches").status == 0

    assert simulator.bill.batch_lines == 120
    inspector.assert_matches_bill(simulator.bill)


def test_a_missing_batch_that_reappears_is_kept_if_its_download_fails(
    cli, inspector, simulator, batch_study, monkeypatch
):
    async def fail_download(*_):
        raise BatchApiError(CallFailure(ErrorAction.FAIL, "No access to files."))

    simulator.configure(forgets_batches=True)
    assert cli("run", batch_study(choices_per_request=1)).status == 3
    simulator.configure()
    with monkeypatch.context() as patch:
        for client_class in (OpenAIBatchClient, AnthropicBatchClient):
            patch.setattr(client_class, "download_results", fail_download)
        assert cli("resume", "pilot").status == 1

    assert cli("resume", "pilot", "--give-up-batches").status == 0

    assert simulator.bill.batch_lines == 120
    inspector.assert_matches_bill(simulator.bill)


def test_unordered_results_are_matched_to_their_questions(simulator, batch_study):
    leans = [
        {"when": make_question_text(index), "option": "Agree", "points": 100 - 200 * (index % 2)}
        for index in range(6)
    ]
    simulator.configure(leans=leans)
    result = doxa.run(batch_study(top={"option_order": "rotate"}))
    assert [question.shares[1] for question in result.questions] == [1, 0] * 3


@pytest.mark.parametrize(("limit", "value"), [("max_line_count", 7), ("max_batch_bytes", 4000)])
def test_batches_are_split_at_the_provider_limits(
    inspector, simulator, batch_study, monkeypatch, limit, value
):
    for client_class in (OpenAIBatchClient, AnthropicBatchClient):
        monkeypatch.setattr(client_class, limit, value)

    doxa.run(batch_study(choices_per_request=1))

    assert 5 <= inspector.fetch_value("SELECT max(line_count) FROM batch") <= 10
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


@pytest.mark.parametrize(
    ("config", "call_count"),
    [
        ({"max_choices": 8}, 18),
        ({"max_choices": 1}, 120),
        ({"max_choices": 5, "past_max_choices": "cap"}, 24),
    ],
)
def test_a_limit_on_n_is_learned_from_the_first_batches(
    inspector, simulator, study, config, call_count
):
    simulator.configure(**config)
    assert doxa.run(study(questions=6, samples=20, batch=True)).usage.calls == call_count
    inspector.assert_matches_bill(simulator.bill)


def test_a_batch_too_large_for_the_accounts_queue_is_halved(inspector, simulator, study):
    simulator.configure(batch_queue_lines=30)
    doxa.run(study(questions=6, samples=20, batch=True, choices_per_request=1))
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


@pytest.mark.parametrize(
    ("config", "ready_query"),
    [
        ({"submission_hangs": "before"}, "SELECT 1 FROM batch"),
        ({"submission_hangs": "after"}, "SELECT 1 FROM batch"),
        ({}, "SELECT provider_batch_id FROM batch"),
    ],
    ids=["just before", "during", "just after"],
)
def test_sigkill_around_a_submission_submits_no_batch_twice(
    cli, inspector, simulator, batch_study, spawn, config, ready_query
):
    simulator.configure(batch_seconds=NEVER_SECONDS, **config)
    path = batch_study(choices_per_request=1)
    process = spawn("run", path)
    wait_until(lambda: simulator.bill.submissions and inspector.fetch_value(ready_query))

    process.kill()
    simulator.configure(batch_seconds=0.3)

    assert cli("run", path).status == 0
    assert simulator.bill.batch_lines == 120
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_ambiguous_reconciliation_pauses_until_the_batch_can_be_identified(
    cli, inspector, simulator, study, spawn
):
    simulator.configure(batch_seconds=NEVER_SECONDS, submission_hangs="after")
    path = study(name="simulated-anthropic/test", questions=1, batch=True)
    process = spawn("run", path)
    wait_until(lambda: simulator.bill.batch_lines)
    process.kill()
    simulator.configure(batch_seconds=NEVER_SECONDS)
    params = {"model": "x", "max_tokens": 5, "messages": [{"role": "user", "content": "Hi"}]}
    unrelated_requests = [{"custom_id": f"other-{index}", "params": params} for index in range(10)]
    httpx.post(
        f"{simulator.url}/v1/messages/batches",
        json={"requests": unrelated_requests},
        trust_env=False,
    )

    paused = cli("run", path)

    assert paused.status == 3
    assert "may be any of batch_1, batch_0" in paused.err
    simulator.configure()
    assert cli("resume", "pilot").status == 0
    assert simulator.bill.submissions == 2
    assert inspector.fetch_value("SELECT provider_batch_id FROM batch") == "batch_0"


def test_cancel_cancels_the_batches_and_keeps_what_they_finished(
    cli, inspector, simulator, batch_study, spawn
):
    simulator.configure(batch_seconds=NEVER_SECONDS)
    process = spawn("run", batch_study(choices_per_request=1))
    wait_until(lambda: inspector.fetch_value("SELECT provider_batch_id FROM batch"))
    process.popen.terminate()
    assert process.wait() == 130

    assert cli("cancel", "pilot").status == 0

    assert (inspector.status, inspector.stored_sample_count) == ("cancelled", 10)
    inspector.assert_matches_bill(simulator.bill)


def test_batches_stay_within_the_budget_and_the_run_can_finish_live(
    inspector, simulator, batch_study
):
    options = {"choices_per_request": 1, "max_output_tokens": 20}

    paused = doxa.run(batch_study(budget_usd=0.002, **options))

    assert "budget" in paused.run.reason
    assert 0.0015 < paused.usage.cost_usd <= 0.002
    doxa.run(batch_study(batch=False, budget_usd="none", **options))
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_batches_stay_within_the_budget_when_reasoning_ignores_the_cap(simulator, study):
    simulator.configure(reasoning_tokens=50_000, reasoning_ignores_cap=True)

    result = doxa.run(study(questions=6, samples=100, batch=True, prices=PRICES, budget_usd=2))

    assert "budget" in result.run.reason
    assert 1.5 < simulator.billed_usd / 2 <= 2


def test_a_batch_with_no_usable_reply_pauses_the_run(simulator, batch_study):
    simulator.configure(reply="A" * 1_000_001)

    result = doxa.run(batch_study(questions=40, samples=1, max_output_tokens=1_000_000))

    assert "larger than 1,000,000 bytes" in result.run.reason
    assert (result.run.status, simulator.bill.submissions) == ("paused", 1)


def test_resizing_a_run_with_an_open_batch_requests_no_sample_twice(
    cli, inspector, simulator, batch_study, spawn
):
    doxa.run(batch_study(samples=1, batch=False))
    simulator.configure(batch_seconds=NEVER_SECONDS)
    process = spawn("run", batch_study(choices_per_request=1))
    wait_until(lambda: inspector.fetch_value("SELECT provider_batch_id FROM batch"))
    process.kill()
    simulator.configure(batch_seconds=2)
    for samples in (5, 20):
        submit_study(
            inspector.database,
            compile_study(read_study(batch_study(samples=samples, choices_per_request=1))),
        )

    assert cli("resume", "pilot").status == 0

    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_a_cell_that_every_batch_rejects_is_quarantined_and_named(simulator, batch_study):
    simulator.configure(error={"status": 400, "only_for": make_question_text(2)})
    result = doxa.run(batch_study())
    assert (result.run.status, result.samples.done) == ("paused", 100)
    assert "question 'q2'" in result.run.reason


def test_two_workers_submit_each_batch_once(simulator, cluster, inspector, cli, study):
    simulator.configure(batch_seconds=0.5)
    cluster()
    assert cli("run", study(questions=20, batch=True)).status == 0
    assert (simulator.bill.submissions, simulator.bill.batch_lines) == (2, 20)
    inspector.assert_consistent()


def test_a_provider_with_no_batch_api_is_rejected(cli, study):
    rejected = cli("run", study(name="ollama/test", batch=True))
    assert rejected.status == 2
    assert "model.batch" in rejected.err
