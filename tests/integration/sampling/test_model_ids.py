"""The user chooses which answering model ids count, and can change that choice."""

import pytest

import doxa

ALIAS = "test-2027-01-01"


@pytest.fixture
def paused_on_alias(on_both_databases, cli, simulator, study):
    """Pause a run of 400 samples, after 200 from "test" and 10 from the alias."""
    cli("run", study(questions=20))
    simulator.configure(answering_model=ALIAS)
    return cli("run", study(questions=20, samples=20))


def resume_with_models(cli, *model_ids):
    options = [part for model_id in model_ids for part in ("--use-model", model_id)]
    return cli("resume", "pilot", *options, "--json")


def test_ids_declared_to_be_one_model_give_a_valid_run(paused_on_alias, cli, inspector, simulator):
    assert f"--use-model test --use-model {ALIAS}" in paused_on_alias.err
    assert "--accept-model" not in paused_on_alias.err

    result = resume_with_models(cli, "test", ALIAS)

    assert (result.status, simulator.bill.samples) == (0, 400)
    assert result.json["run"]["are_models_declared_equal"]
    assert "Declared to be one model" in cli("score", "pilot").out


def test_a_declaration_can_be_undone_and_made_again(paused_on_alias, cli, inspector, simulator):
    resume_with_models(cli, "test", ALIAS)
    simulator.configure()

    separated = resume_with_models(cli, "test").json

    assert separated["run"]["answering_models"] == ["test"]
    assert (separated["samples"]["done"], separated["samples"]["left_out"]) == (400, 0)
    assert separated["samples"]["excluded"] == {"other_model": 200}
    inspector.assert_consistent()

    simulator.configure(answering_model=ALIAS)
    billed_count = simulator.bill.samples
    switched = resume_with_models(cli, ALIAS).json

    assert switched["run"]["answering_models"] == [ALIAS]
    assert switched["samples"]["excluded"] == {"other_model": 400}
    assert simulator.bill.samples - billed_count == 200
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_accepting_a_mix_of_models_can_be_undone(paused_on_alias, cli):
    assert not cli("resume", "pilot", "--accept-model", "--json").json["validity"]["valid"]
    assert resume_with_models(cli, "test", ALIAS).json["validity"]["valid"]


def test_a_fallback_that_answered_first_is_replaced_and_no_longer_pauses_the_run(
    cli, inspector, simulator, study
):
    simulator.configure(answering_model="fallback")
    cli("plan", path := study(questions=40, choices_per_request=1), "--pilot", 1)
    simulator.configure()
    assert cli("run", path).status == 3
    simulator.configure(answering_model="fallback", answering_model_share=0.1)

    assert resume_with_models(cli, "test").status == 0

    result = doxa.score("pilot")
    assert (result.run.answering_models, result.samples.left_out) == (("test",), 0)
    assert result.samples.excluded["other_model"] > 10
    inspector.assert_consistent()
    inspector.assert_matches_bill(simulator.bill)


def test_an_id_that_never_answered_is_rejected(paused_on_alias, cli):
    rejected = resume_with_models(cli, "tset")
    assert (rejected.status, "Did you mean 'test'?" in rejected.err) == (2, True)
