import numpy as np
import pytest
from scipy import stats

from doxa_core.domain.outcome import REFUSAL, TRUNCATED, UNPARSED
from doxa_core.domain.persona import Persona
from doxa_scoring.aggregation.distributions import compute_distributions
from doxa_scoring.aggregation.run_loader import aggregate_run
from doxa_scoring.aggregation.tally_aggregator import TallyAggregator
from doxa_scoring.pipeline import score_responses
from doxa_scoring.statistics.contrasts import compute_difference, compute_share
from doxa_scoring.statistics.persona_responses import PersonaResponses
from testkit.scoring_factories import make_question, make_run_record, make_tally_rows


def make_panel(*weights):
    return [Persona(key=f"p{index}", weight=weight) for index, weight in enumerate(weights)]


def score_tallies(questions, personas, rows, **options):
    return score_responses(aggregate_run(make_run_record(questions, personas, rows, **options)))


def test_weight_is_divided_over_answers_and_refusals_but_not_unparsed_samples():
    rows = [(0, 0, 0, 3), (0, 0, REFUSAL, 1), (0, 0, UNPARSED, 50), (0, 1, 1, 10)]
    rows += [(0, 2, TRUNCATED, 5)]
    (row,) = score_tallies([make_question("q", 3)], make_panel(4, 1, 5), rows).questions
    assert row.shares == pytest.approx((3 / 4, 1 / 4, 0))
    assert row.refusal_rate == pytest.approx(1 / 5)
    assert row.unheard_weight == pytest.approx(0.5)
    assert row.n == pytest.approx(25 / (4 * 1 + 10 * 0.01))
    assert (row.samples, row.unreadable, row.thin) == (69, 55, True)


def test_an_exact_copy_of_the_humans_scores_1():
    question = make_question("q", [0.6, 0.3, 0.1], refusal_rate=0.2, roles={2: "nonanswer"})
    rows = [(0, 0, 0, 48), (0, 0, 1, 24), (0, 0, 2, 8), (0, 0, REFUSAL, 20)]
    result = score_tallies([question], make_panel(1), rows)
    assert result.questions[0].human_refusal_rate == pytest.approx(0.2 + 0.8 * 0.1)
    assert result.scores.sps.value == pytest.approx(1)


def test_unanswered_question_is_not_imputed_and_counts_only_if_refused():
    questions = [make_question(key, [0.7, 0.3]) for key in ("answered", "refused", "unread")]
    rows = [(0, 0, 0, 7), (0, 0, 1, 3), (1, 0, REFUSAL, 10), (2, 0, UNPARSED, 10)]
    result = score_tallies(questions, make_panel(1), rows)
    assert [question_result.shares is None for question_result in result.questions] == [
        False,
        True,
        True,
    ]
    assert (result.scores.p_dist.questions, result.scores.p_refuse.questions) == (1, 2)
    assert result.scores.sps.value == pytest.approx((1 + 1 + 0.5) / 3)
    assert result.anchors.baselines["uniform"].questions == 1
    assert "NaN" not in result.model_dump_json()


def test_a_bank_with_no_reference_has_cross_tabs_and_no_scores():
    personas = [Persona(key=plan, attributes={"plan": plan}) for plan in ("free", "paid")]
    result = score_tallies([make_question("q", 2)], personas, [(0, 0, 0, 30), (0, 1, 1, 30)])
    assert result.scores is None
    assert "Not checked against people" in result.notes[0]
    assert result.questions[0].groups["plan=paid"].shares == (0, 1)
    assert result.to_frame(groups=True).share.tolist() == [0.5, 0.5, 1, 0, 0, 1]


@pytest.mark.parametrize("chosen", [0, 1, 17, 40])
def test_one_persona_gets_scipys_wilson_interval(chosen):
    (row,) = score_tallies(
        [make_question("q", 2)], make_panel(1), make_tally_rows([[[chosen, 40 - chosen]]])
    ).questions
    expected = stats.binomtest(chosen, 40).proportion_ci(method="wilson")
    assert (row.low[0], row.high[0]) == pytest.approx(expected, abs=1e-9)


def test_clustered_interval_narrows_with_persona_count():
    widths = []
    for persona_count in (2, 4, 8, 10, 30):
        rows = [(0, index, index % 2, 100) for index in range(persona_count)]
        (row,) = score_tallies(
            [make_question("q", 2)], make_panel(*[1] * persona_count), rows
        ).questions
        assert (row.interval, row.n_effective) == ("personas", persona_count)
        widths.append(row.high[0] - row.low[0])
    assert widths == sorted(widths, reverse=True)
    assert widths[-1] > 0.3


@pytest.mark.parametrize("answered_count", [1, 2, 7])
def test_a_partial_run_has_wider_intervals_than_the_complete_one(answered_count):
    def measure_width(persona_count):
        rows = [(0, index, index % 2, 100) for index in range(persona_count)]
        (row,) = score_tallies([make_question("q", 2)], make_panel(*[1] * 30), rows).questions
        assert row.low[0] < 0.5 < row.high[0]
        return row.high[0] - row.low[0]

    assert measure_width(answered_count) > measure_width(30)


def test_single_persona_interval_reports_its_scope():
    result = score_tallies([make_question("q", 2)], make_panel(1), [(0, 0, 0, 30)])
    assert result.questions[0].interval == "panel"
    assert "only that prompt's sampling" in result.notes[-1]


POPULATIONS = {
    "alike": (lambda random, size: np.full(size, 0.3), 0.3),
    "varied": (lambda random, size: random.beta(2, 3, size), 0.4),
    "polarised": (lambda random, size: random.beta(0.1, 0.1, size), 0.5),
    "wholly polarised": (lambda random, size: random.random(size) < 0.3, 0.3),
    "a rare camp": (lambda random, size: np.where(random.random(size) < 0.1, 1, 0.02), 0.118),
}


@pytest.mark.parametrize("population", POPULATIONS)
@pytest.mark.parametrize(
    ("personas", "samples"), [(2, 100), (5, 30), (12, 100), (40, 10), (150, 1)]
)
def test_share_intervals_cover_the_populations_share(population, personas, samples):
    random, (draw, truth), trials = np.random.default_rng(5), POPULATIONS[population], 600
    counts_of_first = random.binomial(samples, draw(random, (trials, personas)))
    counts = np.stack([counts_of_first, samples - counts_of_first], axis=-1)
    rows = np.column_stack([*np.nonzero(counts), counts[counts > 0]])
    record = make_run_record(
        [make_question("q", 2)] * trials, make_panel(*random.lognormal(0, 0.5, personas)), rows
    )
    aggregator = TallyAggregator(record.design, record.tallies)
    distributions = compute_distributions(aggregator, np.ones(personas, dtype=bool)).values()
    assert (
        np.mean(
            [distribution.low[0] <= truth <= distribution.high[0] for distribution in distributions]
        )
        >= 0.92
    )


def test_homogeneous_panel_interval_matches_independent_samples():
    counts_of_first = np.random.default_rng(1).binomial(5, 0.5, 400)
    rows = make_tally_rows([np.column_stack([counts_of_first, 5 - counts_of_first])])
    (row,) = score_tallies([make_question("q", 2)], make_panel(*[1] * 400), rows).questions
    assert row.high[0] - row.low[0] == pytest.approx(2 * 1.96 * (0.25 / 2000) ** 0.5, rel=0.15)


@pytest.mark.parametrize(("personas", "samples"), [(1, 100), (15, 30), (200, 1)])
def test_the_difference_between_two_concepts_is_covered(personas, samples):
    random, covered, ones = np.random.default_rng(3), [], np.ones(personas)
    for _ in range(500):
        liking = 0.8 * random.beta(0.5, 0.5, personas)
        a, b = (random.binomial(samples, value) / samples for value in (liking, liking + 0.1))
        responses = (
            PersonaResponses(ones * samples, np.array([value, 1 - value]), False, personas > 1)
            for value in (a, b)
        )
        shares = (compute_share(value, np.array([1, 0])) for value in responses)
        difference = compute_difference(*shares).estimate
        covered.append(difference.low <= 0.1 <= difference.high)
    assert 0.92 <= np.mean(covered) <= 0.98
