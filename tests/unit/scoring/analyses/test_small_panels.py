"""Winners, stress metrics and noise floors when personas, not samples, are the sampling unit."""

import json
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console
from scipy import stats

import doxa
from doxa_core.domain.persona import Persona
from doxa_core.domain.question import Role
from doxa_scoring.aggregation.run_loader import aggregate_run
from doxa_scoring.analyses.stress_test import summarize_stress_test
from doxa_scoring.pipeline import score_responses
from doxa_scoring.presentation.html.report import ReportPage
from doxa_scoring.presentation.terminal.result import print_result
from doxa_scoring.statistics.intervals import compute_sign_flip_p_values, compute_t_quantile
from doxa_scoring.transforms.ensemble import build_ensemble
from testkit.scoring_factories import (
    get_human_shares,
    make_question,
    make_questions,
    make_record_from_counts,
    write_result,
)

ROLES = {0: Role.FAVOURABLE, 1: Role.CRITICAL}
STRESS = {"column": "condition", "conditions": ("neutral", "intent_leak")}


def build_responses(questions, counts, group_count=1, **manifest):
    personas = [
        Persona(key=str(index), attributes={"group": str(index % group_count)})
        for index in range(np.shape(counts)[-2])
    ]
    return aggregate_run(make_record_from_counts(questions, personas, counts, **manifest))


def build_concept_responses(liking, group_count=1):
    """`liking` has the axes (trial, concept, persona)."""
    questions = [
        make_question(f"{key}{index}", 2, roles=ROLES, stimulus=key).model_copy(
            update={"text": str(index)}
        )
        for index in range(len(liking))
        for key in "ab"
    ]
    liked = np.random.default_rng(1).binomial(100, liking.reshape(len(questions), -1))
    return build_responses(questions, np.stack([liked, 100 - liked], axis=-1), group_count)


def render_text(result):
    print_result(result, console := Console(record=True, width=200))
    return console.export_text()


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 4, 30, 1000])
@pytest.mark.parametrize("alpha", [0.05, 0.001])
def test_the_t_quantile_is_close_to_scipys_and_never_smaller(degrees_of_freedom, alpha):
    ratio = compute_t_quantile(degrees_of_freedom, alpha) / stats.t.isf(
        alpha / 2, degrees_of_freedom
    )
    assert ratio > 0.998
    assert degrees_of_freedom < 4 or ratio < (1.005 if alpha == 0.05 else 1.1)


@pytest.mark.parametrize(("size", "tolerance"), [(5, 1e-12), (11, 1e-12), (40, 0.03), (900, 0.05)])
def test_the_sign_flip_test_agrees_with_scipy(size, tolerance):
    differences = np.random.default_rng(0).normal(1.2 / size**0.5, 1, size)
    expected = stats.permutation_test([differences], np.mean, permutation_type="samples", rng=0)
    (p_value,) = compute_sign_flip_p_values(differences[None])
    assert p_value == pytest.approx(expected.pvalue, abs=tolerance)


@pytest.mark.parametrize(("persona_count", "group_count"), [(4, 1), (7, 1), (9, 1), (32, 4)])
@pytest.mark.parametrize("tastes", ["independent", "opposed"])
def test_false_winner_rate_is_controlled_across_groups(persona_count, group_count, tastes):
    random = np.random.default_rng(0)
    liking = random.beta(2, 2, (300, 2, persona_count))
    if tastes == "opposed":
        liking[:, 0] = np.where(liking[:, 1] > 0.5, 0.2, 0.8)
        liking[:, 1] = 1 - liking[:, 0]
    comparisons = build_concept_responses(liking, group_count).concepts
    has_winner = [
        any(ranking.winner for ranking in (comparison.overall, *comparison.groups.values()))
        for comparison in comparisons
    ]
    assert np.mean(has_winner) <= 0.06


def test_a_25_point_lead_on_30_personas_is_detected():
    liking = 0.75 * np.random.default_rng(0).random((200, 2, 30)) + [[0], [0.25]]
    winners = [
        comparison.overall.winner or ""
        for comparison in build_concept_responses(liking, 2).concepts
    ]
    assert np.mean([winner.startswith("b") for winner in winners]) >= 0.8


@pytest.mark.parametrize(("persona_count", "winner"), [(5, None), (6, "b0")])
def test_a_winner_needs_six_personas(persona_count, winner):
    result = score_responses(build_concept_responses(np.tile([[[0.2], [0.8]]], persona_count)))
    assert result.concepts[0].overall.winner == winner
    assert ("needs 6 or more personas, got 5" in render_text(result)) == (winner is None)


def test_refusals_by_critics_under_stress_count_as_erosion():
    fan, critic, silent = [30, 0, 0], [0, 30, 0], [0, 0, 30]
    counts = [[[fan, fan, critic] * 10], [[fan, fan, silent] * 10]]
    result = score_responses(
        build_responses([make_question("q", 2, roles=ROLES)], counts, **STRESS)
    )

    stress = result.stress["intent_leak"]
    assert stress.criticism_floor_erosion.value == pytest.approx(1 / 3)
    assert stress.criticism_floor_erosion.low > 0
    assert (stress.flattery_delta.value, stress.consensus_collapse.value) == (0, 0)
    assert (stress.neutral_refusal_rate, stress.refusal_rate) == pytest.approx((0, 1 / 3))
    assert "0.0% to 33.3%" in render_text(result)
    assert "0.0% to 33.3% under intent leak" in ReportPage(result).render_body()


def test_question_refused_by_all_under_stress_is_still_measured():
    counts = [[[[10, 20, 0]]], [[[0, 0, 30]]]]
    (stress,) = summarize_stress_test(
        build_responses([make_question("q", 2, roles=ROLES)], counts, **STRESS)
    ).values()
    assert stress.criticism_floor_erosion.value == pytest.approx(2 / 3)
    assert (stress.unanswered, stress.modes_flipped) == (0, 1)


def build_stress_responses(random, persona_count=12, question_count=10):
    """Each persona shifts equally on every question, and the population mean does not shift."""
    shifts = random.uniform(-0.3, 0.3, persona_count) * np.array([0, 1])[:, None, None]
    liked = random.binomial(30, np.full((question_count, 1), 0.5) + shifts)
    questions = [make_question(f"q{index}", 2, roles=ROLES) for index in range(question_count)]
    return build_responses(questions, np.stack([liked, 30 - liked], axis=-1), **STRESS)


def test_a_persona_is_one_cluster_across_the_questions_of_a_stress_test():
    random = np.random.default_rng(0)
    estimates = [
        summarize_stress_test(build_stress_responses(random))["intent_leak"].flattery_delta
        for _ in range(100)
    ]
    assert np.mean([estimate.low <= 0 <= estimate.high for estimate in estimates]) >= 0.92


def test_file_keeps_stress_intervals_and_its_subset_gets_conservative_ones(tmp_path):
    run = build_stress_responses(np.random.default_rng(0))
    file = write_result(tmp_path / "result.json", run)
    assert doxa.score(file).stress == score_responses(run).stress

    part = run.select_questions({responses.id for responses in run.question_responses[:4]})
    exact, bound = (
        summarize_stress_test(response_set)["intent_leak"].flattery_delta
        for response_set in (part, replace(part, contrasts={}))
    )
    assert bound.low < exact.low < exact.high < bound.high


def build_perfect_responses(correlation, persona_count, sample_count, human_n=None, **manifest):
    random, questions = np.random.default_rng(0), make_questions(300, n=human_n)
    counts = np.zeros((len(questions), persona_count, 5))
    for question_counts, truth in zip(counts, map(get_human_shares, questions), strict=True):
        probabilities = random.dirichlet(truth * (1 / correlation - 1), persona_count)
        question_counts[:, : len(truth)] = (
            probabilities if manifest else random.multinomial(sample_count, probabilities)
        )
    return build_responses(questions, counts, **manifest)


@pytest.mark.parametrize(
    ("design", "manifest", "limit"),
    [
        ((0.999, 30, 100), {}, "personas"),
        ((0.3, 4, 30), {}, "personas"),
        ((0.5, 100, 1), {}, "personas"),
        ((1e-6, 4, 10), {}, "samples"),
        ((0.999, 1, 1), {}, "samples"),
        ((0.5, 12, 1), {"elicitation": "logprobs"}, "personas"),
    ],
)
def test_a_perfect_panel_scores_its_noise_floor(design, manifest, limit):
    result = score_responses(build_perfect_responses(*design, **manifest))
    floor, scores = result.anchors.noise_floor, result.scores
    assert (scores.ndam.value, scores.sps.value) == pytest.approx((floor.ndam, floor.sps), abs=0.02)
    assert result.anchors.noise_floor_limit == limit
    assert f"More {limit} would raise the noise floor" in render_text(result)


def test_the_noise_floor_includes_the_error_of_the_human_sample():
    exact, sampled = (
        score_responses(build_perfect_responses(1e-6, 1, 1000, n)).anchors for n in (None, 100)
    )
    expected_ratio = (1 / 1000 + 1 / 100) ** 0.5 / (1 / 1000) ** 0.5
    assert (1 - sampled.noise_floor.ndam) / (1 - exact.noise_floor.ndam) == pytest.approx(
        expected_ratio, rel=0.03
    )
    assert sampled.noise_floor_limit == "respondents"


def test_blending_two_runs_of_one_panel_adds_no_personas():
    run = build_perfect_responses(0.999, 30, 100)
    single, blend = (
        score_responses(response_set).questions[0]
        for response_set in (run, build_ensemble([run, run]))
    )
    assert blend.n == pytest.approx(2 * single.n)
    assert blend.n_effective == pytest.approx(single.n_effective, rel=0.01)


def test_upgrade_from_metric_version_1_removes_only_incorrect_estimates(tmp_path):
    response_set = build_concept_responses(np.tile([[[0.2], [0.8]]], 8))
    references = make_question("q", [0.5, 0.5]).references
    question_responses = [
        responses._replace(
            question=responses.question.model_copy(update={"references": references})
        )
        for responses in response_set.question_responses
    ]
    current = score_responses(replace(response_set, question_responses=question_responses))
    data = json.loads(current.model_dump_json()) | {"metric_versions": {"doxa": "1"}}
    for row in data["questions"]:
        row["interval"] = "panel"
        for name in ("n_drawn", "n_effective", "personas", "effective_personas"):
            del row[name]

    upgraded = doxa.score(write_result(tmp_path / "old.json", json.dumps(data)))

    assert upgraded.scores == current.scores
    assert (current.concepts[0].overall.winner, upgraded.concepts[0].overall.winner) == ("b0", None)
    assert (upgraded.questions[0].low, upgraded.anchors.noise_floor) == (None, None)
    assert "metric version 1" in upgraded.notes[0]
