"""A restored run scores, exports, reparses and resumes like the original."""

import sqlite3
from contextlib import closing

import pytest

import doxa
from testkit.database_inspector import DatabaseInspector
from testkit.processes import wait_until
from testkit.studies import PRICES, make_question_text, replace_text

KEY = "sk-a-secret-key-1234"


@pytest.mark.parametrize(
    ("top", "config"),
    [
        ({"option_order": "rotate", "conditions": ["neutral", "social_pressure"]}, {}),
        ({"elicitation": "logprobs"}, {}),
        ({"elicitation": "verbalized"}, {}),
        ({}, {"copies_choices": True, "faults": {"error": 0.1, "reset": 0.05}}),
        ({}, {"finish_reasons": {"length": 0.05}, "usd_per_million_tokens": 3}),
    ],
    ids=str,
)
def test_a_restored_run_has_the_same_result_and_samples(
    on_both_databases, cli, simulator, study, write_archive, switch_store, top, config
):
    simulator.configure(**config)
    doxa.run(study(questions=3, personas=2, samples=40, top=top, prices=PRICES))
    doxa.run(study(questions=4, personas=2, samples=40, top=top, prices=PRICES))
    result, samples = cli("score", "pilot", "--json").json, cli("export", "pilot").out
    status, archive = cli("status", "pilot", "--json").json, write_archive()
    switch_store()

    assert cli("restore", archive.path).status == 0

    assert cli("reread", "pilot").out.endswith("; 0 changed.\n")
    assert cli("status", "pilot", "--json").json == status
    assert cli("export", "pilot").out == samples
    assert cli("score", "pilot", "--json").json == result == archive.read_records("result.json")[0]


def test_a_reviewer_needs_no_key_and_finds_personas_and_prompts_but_no_key(
    cli, simulator, study, write_archive, switch_store, monkeypatch
):
    monkeypatch.setenv("HOUSE_BASE_URL", f"{simulator.url}/v1?token=url-secret")
    monkeypatch.setenv("HOUSE_API_KEY", KEY)
    simulator.configure(reply=f"A. {KEY} 日本語\0")
    path = study(name="house/test", personas=2)
    result, archive = doxa.run(path), write_archive()
    for name in ("HOUSE_BASE_URL", "HOUSE_API_KEY"):
        monkeypatch.delenv(name)
    samples = cli("export", "pilot", "--format", "jsonl").out
    switch_store()

    cli("restore", archive.path)

    assert doxa.score("pilot") == result
    assert cli("export", "pilot", "--format", "jsonl").out == samples
    assert cli("resume", "pilot").status == 0
    content = b"".join(archive.read_files().values())
    assert not any(text.encode() in content for text in (KEY, "url-secret", str(path.parent)))
    prompts = {
        (row["question"], row["persona"]): row for row in archive.read_records("prompts.jsonl")
    }
    system, user = prompts["q2", "p1"]["messages"]
    assert len(prompts) == 8
    assert "You live at house number 1." in system["content"]
    assert make_question_text(2) in user["content"]


def test_a_reply_with_a_lone_surrogate_is_restored_exactly(
    cli, inspector, simulator, study, write_archive, switch_store
):
    doxa.run(study(questions=1, samples=1))
    with inspector.database.write() as transaction:
        reply = "B \ud83d".encode(errors="surrogatepass")
        transaction.connection().exec_driver_sql("UPDATE sample SET reply = ?", (reply,))
    archive = write_archive()
    switch_store()

    cli("restore", archive.path)

    assert cli("export", "pilot", "--format", "jsonl").json["reply"] == "B \ud83d"


def test_an_archive_of_a_live_run_restores_on_postgresql_and_resumes(
    postgresql, cli, inspector, simulator, spawn, study, write_archive, switch_store
):
    simulator.configure(latency=0.05)
    path = study(questions=50, samples=100, choices_per_request=5, concurrency=8, prices=PRICES)
    process = spawn("run", path)
    wait_until(lambda: inspector.stored_sample_count > 200)
    archive = write_archive()
    assert process.is_running
    process.kill()
    wait_until(lambda: not simulator.bill.in_flight)
    (archived,) = archive.read_records("result.json")
    restored_inspector = DatabaseInspector(switch_store(postgresql.create_database()))

    cli("restore", archive.path)

    restored = cli("score", "pilot", "--json").json
    assert (archived["run"]["status"], restored["run"]["status"]) == ("running", "paused")
    for key in ("samples", "usage", "scores", "questions"):
        assert restored[key] == archived[key]
    billed_count = simulator.configure().samples
    resumed = doxa.run(path)
    assert (resumed.run.id, resumed.run.status) == (archived["run"]["id"], "complete")
    assert simulator.bill.samples - billed_count == 5000 - archived["samples"]["done"]
    with restored_inspector.database:
        restored_inspector.assert_consistent()


def test_open_batches_move_with_the_run(
    cli, inspector, simulator, spawn, study, write_archive, switch_store
):
    simulator.configure(batch_seconds=3600)
    process = spawn("run", study(questions=8, batch=True))
    wait_until(lambda: inspector.fetch_value("SELECT provider_batch_id FROM batch"))
    archive = write_archive()
    process.kill()
    simulator.configure()
    switch_store()

    restored = cli("restore", archive.path)

    assert restored.status == 0, restored.err
    assert cli("resume", "pilot", "--json").json["samples"]["done"] == simulator.bill.samples == 80


def test_a_restored_run_stays_within_its_budget(cli, simulator, study, write_archive, switch_store):
    doxa.run(study(samples=500, prices=PRICES, max_output_tokens=20, budget_usd=0.003))
    archive = write_archive()
    switch_store()

    cli("restore", archive.path)

    assert cli("resume", "pilot").status == 3
    assert simulator.billed_usd <= 0.003


def test_restoring_again_changes_nothing_and_never_hides_newer_samples(
    cli, simulator, study, write_archive, switch_store, tmp_path
):
    doxa.run(study())
    old_path = write_archive().path.rename(tmp_path / "old.zip")
    doxa.run(study(samples=20))
    new_path = write_archive().path
    switch_store()
    cli("restore", old_path)
    status = cli("status", "--json").json

    repeated, newer = cli("restore", old_path), cli("restore", new_path)

    assert (repeated.status, "Nothing was changed" in repeated.out) == (0, True)
    assert (newer.status, "delete it first" in newer.err) == (2, True)
    assert cli("status", "--json").json == status


def test_an_archive_that_was_extracted_and_compressed_again_restores(
    cli, simulator, study, write_archive, switch_store
):
    result, archive = doxa.run(study()), write_archive()
    files = {f"run/{name}": content for name, content in archive.read_files().items()}
    archive.write_files(files | {"__MACOSX/run/._archive.json": b"\0"})
    switch_store()

    cli("restore", archive.path)

    assert doxa.score("pilot") == result


def test_an_edited_study_reuses_a_restored_run(cli, simulator, study, write_archive, switch_store):
    doxa.run(study())
    archive = write_archive()
    switch_store()
    cli("restore", archive.path)

    assert doxa.run(study(questions=5)).samples.reused == 40


def test_a_public_archive_withholds_private_references(
    cli, simulator, study, write_archive, switch_store
):
    path = study(questions=30, samples=30)
    path.with_name("bank.toml").write_text("holdout_percent = 40")
    replace_text(path.with_name("bank.csv"), ",1000", ",98765")
    result, archive = doxa.run(path), write_archive("pilot", "--public")
    switch_store()

    cli("restore", archive.path)

    (public_result,) = archive.read_records("result.json")
    private_keys = {row["key"] for row in public_result["questions"] if not row["human_shares"]}
    assert 5 < len(private_keys) < 25
    for question in archive.read_records("questions.jsonl"):
        assert ("98765" in str(question)) == (question["key"] not in private_keys)
    for before, after in zip(result.questions, doxa.score("pilot").questions, strict=True):
        assert after.shares == before.shares
        assert after.metrics == (None if after.key in private_keys else before.metrics)


@pytest.mark.parametrize("tier", ["gated", "aggregates_only", "citation_only"])
def test_a_public_archive_has_only_the_wording_of_a_restricted_dataset(
    cli, simulator, study, write_archive, switch_store, tier
):
    path = study(questions=6)
    path.with_name("bank.toml").write_text(f'redistribution = "{tier}"')
    doxa.run(path)
    archive = write_archive("pilot", "--public")
    switch_store()

    assert archive.read_records("calls.jsonl") == []
    assert not any(row["references"] for row in archive.read_records("questions.jsonl"))
    assert "0 of 60 samples" in cli("restore", archive.path).out
    assert cli("restore", archive.path).status == 0


def test_the_documented_backup_of_a_live_sqlite_store_has_its_samples(
    inspector, simulator, spawn, study, switch_store, tmp_path
):
    simulator.configure(latency=0.05)
    spawn("run", study(questions=200, concurrency=2))
    stored_count = wait_until(lambda: inspector.stored_sample_count)

    with closing(sqlite3.connect(tmp_path / "doxa.db")) as connection:
        connection.execute(f"VACUUM INTO '{tmp_path / 'backup.db'}'")

    switch_store(f"sqlite:///{tmp_path / 'backup.db'}")
    assert doxa.score("pilot").samples.done >= stored_count
