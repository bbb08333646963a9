import csv
import json

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon

from doxa_core.domain.question import Reference
from doxa_core.domain.question_bank import BankInfo
from doxa_scoring.evaluation import ceilings
from doxa_scoring.pipeline import score_responses
from doxa_scoring.statistics.bootstrap import estimate_score, resample_means
from doxa_scoring.statistics.metrics import add_sps, compute_jsd, compute_kendall_tau
from doxa_scoring.statistics.random_sampling import apportion_counts
from testkit.paths import GSS_DATA, requires_real_data
from testkit.scoring_factories import (
    get_human_shares,
    make_question,
    make_questions,
    make_response_set,
    sample_honest_answers,
)


def score_exact_copy(questions, **options):
    return score_responses(
        make_response_set(questions, [get_human_shares(value) for value in questions], **options)
    )


@pytest.mark.parametrize("counts", [[500, 300, 150, 50], [3, 0, 8], [990, 9, 1], [40, 0]])
def test_ceiling_matches_monte_carlo_half_samples(counts):
    n, shares = sum(counts), np.array(counts) / sum(counts)
    a, b = np.random.default_rng(42).multinomial(n // 2, shares, (2, 1000))
    simulated = jensenshannon(a, b, base=2, axis=1) ** 2
    ceiling = score_exact_copy([make_question("q", shares, n=n)]).anchors.ceiling.value
    assert 1 - ceiling == pytest.approx(simulated.mean(), abs=3 * stats.sem(simulated) + 1e-9)


@pytest.mark.parametrize("size", [1, 7, 79, 81, 400])
@pytest.mark.parametrize("share", [0.001, 0.1, 0.5, 1])
def test_the_expected_jsd_agrees_with_a_sum_over_every_pair_of_samples(size, share):
    chosen = np.arange(size + 1)
    probabilities, shares = (
        stats.binom.pmf(chosen, size, share),
        np.stack([chosen, size - chosen]) / size,
    )
    expected = probabilities @ compute_jsd(shares[:, :, None], shares[:, None, :]) @ probabilities
    actual = ceilings.compute_expected_jsd(np.array([[share], [1 - share]]), np.array([size]))
    assert actual[0] == pytest.approx(expected, rel=5e-4, abs=1e-12)


def test_counts_come_from_shares_by_largest_remainder():
    counts = apportion_counts(np.array([[0.335], [0.335], [0.33]]), np.array([10]))
    assert counts.ravel().tolist() == [4, 3, 3]


def test_raw_counts_set_the_ceiling_and_weighted_totals_do_not():
    def compute_ceiling(**reference):
        references = {"": Reference(shares=(0.5, 0.5), n=100, **reference)}
        question = make_question("q", 2).model_copy(update={"references": references})
        return score_exact_copy([question]).anchors.ceiling.value

    assert (
        compute_ceiling(counts=(10, 10))
        < compute_ceiling()
        == compute_ceiling(counts=(50_000, 50_000))
    )


def test_the_split_half_ceiling_agrees_with_shuffling_respondents():
    random, respondents = np.random.default_rng(0), np.repeat([0, 1, 2], [100, 60, 40])
    halves = random.permuted(np.tile(respondents, (2000, 1)), axis=1).reshape(2000, 2, 100)
    shares = (halves[..., None] == [0, 1, 2]).mean(axis=2)
    expected = 1 - np.abs(shares[:, 0] - shares[:, 1]).sum(axis=1).mean() / 2
    split = score_exact_copy([make_question("q", [0.5, 0.3, 0.2], n=200)]).anchors.split_half
    assert split.ndam == pytest.approx(expected, abs=0.01)
    assert split.sps is None


@pytest.mark.parametrize(
    ("n", "effective", "inferred", "quality"),
    [
        (400, None, False, "high"),
        (399, None, False, "medium"),
        (200, None, False, "medium"),
        (199, None, False, "low"),
        (1000, 150, False, "low"),
        (1000, None, True, "medium"),
    ],
)
def test_ceiling_quality_follows_the_respondent_count(n, effective, inferred, quality):
    references = {"": Reference(shares=(0.6, 0.4), n=n, n_effective=effective)}
    question = make_question("q", 2).model_copy(update={"references": references})
    assert (
        score_exact_copy([question], info=BankInfo(n_inferred=inferred)).anchors.ceiling.quality
        == quality
    )


def test_with_no_n_there_is_no_ceiling_and_no_index():
    result = score_exact_copy(make_questions(6, n=None))
    assert (result.anchors.ceiling, result.anchors.split_half, result.index) == (None, None, None)
    assert result.scores.sps.value == pytest.approx(1)


@pytest.mark.parametrize(("samples", "ndam"), [(30, 0.873), (100, 0.931)])
def test_the_noise_floor_of_four_equal_options(samples, ndam):
    floor = score_exact_copy([make_question("q", [0.25] * 4)], samples=samples).anchors.noise_floor
    assert floor.ndam == pytest.approx(ndam, abs=0.008)


def test_the_random_baseline_agrees_with_many_draws():
    shares = np.array([0.6, 0.3, 0.1])
    simulated = np.random.default_rng(0).multinomial(30, [1 / 3] * 3, 50_000).T / 30
    expected = (
        1 - compute_jsd(simulated, shares[:, None]).mean(),
        (1 + compute_kendall_tau(simulated, shares[:, None]).mean()) / 2,
    )
    random = score_exact_copy([make_question("q", shares)], samples=30).anchors.baselines["random"]
    assert (random.p_dist, random.p_rank) == pytest.approx(expected, abs=0.008)


def test_the_fixed_baselines():
    questions = [
        make_question("a", [0.2, 0.8]),
        make_question("b", [0.6, 0.4]),
        make_question("c", [0.5, 0.3, 0.2]),
    ]
    baselines = score_exact_copy(questions).anchors.baselines
    assert baselines["uniform"].ndam == pytest.approx((0.7 + 0.9 + 5 / 6) / 3)
    assert baselines["first_option"].ndam == pytest.approx((0.2 + 0.6 + 0.5) / 3)
    assert baselines["human_mode"].ndam == pytest.approx((0.8 + 0.6 + 0.5) / 3)
    blind = baselines["question_blind"]
    assert (blind.ndam, blind.questions) == (pytest.approx(0.6), 2)


@requires_real_data
def test_the_null_baselines_on_the_general_social_survey():
    with (GSS_DATA / "respondents.csv").open() as file:
        respondents = list(csv.DictReader(file))
    weights = np.array([float(respondent["wtssps"]) for respondent in respondents])
    questions = []
    for key, variable in list(json.loads((GSS_DATA / "codebook.json").read_text()).items())[8:]:
        codes = np.array([respondent[key] for respondent in respondents])
        offered = sorted(int(code) for code in {*codes, *variable["values"]} if code.isdigit())
        offered = [*map(str, offered)]
        totals = np.array([weights[codes == code].sum() for code in offered])
        refused = weights[np.isin(codes, [".d", ".n", ".s"])].sum()
        n, rate = np.isin(codes, offered).sum(), refused / (refused + totals.sum())
        questions.append(make_question(key, totals / totals.sum(), n=n, refusal_rate=rate))
    low_sample, full = (
        score_exact_copy(questions, samples=samples).anchors for samples in (30, 100)
    )
    assert len(questions) == 69
    assert full.baselines["random"].sps == pytest.approx(0.7995, abs=0.001)
    assert full.baselines["first_option"].sps == pytest.approx(0.683, abs=0.001)
    assert (low_sample.noise_floor.index, full.noise_floor.index) == pytest.approx(
        (76, 88), abs=1.5
    )


def test_the_index_scales_each_dataset_apart_and_counts_them_equally():
    questions = make_questions(30, dataset="large") + make_questions(6, seed=1, dataset="small")
    result = score_responses(make_response_set(questions, sample_honest_answers(questions)))
    for name, dataset_index in result.index.datasets.items():
        part = result.breakdowns["dataset"][name]
        zero = part.anchors.baselines["random"].sps
        expected = 100 * (part.scores.sps.value - zero) / (part.anchors.ceiling.value - zero)
        assert dataset_index.index.value == pytest.approx(expected)
    values = [dataset_index.index.value for dataset_index in result.index.datasets.values()]
    assert result.index.value == pytest.approx(np.mean(values))
    assert result.index.low < result.index.value < result.index.high
    assert (result.index.questions, result.index.rough) == (36, True)


def test_question_order_changes_no_score():
    questions = make_questions(12)
    answers = sample_honest_answers(questions)
    first, other = (
        score_responses(make_response_set(questions, answers)),
        score_responses(make_response_set(questions[::-1], answers[::-1])),
    )
    assert (first.scores, first.index, first.anchors) == (other.scores, other.index, other.anchors)


@pytest.mark.parametrize(
    ("size", "has_interval", "rough"),
    [(4, False, False), (5, True, True), (29, True, True), (30, True, False)],
)
def test_intervals_need_5_questions_and_are_approximate_below_30(size, has_interval, rough):
    sps = score_responses(
        make_response_set(make_questions(size), sample_honest_answers(make_questions(size)))
    ).scores.sps
    assert (sps.low is not None, sps.rough) == (has_interval, rough)


def test_the_bootstrap_agrees_with_scipy():
    values = np.random.default_rng(0).beta(2, 5, 80)
    actual = estimate_score(resample_means(values), 80)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=1).confidence_interval
    assert (actual.low, actual.high) == pytest.approx(expected, abs=0.003)


def test_score_intervals_cover_the_expected_score_of_fresh_questions():
    random, trials, size, samples = np.random.default_rng(0), 2000, 50, 100
    q = random.dirichlet([2] * 4, (trials, size))
    model_shares = (q + random.dirichlet([0.7] * 4, (trials, size))) / 2
    p, q = (np.moveaxis(x, -1, 0) for x in (random.multinomial(samples, model_shares) / samples, q))
    gap = np.abs(random.binomial(samples, 0.03, (trials, size)) / samples - 0.02)
    metrics = {
        "jsd": compute_jsd(p, q),
        "kendall_tau": compute_kendall_tau(p, q),
        "refusal_gap": gap,
    }
    draws = add_sps({name: resample_means(values) for name, values in metrics.items()})
    for name in ("sps", "p_dist", "p_rank", "p_refuse"):
        actual, expected = (
            [estimate_score(value, size) for value in draws[name]],
            draws[name][:, 0].mean(),
        )
        assert 0.92 <= np.mean([value.low <= expected <= value.high for value in actual]) <= 0.98


class TestCeilingCache:
    def test_second_run_on_a_bank_is_a_cache_hit(self, monkeypatch):
        first = score_exact_copy(make_questions(5)).anchors.split_half
        monkeypatch.setattr(ceilings, "_score_disjoint_halves", None)
        assert (
            score_responses(
                make_response_set(make_questions(5), sample_honest_answers(make_questions(5)))
            ).anchors.split_half
            == first
        )

    def test_a_corrected_bank_gets_its_own_ceilings(self):
        small, large = (
            score_exact_copy(make_questions(5, n=n)).anchors.split_half for n in (100, 5000)
        )
        assert small.ndam < large.ndam

    def test_corrupt_entry_is_recomputed(self, tmp_path):
        first = score_exact_copy(make_questions(5))
        (file,) = (tmp_path / "cache").rglob("*.f64")
        file.write_bytes(file.read_bytes()[:-8])
        assert score_exact_copy(make_questions(5)) == first

    def test_unwritable_cache_is_ignored(self, tmp_path):
        (tmp_path / "cache").write_text("a file in place of the directory")
        assert score_exact_copy(make_questions(5)).anchors.split_half.ndam > 0.9
