"""Which edits of a study create a new run, and which reuse the stored samples."""

import pytest

import doxa
from doxa_core.parsing.elicitation import ElicitationStrategy
from doxa_core.prompts import default_templates
from doxa_scheduler.planning import compiler
from testkit.studies import PRICES, make_question_text, replace_text


def reverse_rows(path, block_size=1):
    header, *rows = path.read_text().splitlines()
    blocks = [rows[start : start + block_size] for start in range(0, len(rows), block_size)]
    path.write_text("\n".join([header, *(row for block in blocks[::-1] for row in block)]))


def test_raising_samples_requests_only_the_difference(
    on_both_databases, inspector, simulator, study
):
    first = doxa.run(study(samples=30))
    second = doxa.run(study(samples=100))

    assert second.run.id == first.run.id
    assert second.samples.done == simulator.bill.samples == 400
    assert second.usage.calls == simulator.bill.calls == 8
    inspector.assert_consistent()


def test_a_complete_study_is_reported_and_makes_no_call(cli, simulator, study):
    cli("run", study(samples=30))
    before = simulator.bill

    repeated, smaller = cli("run", study(samples=30)), cli("run", study(samples=5), "--json")

    assert repeated.status == 0
    assert "is complete" in repeated.err
    assert smaller.json["samples"]["done"] == 120
    assert simulator.bill == before


def test_fresh_starts_a_replicate_which_is_then_the_one_resumed(simulator, study):
    first, replicate, repeated = doxa.run(study()), doxa.run(study(), fresh=True), doxa.run(study())
    assert first.run.id != replicate.run.id == repeated.run.id
    assert simulator.bill.samples == 80


def test_names_order_weights_references_limits_and_prices_cause_no_call(simulator, study, tmp_path):
    first = doxa.run(study(personas=3))
    path = study(personas=3, title="renamed", concurrency=3, choices_per_request=2, prices=PRICES)
    bank, personas = path.with_name("bank.csv"), path.with_name("personas.csv")
    replace_text(bank, "q1,", "second,")
    replace_text(bank, ",Agree,0.4", ",Agree,0.3")
    replace_text(bank, ",Disagree,0.3", ",Disagree,0.4")
    reverse_rows(bank, block_size=4)
    replace_text(personas, "p0,", "zero,")
    reverse_rows(personas)
    moved = path.parent.rename(tmp_path / "elsewhere") / path.name

    second = doxa.run(moved)

    assert second.samples.reused == simulator.bill.samples == 120
    assert [question.key for question in second.questions] == ["q3", "q2", "second", "q0"]
    for before, after in zip(first.questions, second.questions[::-1], strict=True):
        assert after.shares == pytest.approx(before.shares)
        assert after.human_shares == pytest.approx([0.1, 0.3, 0.4, 0.2])

    replace_text(moved.with_name("personas.csv"), "zero,1,", "zero,50,")
    reweighted = doxa.run(moved)
    assert simulator.bill.samples == 120
    assert reweighted.questions[0].shares != pytest.approx(second.questions[0].shares)


def test_an_upgrade_keeps_the_run_and_its_templates(simulator, study, monkeypatch):
    first = doxa.run(study())
    monkeypatch.setattr(default_templates, "_SYSTEM", "New wording.")
    monkeypatch.setattr(ElicitationStrategy, "default_max_output_tokens", 1)
    monkeypatch.setattr(compiler, "version", lambda _: "99.0")

    extended = doxa.run(study(samples=20))

    assert extended.run.id == first.run.id
    assert extended.usage.input_tokens == 2 * first.usage.input_tokens
    assert extended.samples.truncated == 0


@pytest.mark.parametrize(
    ("file", "old", "new", "reported_field"),
    [
        ("bank.csv", make_question_text(0), "Reworded.", "questions or options"),
        ("bank.csv", ",Agree,", ",Tend to agree,", "questions or options"),
        ("personas.csv", "house number 1", "flat number 1", "personas"),
        ("study.toml", "simulated/test", "simulated/other", "model"),
        ("study.toml", "[model]", "[model]\ntemperature = 0.5", "temperature"),
        ("study.toml", "[model]", "[model]\nmax_output_tokens = 99", "max_output_tokens"),
        ("study.toml", "[model]", '[model]\nbase_url = "{url}/v2"', "address"),
    ],
)
def test_a_change_to_the_requests_creates_a_new_run_and_is_reported(
    cli, simulator, study, file, old, new, reported_field
):
    path = study(personas=2)
    first = cli("run", path, "--json").json["run"]["id"]
    replace_text(path.with_name(file), old, new.format(url=simulator.url))

    second = cli("run", path, "--json")

    assert second.json["run"]["id"] != first
    assert f"differs from {first} in {reported_field}:" in second.err


def test_lowering_samples_on_an_unfinished_run_keeps_the_stored_samples(
    on_both_databases, inspector, simulator, study
):
    options = {"questions": 20, "prices": PRICES, "max_output_tokens": 20}
    stopped = doxa.run(study(samples=300, budget_usd=0.01, **options))
    assert stopped.run.status == "paused"

    lowered = doxa.run(study(samples=10, budget_usd="none", **options))

    assert lowered.run.status == "complete"
    assert lowered.samples.done == lowered.samples.planned <= stopped.samples.done + 200
    assert doxa.run(study(samples=300, **options)).samples.planned == 6000
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)
