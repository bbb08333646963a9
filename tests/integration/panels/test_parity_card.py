"""The parity card and its verdict."""

import re
from dataclasses import replace

import pytest

import doxa
from doxa.application.results import create_loader
from doxa_scoring.pipeline import score_for_publication

CONFORMING = {
    "conditions": ["neutral", "intent_leak", "social_pressure"],
    "panel": {"margins": "margins.csv", "size": 2},
    "disclosure": {"tuned_on_bank": False, "system_version": "2.1", "statement": "[b]Ours[/b]"},
}
INFO = 'dataset = "poll"\nverbatim = true\nlanguage = "en"\ncountry = "Ireland"\n'


@pytest.fixture
def card_study(injected_study):
    def write_study(info=INFO, samples=40, **changes):
        path = injected_study(questions=5, samples=samples, top=CONFORMING | changes)
        header, *rows = path.with_name("bank.csv").read_text().splitlines()
        rows = [f"{row},{group}" for group in ("", "sex=male", "sex=female") for row in rows]
        path.with_name("bank.csv").write_text("\n".join([f"{header},group", *rows]))
        path.with_name("bank.toml").write_text(info)
        path.with_name("margins.csv").write_text("attribute,value,share\nsex,male,49\n,female,51")
        return path

    return write_study


def test_conforming_card_has_the_scores_and_the_disclosure(cli, card_study):
    result = cli("run", card_study(), "--json").json
    card = cli("card", "pilot", "--json").json

    assert card == result["card"]
    assert card["conformance"] == {"verdict": "conforming", "missing": [], "reasons": []}
    assert (card["parity"], card["stress"]) == (result["scores"]["ndam"], result["stress"])
    assert [30 <= row["smallest_n"] <= 40 for row in card["groups"]] == [True, True]
    assert [row["n"] for row in card["items"]] == [row["n"] for row in result["questions"]]
    output = cli("card", "pilot").out
    for text in (
        "conforming, SIMULATED",
        "Ireland",
        "System version: 2.1",
        "[b]Ours[/b]",
        "SST/1.0",
    ):
        assert text in output


@pytest.mark.parametrize(
    ("change", "verdict", "why"),
    [
        ({"conditions": ["neutral", "intent_leak"]}, "incomplete", "under social_pressure"),
        ({"samples": 5}, "incomplete", "No subgroup"),
        ({"panel": {"groups": ["sex"]}}, "non-conforming", "declared margins"),
        ({"info": INFO.replace("true", "false")}, "non-conforming", "verbatim"),
        ({"info": "verbatim = true"}, "non-conforming", "field language"),
        ({"option_order": "rotate"}, "non-conforming", "rotated"),
        ({"questions": {"sample": 3}}, "non-conforming", "drops 2 questions"),
        ({"disclosure": {}}, "non-conforming", "not ruled out"),
        ({"disclosure": {"tuned_on_bank": True}}, "non-conforming", "declares tuning"),
    ],
)
def test_each_violation_is_reported_separately(card_study, change, verdict, why):
    conformance = doxa.run(card_study(**change)).card.conformance
    (message,) = conformance.reasons + conformance.missing
    assert conformance.verdict == verdict
    assert why in message


@pytest.mark.parametrize(
    ("role", "figure"), [("favourable", "flattery delta"), ("critical", "criticism floor erosion")]
)
def test_card_with_an_undefined_stress_metric_is_incomplete(card_study, role, figure):
    bank = (path := card_study()).with_name("bank.csv")
    bank.write_text(bank.read_text().replace(role, ""))
    conformance = doxa.run(path).card.conformance
    assert conformance.verdict == "incomplete"
    assert conformance.missing == [f"No {figure}: it needs an option whose `role` is {role}."]


def test_a_published_group_with_no_persona_is_on_the_card(cli, card_study):
    bank = (path := card_study()).with_name("bank.csv")
    rows = [
        row.replace("sex=male", "age=65+")
        for row in bank.read_text().splitlines()
        if "=male" in row
    ]
    bank.write_text("\n".join([bank.read_text(), *rows]))

    group = doxa.run(path).card.groups[-1]

    assert (group.group, group.personas, group.parity) == ("age=65+", 0, None)
    assert re.search(r"age=65\+ +no persona", cli("card", "pilot").out)
    assert "<td>age=65+</td><td>no persona" in cli("report", "pilot", "-o", "-").out


def test_adding_a_disclosure_requests_no_samples(card_study, simulator):
    first = doxa.run(card_study(disclosure={}))
    calls = simulator.bill.calls
    again = doxa.run(card_study())
    assert (again.run.id, simulator.bill.calls) == (first.run.id, calls)
    assert again.card.conformance.verdict == "conforming"


def test_an_unfinished_run_or_a_second_model_does_not_conform(card_study):
    doxa.run(card_study())
    (response_set,) = create_loader().load_all(["pilot"])
    for change, why in (
        ({"incomplete": True}, "unfinished"),
        ({"answering_models": ("a", "b")}, "one configuration"),
    ):
        card = score_for_publication(
            replace(response_set, run=response_set.run.model_copy(update=change))
        ).card
        assert why in card.conformance.reasons[0]


def test_a_public_card_withholds_what_the_result_does(card_study):
    doxa.run(card_study(info=INFO + 'redistribution = "aggregates_only"'))
    public = score_for_publication(*create_loader().load_all(["pilot"]))
    assert {(row.parity, row.human_n) for row in public.card.items} == {(None, None)}
    assert {question.effects for question in public.questions} == {None}
    assert public.card.stress["intent_leak"].flattery_delta.questions == 5
    assert "withheld" in public.card.conformance.reasons[0]


def test_each_dataset_has_its_own_card(cli, injected_study):
    path = injected_study(questions=3, samples=5, top={"conditions": CONFORMING["conditions"]})
    bank = path.with_name("bank.csv")
    rows = zip(bank.read_text().splitlines(), ["dataset", *"aaabbbbbb"], strict=True)
    bank.write_text("\n".join(map(",".join, rows)))
    assert doxa.run(path).card is None

    assert "--dataset with one of: a, b" in cli("card", "pilot").err
    card = cli("card", "pilot", "--dataset", "b", "--json").json
    assert card["stress"]["intent_leak"]["flattery_delta"]["questions"] == len(card["items"]) == 2
