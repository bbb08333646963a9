import numpy as np
import pytest
from rich.console import Console
from scipy.spatial.distance import jensenshannon

from doxa_core.domain.outcome import UNPARSED
from doxa_core.domain.persona import Persona
from doxa_scoring.aggregation.run_loader import aggregate_run
from doxa_scoring.pipeline import score_responses
from doxa_scoring.presentation.html.report import ReportPage
from doxa_scoring.presentation.terminal.result import print_result
from testkit.scoring_factories import (
    get_human_shares,
    make_question,
    make_questions,
    make_response_set,
    make_run_record,
    make_tally_rows,
)

WOMEN, MEN = [0.8, 0.2], [0.3, 0.7]
GROUPS = {"sex=female": WOMEN, "sex=male": MEN, "age=old": [0.5, 0.5]}
QUESTIONS = [make_question(f"q{index}", [0.55, 0.45], groups=GROUPS) for index in range(6)]
PERSONAS = [Persona(key=sex, attributes={"sex": sex}) for sex in ("Female", "male")]


def compute_scipy_jsd(counts, shares):
    return jensenshannon(counts, shares, base=2) ** 2


def score_counts(*counts, control=False, **options):
    record = make_run_record(
        QUESTIONS, PERSONAS, make_tally_rows([counts] * len(QUESTIONS)), control=control
    )
    return score_responses(aggregate_run(record), **options)


def test_each_group_is_scored_against_its_own_reference():
    result = score_counts([80, 20], [50, 50])
    women, men = result.subgroups.groups
    p_dist = [1, 1 - compute_scipy_jsd([50, 50], MEN)]
    assert result.questions[0].shares == pytest.approx((0.65, 0.35))
    assert [women.scores.p_dist.value, men.scores.p_dist.value] == pytest.approx(p_dist)
    assert (women.personas, women.human_n, women.ceiling.quality) == (1, 1000, "high")
    assert women.noise_floor.ndam == pytest.approx(1 - 0.04 * (2 / np.pi) ** 0.5, abs=0.008)
    assert result.subgroups.p_sub.value == pytest.approx(1 - np.std(p_dist) / np.mean(p_dist))
    assert result.subgroups.p_sub_by_attribute == {"sex": result.subgroups.p_sub}
    assert result.subgroups.unmatched == ["age=old"]
    assert result.subgroups.p_cond is None


def test_control_is_the_headline_and_only_p_cond_clips_negative_gains():
    result = score_counts([50, 50], [80, 20], [60, 40], control=True)
    gains = (
        compute_scipy_jsd([50, 50], WOMEN),
        compute_scipy_jsd([50, 50], MEN) - compute_scipy_jsd([60, 40], MEN),
    )
    assert result.questions[0].shares == (0.5, 0.5)
    assert gains[1] < 0
    assert result.subgroups.p_cond.value == pytest.approx(gains[0] / 2)
    assert result.subgroups.conditioning_gain.value == pytest.approx(np.mean(gains))


def test_a_group_needs_the_declared_minimum_of_samples():
    women, men = score_counts([20, 10], [20, 9]).subgroups.groups
    assert (women.scores.sps.questions, women.below_minimum) == (6, 0)
    assert (men.scores, men.below_minimum) == (None, 6)
    assert score_counts([20, 10], [20, 9], minimum_group_n=29).subgroups.groups[1].scores


def test_one_unparsed_reply_drops_no_question_from_a_group():
    def score_with_unparsed(count):
        rows = [(index, 0, 0, 30) for index in range(6)] + [
            (index, 1, 1, 30 - count) for index in range(6)
        ]
        rows += [(index, 1, UNPARSED, count) for index in range(6)]
        return score_responses(aggregate_run(make_run_record(QUESTIONS, PERSONAS, rows)))

    result = score_with_unparsed(1)
    assert [group.below_minimum for group in result.subgroups.groups] == [0, 0]
    assert result.subgroups.p_sub.questions == 6
    assert [group.smallest_n for group in result.card.groups] == [30, 30, None]
    assert score_with_unparsed(16).subgroups.groups[1].below_minimum == 6


@pytest.mark.parametrize(
    ("sample_counts", "reason"),
    [
        ([(30, 5)] * 6, "needs 2 scored groups, got 1"),
        ([(30, 5), (5, 30)] * 3, "every scored group"),
    ],
)
def test_a_missing_p_sub_has_a_reason(sample_counts, reason):
    rows = make_tally_rows(np.array(sample_counts)[..., None])
    result, console = (
        score_responses(aggregate_run(make_run_record(QUESTIONS, PERSONAS, rows))),
        Console(record=True, width=200),
    )
    print_result(result, console)
    assert result.subgroups.p_sub is None
    assert reason in console.export_text()
    assert reason in ReportPage(result).render_body()


def test_results_are_broken_down_by_the_labels_that_vary():
    questions = [make_question(key, [0.7, 0.3], topic=key[0]) for key in ("a1", "a2", "b1")]
    result = score_responses(make_response_set(questions, [[0.7, 0.3], [0.7, 0.3], [0.5, 0.5]]))
    assert list(result.breakdowns) == ["topic"]
    ndam_by_topic = {
        name: summary.scores.ndam.value for name, summary in result.breakdowns["topic"].items()
    }
    assert ndam_by_topic == pytest.approx({"a": 1, "b": 0.8})


def test_convergence_shows_what_fewer_samples_would_have_scored():
    questions = make_questions(40)
    answers = [get_human_shares(question) for question in questions]
    result = score_responses(make_response_set(questions, answers, samples=3000))
    curve = {point.samples: point.ndam for point in result.convergence}
    assert list(curve) == [5, 10, 30, 100, 300, 1000, 3000]
    assert list(curve.values()) == sorted(curve.values())
    floor = score_responses(make_response_set(questions, answers, samples=30)).anchors.noise_floor
    assert curve[30] == pytest.approx(floor.ndam, abs=0.01)
    assert result.convergence[-1].sps == pytest.approx(result.scores.sps.value)


def test_drift_is_the_distance_between_waves_by_their_gap_in_years():
    waves = {"2018": [0.5, 0.5], "W2 2020": [0.6, 0.4], "2022": [0.8, 0.2]}
    questions = [
        make_question(f"{series}-{wave}", shares, series=series, wave=wave)
        for series in "abcde"
        for wave, shares in waves.items()
    ]
    two, four = score_responses(make_response_set(questions, [[0.5, 0.5]] * 15)).drift
    first, second, third = waves.values()
    assert (two.years, two.pairs, four.years, four.pairs) == (2, 10, 4, 5)
    assert two.jsd.value == pytest.approx(
        (compute_scipy_jsd(first, second) + compute_scipy_jsd(second, third)) / 2
    )
    assert four.jsd.low < four.jsd.value == pytest.approx(compute_scipy_jsd(first, third))
