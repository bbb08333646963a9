"""Studies with the same prompts share samples, and nothing else."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import doxa
from doxa_core.coordination.checkpoint import commit_checkpoint
from doxa_core.coordination.messages import CheckpointRequest, LeaseOwner
from doxa_core.coordination.sample_reuse import reuse_stored_samples
from doxa_core.domain.outcome import ProviderFault
from doxa_core.formats.study_loader import read_study
from doxa_core.storage.repositories.exclusions import Exclusion
from doxa_scheduler.planning.compiler import compile_study
from doxa_scheduler.runs.submission import submit_study
from testkit.processes import wait_until
from testkit.studies import PRICES, replace_text, write_study


def submit_path(inspector, path):
    return submit_study(inspector.database, compile_study(read_study(path))).run


@pytest.mark.parametrize("names", [("us", "uk"), ("pilot", "pilot")], ids=str)
def test_each_study_keeps_its_own_references(cli, simulator, tmp_path, names):
    us = write_study(tmp_path / "us", title=names[0], samples=30)
    uk = write_study(tmp_path / "uk", title=names[1], samples=30)
    replace_text(uk.with_name("bank.csv"), "Strongly agree,0.1", "Strongly agree,0.25")
    replace_text(uk.with_name("bank.csv"), ",Agree,0.4", ",Agree,0.25")
    us_result, uk_result = doxa.run(us), doxa.run(uk)

    assert us_result.scores.sps != uk_result.scores.sps
    assert doxa.score(us) == doxa.run(us) == us_result
    assert doxa.score(uk) == doxa.score(names[1]) == uk_result
    assert simulator.bill.samples == 120


def test_a_colleague_does_not_restart_a_run_that_paused_on_its_budget(
    on_both_databases, cli, inspector, simulator, tmp_path
):
    options = {"questions": 20, "samples": 100, "prices": PRICES, "max_output_tokens": 20}
    mine = write_study(tmp_path / "mine", budget_usd=0.005, **options)
    paused = doxa.run(mine)
    status = cli("status", paused.run.id, "--json").json

    theirs = doxa.run(write_study(tmp_path / "theirs", **options))

    assert (paused.run.status, theirs.run.status) == ("paused", "complete")
    assert cli("status", paused.run.id, "--json").json == status
    assert theirs.samples.reused == paused.samples.done > 0
    assert doxa.run(mine).run.status == "complete"
    assert simulator.bill.samples == 2000
    inspector.assert_consistent()


@pytest.mark.parametrize("is_file_small", [False, True])
def test_a_concurrent_command_with_fewer_samples_does_not_cut_a_run_short(
    on_both_databases, cli, inspector, simulator, spawn, study, is_file_small
):
    simulator.configure(latency=0.3)
    path = study(questions=60, samples=5 if is_file_small else 100, concurrency=4)
    large = spawn("run", path, *["--samples", 100] * is_file_small)
    wait_until(lambda: inspector.stored_sample_count)

    small = cli("run", path, *["--samples", 5] * (not is_file_small), "--json")

    assert (small.status, small.json["samples"]["done"]) == (0, 300)
    assert large.wait() == 0
    assert "6,000 of 6,000" in large.output
    assert doxa.run(path, samples=100).samples.done == simulator.bill.samples == 6000
    inspector.assert_consistent()


def test_a_command_does_not_report_success_if_an_edit_lowers_its_run(
    inspector, simulator, spawn, study
):
    simulator.configure(latency=0.2)
    large = spawn("run", study(questions=60, samples=100, concurrency=2))
    wait_until(lambda: inspector.stored_sample_count)

    doxa.run(study(questions=60, samples=5, concurrency=2))

    assert large.wait() == 3
    assert "from 100 to 5 samples per cell" in large.output


@pytest.mark.parametrize("batches", [(False, False), (True, False), (True, True)], ids=str)
def test_studies_that_run_at_once_request_each_sample_once(
    on_both_databases, inspector, simulator, tmp_path, batches
):
    simulator.configure(latency=0.05, batch_seconds=0.3)
    paths = [
        write_study(tmp_path / str(count), questions=count, personas=2, samples=20, batch=batch)
        for count, batch in zip((40, 50), batches, strict=True)
    ]

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda path: doxa.run(path, progress=False), paths))

    assert [result.samples.done for result in results] == [1600, 2000]
    assert simulator.bill.samples == 2000
    inspector.assert_consistent()


def test_workers_request_each_shared_sample_once(simulator, cluster, cli, inspector, tmp_path):
    cluster()
    simulator.configure(latency=0.1)
    paths = [
        write_study(tmp_path / str(count), questions=count, personas=5, samples=10, concurrency=8)
        for count in (40, 50)
    ]

    cli("run", paths[0], "--detach")
    results = [doxa.run(path) for path in paths[::-1]]

    assert all(0 < result.samples.reused < result.samples.done for result in results)
    assert simulator.bill.samples == 2500
    inspector.assert_consistent()


def test_samples_in_a_batch_that_nothing_collects_are_not_requested_again(
    cli, inspector, simulator, spawn, study
):
    simulator.configure(batch_seconds=3600)
    process = spawn("run", study(batch=True))
    wait_until(lambda: inspector.fetch_value("SELECT provider_batch_id FROM batch"))
    cli("pause", "pilot")
    process.wait()
    first_id = inspector.fetch_value("SELECT public_id FROM run")

    blocked = cli("run", path := study(questions=5))
    simulator.configure()
    cli("resume", first_id)

    assert blocked.status == 3
    assert f"`doxa resume {first_id}`" in blocked.err
    assert doxa.run(path).samples.done == simulator.bill.samples == 50


def test_a_fault_that_is_confirmed_late_also_excludes_the_copies(
    on_both_databases, inspector, simulator, study
):
    doxa.run(study(title="source"))
    copy = submit_path(inspector, study(title="copy"))
    reuse_stored_samples(inspector.database, copy.id)
    owner = LeaseOwner("lease", inspector.fetch_value("SELECT min(id) FROM run"), "", 60)
    exclusions = [Exclusion(ProviderFault.CACHED_RESPONSE, 1, [2, 3, 4])]

    commit_checkpoint(
        inspector.database, owner, CheckpointRequest(1, exclusions=exclusions, is_final=True)
    )

    samples = doxa.score("copy").samples
    assert (samples.done, samples.reused, samples.excluded) == (37, 37, {"cached_response": 3})
    assert doxa.run(study(title="copy")).samples.done == 40
    assert doxa.run(study(title="source")).samples.reused == 3
    inspector.assert_consistent()


@pytest.mark.parametrize("command", ["pause", "cancel"])
def test_a_name_that_two_active_studies_have_stops_neither(cli, inspector, tmp_path, command):
    runs = [submit_path(inspector, write_study(tmp_path / name)) for name in ("mine", "theirs")]

    refused = cli(command, "pilot")

    assert refused.status == 2
    assert all(run.public_id in refused.err for run in runs)
    assert inspector.fetch_rows("SELECT DISTINCT status FROM run") == [("running",)]


def test_a_name_that_two_studies_have_never_resumes_or_scores_the_other_silently(
    cli, inspector, simulator, tmp_path
):
    mine = submit_path(inspector, write_study(tmp_path / "mine"))
    theirs = doxa.run(write_study(tmp_path / "theirs")).run

    resumed, scored = cli("resume", "pilot", "--budget", "none"), cli("score", "pilot")

    assert (resumed.status, mine.public_id in resumed.err) == (2, True)
    assert f"Several studies are named 'pilot'. This is the newest run, {theirs.id}" in scored.err
