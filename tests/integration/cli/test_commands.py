from importlib.metadata import version

import pytest

import doxa
from doxa.cli.commands import lifecycle
from testkit.studies import PRICES


def test_plan_sends_no_request_and_its_cost_range_contains_the_actual_cost(cli, simulator, study):
    path = study(questions=5, personas=4, samples=50, prices=PRICES)

    plan = cli("plan", path, "--json").json

    assert simulator.bill.requests == 0
    assert (plan["cells"], plan["fewest_calls"], plan["most_calls"]) == (20, 20, 1000)
    assert "describes how things are" in cli("plan", path).out
    cost = cli("run", path, "--json").json["usage"]["cost_usd"]
    assert plan["cost_usd"]["low"] < cost < plan["cost_usd"]["high"]


def test_plan_counts_only_missing_samples(cli, simulator, study):
    cli("run", study(samples=30))
    plan = cli("plan", study(samples=100), "--json").json
    assert (plan["stored"], plan["most_calls"], plan["cost_usd"]) == (120, 280, None)


def test_plan_needs_no_key_and_uses_list_prices_for_an_overridden_model(cli, study):
    plan = cli("plan", study(prices=PRICES), "--model", "anthropic/claude-haiku-4-5", "--json").json
    assert plan["prices"]["source"].startswith("genai-prices")
    assert plan["fewest_calls"] == plan["most_calls"] == 40


def test_run_accepts_several_models(cli, simulator, study):
    results = cli("run", study(), "--model", "simulated/a", "--model", "simulated/b", "--json").json
    assert [result["run"]["model"] for result in results] == ["simulated/a", "simulated/b"]
    assert simulator.bill.samples == 80


def test_missing_key_for_a_later_model_prevents_all_requests(cli, simulator, study):
    rejected = cli("run", study(), "--model", "simulated/a", "--model", "openai/gpt-5.4-mini")
    assert (rejected.status, simulator.bill.requests) == (2, 0)


def test_status_shows_progress_spend_and_pause_reason(cli, simulator, study):
    cli("run", study(prices=PRICES, title="[bold]first"))
    simulator.configure(error={"status": 402, "message": "No credit.\x1b[2J"})
    cli("run", study(title="second", temperature=0.1))

    listing = cli("status").out

    assert "[bold]first" in listing
    assert "40/40" in listing
    assert "$0.000" in listing
    assert "No credit.\\x1b[2J" in listing


def test_status_lists_newest_and_active_runs_unless_all_is_given(
    cli, inspector, simulator, study, monkeypatch
):
    monkeypatch.setattr(lifecycle, "_MAX_LISTED_RUNS", 1)
    for title in ("oldest", "middle", "newest"):
        cli("run", study(title=title), "--fresh")
    with inspector.database.write() as session:
        session.connection().exec_driver_sql("UPDATE run SET status = 'running' WHERE id = 1")

    listing = cli("status").out

    assert [title in listing for title in ("oldest", "middle", "newest")] == [True, False, True]
    assert "--all lists 1 older run." in listing
    assert "middle" in cli("status", "--all").out
    assert len(cli("status", "--json").json["runs"]) == 3


def test_directory_resolves_to_its_study_and_study_file_to_its_run(cli, simulator, study):
    path = study()
    assert "has not been run" in cli("score", path).err
    run_id = cli("run", path.parent, "--json").json["run"]["id"]
    cli("run", path, "--model", "simulated/newer")

    assert cli("score", path, "--json").json["run"]["id"] == run_id
    assert cli("status", path, "--json").json["run"]["id"] == run_id
    assert doxa.score(path).run.id == run_id

    bank = path.with_name("bank.csv")
    bank.write_text(bank.read_text().replace(",1000", ",500"))
    assert "has been edited since it was last run" in cli("score", path).err


def test_export_rejects_an_unsupported_suffix(cli, simulator, study, tmp_path):
    cli("run", study())
    rejected = cli("export", "pilot", "-o", tmp_path / "samples.xlsx")
    assert (rejected.status, "writes no .xlsx" in rejected.err) == (2, True)
    assert not (tmp_path / "samples.xlsx").exists()


def test_version_matches_the_installed_package(cli):
    assert cli("--version").out == f"doxa {version('doxa')}\n"


@pytest.mark.parametrize("command", ["status", "pause", "resume", "cancel", "score"])
def test_unknown_run_exits_with_bad_input(cli, command):
    rejected = cli(command, "nope")
    assert rejected.status == 2
    assert "nope" in rejected.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--samples", "0"], "samples must be at least 1, got 0."),
        (["--samples", "99999999"], "the limit per run is 100,000,000"),
        (["--model", "gpt-5.4-mini"], "provider/model"),
        (["--model", "opnai/gpt-5.4-mini"], "Did you mean 'openai'?"),
    ],
)
def test_invalid_arguments_are_rejected_with_advice(cli, study, arguments, message):
    rejected = cli("run", study(), *arguments)
    assert rejected.status == 2
    assert message in rejected.err


@pytest.mark.parametrize("service", ["worker", "scheduler"])
def test_service_without_a_broker_names_the_variable(cli, service):
    rejected = cli(service)
    assert rejected.status == 2
    assert "DOXA_BROKER_URL" in rejected.err


def test_resume_errors_name_the_relevant_flag(cli, simulator, study):
    cli("plan", study(), "--pilot", 5)
    unknown_model = cli("resume", "pilot", "--use-model", "other")
    cli("cancel", "pilot")
    cancelled = cli("resume", "pilot")

    assert (unknown_model.status, "--use-model: 'other'" in unknown_model.err) == (2, True)
    assert (cancelled.status, "Add --reopen" in cancelled.err) == (1, True)
