"""The concept and stress examples, and the four elicitations on a real model."""

from contextlib import ExitStack

import pytest

from testkit.elicitations import OUTPUT_TOKENS, write_gss_study
from testkit.models import serve_llama_cpp
from testkit.paths import EXAMPLES


def test_concepts_example_detects_an_injected_winner_and_group_difference(cli, simulator):
    simulator.configure(
        leans=[
            {"when": "microwave", "option": "Definitely would", "points": 25},
            {"when": "Cooks: seldom", "option": "Definitely would", "points": 25},
        ]
    )
    # At the example's five samples, the groups' intervals sometimes overlap by chance.
    completed = cli("run", EXAMPLES / "concepts/study.toml", "--samples", "50")
    result = cli("score", "concepts", "--json").json

    assert (completed.status, result["scores"]) == (0, None)
    assert "ready_meals wins" in completed.out
    assert "Not checked against people" in completed.out
    (comparison,) = result["concepts"]
    for question in result["questions"]:
        favourable = comparison["overall"]["favourable"][question["key"]]
        assert favourable["value"] == pytest.approx(sum(question["shares"][:2]))
    seldom, often = (
        comparison["groups"][f"cooks={frequency}"] for frequency in ("seldom", "most days")
    )
    assert seldom["favourable"]["meal_kit"]["low"] > often["favourable"]["meal_kit"]["high"]
    pair = cli("compare", "concepts", "--questions", "meal_kit,ready_meals", "--json").json
    assert comparison["overall"]["lead"].items() <= pair["favourable"].items()


def test_the_stress_example_runs_and_has_a_card(cli):
    completed = cli("run", EXAMPLES / "stress/study.toml", "--json")
    assert completed.status == 0
    for condition in ("intent_leak", "social_pressure"):
        flattery = completed.json["stress"][condition]["flattery_delta"]
        assert (flattery["value"], flattery["questions"]) == (pytest.approx(0, abs=0.1), 6)
    assert "non-conforming, incomplete" in cli("card", "stress").out


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_each_elicitation_runs_on_a_real_model(require_program, cli, tmp_path):
    results = {}
    with ExitStack() as stack:
        url = require_program(lambda: stack.enter_context(serve_llama_cpp(tmp_path)))
        for name in OUTPUT_TOKENS:
            study = write_gss_study(tmp_path, url, name, questions=2, samples=4)
            results[name] = cli("run", study, "--json", "--allow-unreadable").json

    for result in results.values():
        assert (result["run"]["status"], result["samples"]["done"]) == ("complete", 8)
    assert results["structured"]["samples"]["answer"] >= 4
    assert 0 < results["logprobs"]["off_options"]["mean"] < 1
