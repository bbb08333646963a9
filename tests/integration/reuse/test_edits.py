"""An edited study requests only the samples that the store lacks."""

import pytest

import doxa
from testkit.studies import PRICES, make_question_text, replace_text, write_study

ROTATE = {"option_order": "rotate"}
ALIAS = "test-2027-01-01"


@pytest.fixture
def run_and_bill(simulator):
    """Run a study to completion, and return its result with the number of samples billed."""

    def run_study(path, **options):
        before = simulator.bill.samples
        result = doxa.run(path, progress=False, **options)
        assert result.run.status == "complete", result.run.reason
        return result, simulator.bill.samples - before

    return run_study


def get_shares(result):
    return {question.key: question.shares for question in result.questions}


@pytest.mark.parametrize("options", [{}, {"top": ROTATE}, {"batch": True}], ids=str)
def test_an_added_question_is_billed_a_subset_is_not_and_a_replicate_is_in_full(
    on_both_databases, inspector, simulator, study, run_and_bill, options
):
    first, _ = run_and_bill(study(questions=60, samples=100, **options))

    extended, extended_count = run_and_bill(study(questions=61, samples=100, **options))
    subset, subset_count = run_and_bill(study(questions=20, samples=100, **options))
    replicate, replicate_count = run_and_bill(
        study(questions=61, samples=100, **options), fresh=True
    )

    assert (extended_count, subset_count, replicate_count) == (100, 0, 6100)
    assert [result.samples.reused for result in (extended, subset, replicate)] == [6000, 2000, 0]
    assert get_shares(subset).items() < get_shares(first).items() < get_shares(extended).items()
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_workers_bill_only_the_added_question(simulator, cluster, inspector, study, run_and_bill):
    cluster()
    run_and_bill(study(questions=60, samples=100))

    assert run_and_bill(study(questions=61, samples=100))[1] == 100
    assert run_and_bill(study(questions=62, samples=100, batch=True))[1] == 100
    inspector.assert_consistent()


@pytest.mark.parametrize("batch", [False, True])
def test_the_executor_copies_what_the_command_has_no_time_for(
    inspector, study, run_and_bill, monkeypatch, batch
):
    monkeypatch.setattr("doxa.application.run_submission._REUSE_HEAD_START_SECONDS", -1)
    run_and_bill(study(questions=150, samples=100))

    result, billed_count = run_and_bill(study(questions=151, samples=100, batch=batch))

    assert (billed_count, result.samples.reused) == (100, 15_000)
    assert inspector.fetch_value("SELECT count(*) FROM shard WHERE priority = 3") == 150
    inspector.assert_consistent()


@pytest.mark.parametrize("top", [{}, ROTATE], ids=str)
def test_only_an_added_or_reworded_persona_is_billed(inspector, study, run_and_bill, top):
    run_and_bill(study(questions=5, personas=3, samples=100, top=top))

    _, added_count = run_and_bill(path := study(questions=5, personas=4, samples=100, top=top))
    replace_text(path.with_name("personas.csv"), "house number 1", "flat number 1")
    _, reworded_count = run_and_bill(path)
    _, removed_count = run_and_bill(study(questions=5, personas=2, samples=100, top=top))

    assert (added_count, reworded_count, removed_count) == (500, 500, 0)
    inspector.assert_consistent()


def test_only_an_added_or_reworded_condition_is_billed(study, run_and_bill):
    conditions = {"conditions": ["neutral", "intent_leak", "social_pressure"]}
    run_and_bill(study())

    _, added_count = run_and_bill(study(top=conditions))
    reworded = conditions | {"templates": {"intent_leak": "Please be kind."}}

    assert (added_count, run_and_bill(study(top=reworded))[1]) == (80, 40)


def test_only_the_cells_whose_evidence_changes_are_billed(study, run_and_bill):
    path = study(personas=2, top={"evidence": "evidence.csv"})
    path.with_name("evidence.csv").write_text("question,persona,text\nq0,p0,Cheap\nq1,,Slow\n")
    run_and_bill(path)

    replace_text(path.with_name("evidence.csv"), "Slow", "Fast")

    assert run_and_bill(path)[1] == 20


@pytest.mark.parametrize(
    "change",
    [
        {"temperature": 0.5},
        {"max_output_tokens": 99},
        {"system_role": False},
        {"name": "simulated/other"},
        {"extra_body": {"top_p": 0.5}},
        {"top": {"elicitation": "structured"}},
    ],
    ids=str,
)
def test_a_change_to_how_prompts_are_sent_reuses_nothing(study, run_and_bill, change):
    run_and_bill(study())
    assert run_and_bill(study(**change))[1] == 40


def test_cells_with_equal_prompts_never_share_a_sample(inspector, study, run_and_bill):
    run_and_bill(study(questions=1, samples=100))
    path = study(questions=3, samples=100)
    for number in (1, 2):
        replace_text(path.with_name("bank.csv"), make_question_text(number), make_question_text(0))

    result, billed_count = run_and_bill(path)

    assert (result.samples.reused, billed_count) == (100, 200)
    assert len(set(get_shares(result).values())) == 3


def test_an_edit_stays_in_the_replicate_and_a_new_one_avoids_other_studies(study, run_and_bill):
    run_and_bill(study(samples=100))
    replicate, _ = run_and_bill(study(samples=100), fresh=True)

    edited, edited_count = run_and_bill(study(questions=5, samples=100))
    _, other_count = run_and_bill(study(title="other", samples=100), fresh=True)

    assert get_shares(replicate).items() < get_shares(edited).items()
    assert (edited.run.replicate, edited_count, other_count) == (2, 100, 400)


def test_cost_covers_reused_samples_and_spend_does_not(cli, simulator, study, run_and_bill):
    first, _ = run_and_bill(study(samples=100, prices=PRICES))

    edited, _ = run_and_bill(study(questions=5, samples=100, prices=PRICES))

    assert edited.usage.cost_usd == pytest.approx(simulator.billed_usd)
    status = cli("status", edited.run.id, "--json").json
    assert status["usage"]["spend_usd"] == pytest.approx(
        simulator.billed_usd - first.usage.cost_usd
    )
    assert status["samples"]["reused"] == 400


def test_part_of_a_call_costs_its_input_and_that_part_of_its_output(simulator, study, run_and_bill):
    simulator.configure(reply="A", usd_per_million_tokens=2)
    prices = {"input": 2, "output": 2}
    # At temperature 0, equal choices are not checked with further calls.
    whole, _ = run_and_bill(study(samples=100, prices=prices, temperature=0))

    part, billed_count = run_and_bill(
        study(title="small", samples=25, prices=prices, temperature=0)
    )

    assert billed_count == 0
    assert part.usage.input_tokens == whole.usage.input_tokens
    assert part.usage.output_tokens * 4 == whole.usage.output_tokens
    tokens = part.usage.input_tokens + part.usage.output_tokens
    assert part.usage.cost_usd == pytest.approx(tokens * 2e-6)


def test_a_run_with_nothing_to_request_needs_no_budget_key_or_worker(
    simulator, study, run_and_bill, monkeypatch
):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{simulator.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
    options = {"name": "openai/test", "prices": PRICES}
    run_and_bill(study(**options))
    monkeypatch.delenv("OPENAI_API_KEY")

    assert run_and_bill(study(questions=2, budget_usd=1e-9, **options))[1] == 0


def test_a_budget_counts_only_new_samples(simulator, study, run_and_bill):
    options = {"samples": 100, "prices": PRICES, "max_output_tokens": 10}
    first, _ = run_and_bill(study(questions=60, **options))

    edited = study(questions=61, budget_usd=first.usage.cost_usd / 5, **options)

    assert run_and_bill(edited)[1] == 100


def test_another_answering_model_pauses_the_run_and_is_never_mixed_in(
    cli, inspector, simulator, study, run_and_bill
):
    run_and_bill(study(questions=20))
    simulator.configure(answering_model=ALIAS)

    paused = cli("run", study(questions=21), "--json")
    billed_count = simulator.bill.samples
    switched = cli("resume", "pilot", "--use-model", ALIAS, "--json")

    assert (paused.status, billed_count) == (3, 210)
    assert paused.json["run"]["answering_models"] == ["test"]
    assert switched.json["run"]["answering_models"] == [ALIAS]
    assert (switched.json["samples"]["reused"], simulator.bill.samples) == (0, 410)
    assert run_and_bill(study(questions=22))[1] == 10
    inspector.assert_consistent()


def test_an_edit_keeps_an_output_cap_that_was_raised(simulator, study, run_and_bill):
    simulator.configure(preamble_tokens={"Disagree": 1500, "Agree": 1500})
    first, _ = run_and_bill(study(samples=30))

    edited, billed_count = run_and_bill(study(questions=5, samples=30))

    assert (billed_count, edited.samples.truncated) == (30, 0)
    assert edited.run.variant.max_output_tokens == first.run.variant.max_output_tokens == 8192


def test_distributions_are_reused_exactly(study, run_and_bill):
    top = {"elicitation": "logprobs"} | ROTATE
    first, _ = run_and_bill(study(personas=3, samples=2, top=top))

    subset, billed_count = run_and_bill(study(questions=2, personas=3, samples=2, top=top))

    assert billed_count == 0
    for before, after in zip(first.questions, subset.questions, strict=False):
        assert after.shares == pytest.approx(before.shares)


def test_plan_and_run_say_what_is_reused_what_is_new_and_its_cost(cli, simulator, study):
    first = doxa.run(study(questions=6, personas=2, prices=PRICES))
    path = study(questions=7, personas=3, samples=15, prices=PRICES)
    explanation = (
        "45 samples for 1 new or reworded question; 90 samples for 1 new or reworded persona; "
        "60 samples for known prompts that have too few samples"
    )

    plan, plan_text = doxa.plan(path), cli("plan", path).out
    run_text = cli("run", path).err

    assert (plan.stored, plan.reused, plan.new, plan.previous_run) == (0, 120, 195, first.run.id)
    assert simulator.bill.samples == 120 + 195
    assert plan.cost_usd.low <= simulator.billed_usd - first.usage.cost_usd <= plan.cost_usd.high
    for text in (plan_text, run_text):
        assert f"120 samples from run {first.run.id}" in text
        assert explanation in text
    assert "195 samples to request" in run_text
    assert "Estimated cost: $" in run_text


def test_runs_that_share_samples_are_not_replicates(cli, study, tmp_path, simulator):
    first = doxa.run(study(questions=12, samples=30))
    path = study(questions=12, samples=30)
    replace_text(path.with_name("bank.csv"), make_question_text(0), "Reworded.")
    edited = doxa.run(path)
    copy = doxa.run(write_study(tmp_path / "copy", questions=12, samples=30, title="copy"))

    comparison = doxa.compare(first, copy)
    board = cli("leaderboard", first.run.id, edited.run.id, "--include-simulated", "--json").json

    assert comparison.replicates == []
    assert any("share samples" in warning for warning in comparison.warnings)
    (entry,) = board["boards"][0]["entries"]
    assert (entry["runs"], entry["replicate_sd"]) == ([edited.run.id], None)
    assert "shares samples" in board["excluded"][0]["reasons"][0]
