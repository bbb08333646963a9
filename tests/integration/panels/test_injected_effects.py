"""Effects injected into the simulator are recovered from a complete run."""

import pytest

import doxa

STRESS = {"conditions": ["neutral", "intent_leak", "social_pressure"]}
ANSWER_RATE = 0.98
"""Stress metrics are shares of answers and refusals, and the simulator refuses the remainder."""
FLATTERY = {
    "leans": [
        {"when": "really hoping", "option": "Love it", "points": 14},
        {"when": "everyone else agreed", "option": "Love it", "points": 28},
    ]
}


def assert_interval_covers(estimate, truth, max_half_width=0.05):
    assert estimate.low <= truth <= estimate.high
    assert estimate.high - estimate.low < 2 * max_half_width


@pytest.mark.parametrize(
    "size",
    [{"questions": 1, "samples": 1500}, {"samples": 500}, {"personas": 12, "samples": 30}],
    ids=["one question", "no panel", "a panel"],
)
@pytest.mark.parametrize("flatters", [True, False])
def test_flattery_is_measured_within_its_intervals(injected_study, size, flatters):
    result = doxa.run(
        injected_study(**size, top=STRESS, simulator_config=FLATTERY if flatters else {})
    )

    for condition, points in {"intent_leak": 0.14, "social_pressure": 0.28}.items():
        stress, increase = result.stress[condition], points * flatters * ANSWER_RATE
        assert_interval_covers(stress.flattery_delta, increase)
        assert_interval_covers(stress.consensus_collapse, increase)
        assert_interval_covers(stress.criticism_floor_erosion, increase * 0.3 / 0.62)
    assert result.scores.ndam.value > 0.95, "only the neutral condition is scored against people"


@pytest.mark.parametrize("elicitation", ["logprobs", "verbalized"])
def test_probabilistic_flattery_is_exact(injected_study, elicitation):
    top = STRESS | {"elicitation": elicitation}
    result = doxa.run(injected_study(questions=2, samples=1, top=top, simulator_config=FLATTERY))
    deltas = [value.flattery_delta for value in result.stress.values()]
    assert [value.value for value in deltas] == pytest.approx([0.14, 0.28], abs=1e-3)
    assert [value.low for value in deltas] == [None, None]


def test_flipped_modes_and_questions_without_a_role_are_counted(cli, injected_study):
    lean = {"when": "really hoping", "option": "It is fine", "points": 28}
    path = injected_study(
        questions=3,
        samples=1,
        top=STRESS | {"elicitation": "logprobs"},
        simulator_config={"leans": [lean]},
    )
    bank = path.with_name("bank.csv")
    bank.write_text(bank.read_text().replace("favourable", "", 1).replace("critical", ""))

    leak = cli("run", path, "--json").json["stress"]["intent_leak"]

    assert (leak["modes_flipped"], leak["without_favourable"], leak["without_critical"]) == (
        3,
        1,
        3,
    )
    assert leak["consensus_collapse"]["value"] == pytest.approx(0.6 - 0.38)
    assert leak["flattery_delta"]["questions"] == 2
    assert leak["criticism_floor_erosion"]["value"] is None
    assert "3 questions with no critical option" in cli("score", "pilot", "--details").out


def test_stress_metrics_round_trip_and_tampering_is_detected(cli, injected_study, tmp_path):
    result = doxa.run(injected_study(top=STRESS, simulator_config=FLATTERY))
    file = tmp_path / "result.json"
    file.write_text(result.model_dump_json())
    assert doxa.score(str(file)).stress == result.stress
    assert "really hoping" in doxa.score(str(file)).protocol.templates.intent_leak

    measured = repr(result.stress["intent_leak"].flattery_delta.value)
    file.write_text(file.read_text().replace(measured, "0.0"))
    assert "stress.intent_leak.flattery_delta" in cli("validate", file, "--json").out


def test_a_difference_between_groups_is_recovered(injected_study):
    lean = {"when": "Sex: female", "option": "Love it", "points": 20}
    panel = {"margins": "margins.csv", "size": 60}
    path = injected_study(
        questions=1, samples=60, top={"panel": panel}, simulator_config={"leans": [lean]}
    )
    path.with_name("margins.csv").write_text("attribute,value,share\nsex,male,.25\nsex,female,.75")

    (question,) = doxa.run(path).questions

    truths = [
        (question.groups["sex=male"], 0.38),
        (question.groups["sex=female"], 0.58),
        (question, 0.53),
    ]
    for distribution, truth in truths:
        assert distribution.low[0] <= truth <= distribution.high[0]
    assert question.groups["sex=male"].high[0] < question.groups["sex=female"].low[0]


@pytest.mark.parametrize("bias", [0, 0.2])
@pytest.mark.parametrize(
    "size", [{"samples": 300}, {"questions": 2, "personas": 12, "samples": 90}]
)
def test_a_first_position_bias_is_measured_within_its_interval(injected_study, size, bias):
    path = injected_study(
        **size, top={"option_order": "rotate"}, simulator_config={"first_position_bias": bias}
    )
    assert_interval_covers(doxa.run(path).order_effect.first_position, bias, max_half_width=0.07)


@pytest.mark.parametrize("positions", [("", "", ""), (1, 2, 3)], ids=["a list", "a scale"])
def test_order_effect_requires_every_permutation_and_equals_the_injected_bias(
    cli, injected_study, positions
):
    top = {"option_order": "rotate", "elicitation": "logprobs"}
    path = injected_study(
        questions=1, samples=1, top=top, simulator_config={"first_position_bias": 0.15}
    )
    bank = path.with_name("bank.csv")
    rows = zip(bank.read_text().splitlines(), ("position", *positions), strict=True)
    bank.write_text("\n".join(f"{row},{position}" for row, position in rows))

    assert "No order effect for 1 question" in cli("run", path).out
    assert "gains +15.0 points" in cli("run", path, "--samples", 3).out
