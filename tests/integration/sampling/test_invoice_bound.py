"""The simulator's bill stays within the budget, however its responses fail."""

import pytest

import doxa
from testkit.billing_cases import BILLING_CASES, run_billing_case
from testkit.studies import PRICES


@pytest.fixture(params=["in-process", "two Celery workers"])
def in_both_execution_modes(request, simulator):
    if request.param != "in-process":
        request.getfixturevalue("cluster")()


def test_the_bill_stays_within_the_budget(
    in_both_execution_modes, cli, simulator, tmp_path, subtests
):
    """The cases share one cluster, which takes longer to start than a case takes to run."""
    for index, (name, case) in enumerate(BILLING_CASES.items()):
        with subtests.test(name):
            billed_before = simulator.billed_usd
            options = (case.study_options or {}) | {"name": f"simulated/case-{index}"}

            stopped = run_billing_case(
                case._replace(study_options=options), simulator, tmp_path, cli
            )

            billed_usd = simulator.billed_usd - billed_before
            assert stopped.json["run"]["status"] == "paused"
            assert 0 < billed_usd <= case.budget_usd * 1.01
            usage = cli("status", stopped.json["run"]["id"], "--json").json["usage"]
            assert billed_usd <= usage["max_spend_usd"] + 1e-9


def test_a_run_with_no_budget_and_no_usable_reply_pauses_within_15_billed_requests(
    in_both_execution_modes, cli, simulator, study, subtests
):
    for fault, cause, setting in [
        ("hang", "No response within the timeout", "Raise timeout"),
        ("gateway_timeout", "HTTP 504", "gateway's timeout"),
        ("event_stream", "an event stream", "base_url"),
        ("oversized", "larger than 16,000,000 bytes", "choices_per_request"),
        ("reset", "The response was lost", "idle timeout"),
    ]:
        with subtests.test(fault):
            calls_before = simulator.configure(faults={fault: 1}).calls
            options = {"prices": PRICES, "timeout": 0.1 if fault == "hang" else 60}

            paused = cli("run", study(questions=50, samples=100, **options), "--fresh", "--json")

            assert paused.status == 3
            assert simulator.bill.calls - calls_before <= 15
            assert cause in paused.err
            assert setting in paused.err
            usage = paused.json["usage"]
            assert usage["possibly_billed_calls"] >= 10
            assert usage["cost_usd"] is None
            assert usage["max_possibly_billed_usd"] > 0.4


def test_a_smaller_request_succeeds_where_the_size_caused_the_loss(inspector, simulator, study):
    simulator.configure(padding_bytes=125_100)

    result = doxa.run(study(questions=12, samples=128))

    assert result.run.status == "complete"
    choice_counts = inspector.fetch_rows("SELECT status, choice_count FROM call ORDER BY number")
    assert choice_counts[:2] == [("unknown", 128), ("ok", 64)]
    assert result.usage.possibly_billed_calls <= 2


def test_a_result_file_keeps_the_estimate_and_the_upper_bound(cli, simulator, study, tmp_path):
    simulator.configure(faults={"reset": 0.2})
    usage = doxa.run(study(questions=20, prices=PRICES)).usage
    cli("export", "pilot", "--format", "json", "-o", tmp_path / "result.json")

    rescored = doxa.score(tmp_path / "result.json").usage

    assert 0 < usage.possibly_billed_usd < usage.max_possibly_billed_usd
    assert rescored.possibly_billed_usd == pytest.approx(usage.possibly_billed_usd)
    assert rescored.max_possibly_billed_usd == pytest.approx(usage.max_possibly_billed_usd)
