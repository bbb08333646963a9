"""Budgets persist across commands, and every command that spends money reports it."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import doxa
from doxa_worker.flow_control.account_limiter import AccountLimiter
from testkit.processes import wait_until
from testkit.studies import PRICES, write_study

LARGE = {"questions": 40, "samples": 100, "prices": PRICES, "max_output_tokens": 30}
SLOW = {"questions": 20, "samples": 100, "choices_per_request": 1, "concurrency": 1}


@pytest.fixture
def get_budget(cli):
    return lambda: cli("status", "pilot", "--json").json["usage"]["budget_usd"]


def test_resuming_a_study_file_applies_the_budget_added_after_a_pilot(cli, simulator, study):
    cli("plan", study(**LARGE), "--pilot", 20)

    resumed = cli("resume", study(budget_usd=0.01, **LARGE))

    assert resumed.status == 3
    assert "changed from none to $0.0100" in resumed.err
    assert simulator.billed_usd <= 0.01


@pytest.mark.parametrize("study_budget", [{}, {"budget_usd": 30}], ids=["absent", "unchanged"])
def test_command_line_budget_persists_when_the_study_is_run_again(
    cli, simulator, study, study_budget
):
    path = study(**LARGE, **study_budget)
    cli("plan", path, "--pilot", 20)
    assert "to $0.0100" in cli("resume", path, "--budget", 0.01).err

    rerun = cli("run", path)

    assert rerun.status == 3
    assert "Budget: $0.0100" in rerun.err
    assert "not from the study" in rerun.err
    assert "changed" not in rerun.err
    assert simulator.billed_usd <= 0.01
    assert cli("plan", path, "--json").json["budget_usd"] == 0.01


def test_deleting_the_budget_and_prices_from_a_study_keeps_both(cli, get_budget, simulator, study):
    cli("run", study(budget_usd=0.01, **LARGE))
    unpriced = {key: value for key, value in LARGE.items() if key != "prices"}

    assert cli("run", study(**unpriced)).status == 3

    assert get_budget() == 0.01
    assert simulator.billed_usd <= 0.01


@pytest.mark.parametrize("source", ["study", "option"])
def test_budget_none_removes_the_budget(cli, get_budget, simulator, study, source):
    cli("run", study(budget_usd=0.01, **LARGE))

    if source == "study":
        finished = cli("run", study(budget_usd="none", **LARGE))
    else:
        finished = cli("resume", "pilot", "--budget", "none")

    assert (finished.status, get_budget()) == (0, None)
    assert "changed from $0.0100 to none" in finished.err


@pytest.mark.parametrize("budget", ["0", "-1", "nan", "inf", "five"])
def test_invalid_budget_is_rejected(cli, study, budget):
    rejected = cli("resume", "pilot", "--budget", budget)
    assert (rejected.status, f"got {budget!r}" in rejected.err) == (2, True)
    assert "model.budget_usd" in cli("plan", study(budget_usd=budget, prices=PRICES)).err


def test_run_prints_the_cost_range_and_the_budget_before_any_reply(simulator, spawn, study):
    simulator.configure(faults={"hang": 1})
    path = study(budget_usd=5, **LARGE)
    cost = doxa.plan(path).cost_usd

    process = spawn("run", path)
    wait_until(lambda: simulator.bill.requests)

    assert f"Estimated cost: ${cost.low:.4f} to ${cost.high:.2f}" in process.output
    assert "Budget: $5.00." in process.output


def test_ctrl_c_on_a_fresh_run_advises_only_resuming_it(inspector, simulator, spawn, study):
    simulator.configure(latency=0.05)
    process = spawn("run", study(**SLOW), "--fresh")
    wait_until(lambda: inspector.stored_sample_count)

    process.send_signal(signal.SIGINT)

    assert process.wait() == 130
    assert f"`doxa resume {inspector.fetch_value('SELECT public_id FROM run')}`" in process.output
    assert "same command" not in process.output


@pytest.mark.parametrize(("command", "status"), [("cancel", "cancelled"), ("pause", "paused")])
def test_run_from_before_an_edit_is_reported_and_stops_by_study_name(
    cli, inspector, simulator, study, command, status
):
    simulator.configure(latency=0.05)
    first_id = cli("run", study(**SLOW), "--detach").out.strip()
    second = cli("run", study(temperature=0.5, **SLOW), "--detach")
    third = cli("run", study(temperature=0.7, **SLOW), "--detach")

    stopped_by_id = cli(command, third.out.strip())
    stopped_by_name = cli(command, "pilot")

    assert f"Run {first_id} (pilot, simulated/test) is still active" in second.err
    assert f"`doxa cancel {first_id}`" in stopped_by_id.err
    assert f"Run {first_id} is {status}" in stopped_by_name.err
    assert "still active" not in stopped_by_name.err
    assert inspector.fetch_rows("SELECT status FROM run") == [(status,)] * 3
    wait_until(lambda: not inspector.fetch_value("SELECT 1 FROM lease WHERE state = 'held'"))


def test_runs_in_threads_of_one_process_share_a_rate_limit(
    inspector, simulator, tmp_path, monkeypatch
):
    limiter_counts = set()
    share = AccountLimiter.apply_share

    def record_share(account, account_share):
        limiter_counts.add(account_share.limiter_count)
        share(account, account_share)

    monkeypatch.setattr(AccountLimiter, "apply_share", record_share)
    options = {"choices_per_request": 1, "requests_per_minute": 3000}
    paths = [write_study(tmp_path / name, name=f"simulated/{name}", **options) for name in "abc"]

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda path: doxa.run(path, progress=False), paths))

    assert max(limiter_counts) == 3


@pytest.mark.parametrize("option_order", ["written", "rotate"])
@pytest.mark.parametrize("samples", [7, 30, 200])
def test_plan_counts_the_calls_that_a_partial_run_still_needs(
    on_both_databases, cli, simulator, study, option_order, samples
):
    options = LARGE | {"choices_per_request": 20, "top": {"option_order": option_order}}
    cli("run", study(**options | {"samples": 30, "budget_usd": 0.008}))
    path = study(**options | {"samples": samples, "budget_usd": "none"})
    before = simulator.bill

    plan = doxa.plan(path)
    doxa.run(path)

    assert plan.fewest_calls == plan.most_calls == simulator.bill.calls - before.calls
    assert plan.samples - plan.stored == simulator.bill.samples - before.samples
