import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import jensenshannon

from doxa_scoring.pipeline import score_responses
from doxa_scoring.statistics.metrics import METRICS, DistributionArrays, compute_metrics
from testkit.scoring_factories import make_distribution, make_question, make_response_set

P, Q = [0.5, 0.3, 0.1, 0.1], [0.35, 0.4, 0.2, 0.05]
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def measure_shares(p, q, positions=None):
    p, q = np.array(p, dtype=float), np.array(q, dtype=float)
    positions = np.arange(len(p)) if positions is None else positions
    zero = np.zeros(())
    return compute_metrics(
        DistributionArrays(p, q, zero, zero, np.array(positions, dtype=float), np.zeros_like(p))
    )


@st.composite
def draw_distribution_pair(draw):
    """Use small integer counts, so that ties and zeros are common."""
    size = draw(st.integers(2, 9))
    counts = st.lists(st.integers(0, 6), min_size=size, max_size=size).filter(any).map(np.array)
    return [weights / weights.sum() for weights in (draw(counts), draw(counts))]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ndam", 0.8),
        ("one_minus_mae", 0.9),
        ("jsd", 0.033151),
        ("emd_similarity", 0.916667),
        ("kendall_tau", 0.547723),
        ("spearman_rho", 0.737865),
        ("top_box", 0),
        ("dissent_ratio", 0.833333),
    ],
)
def test_the_worked_example(name, expected):
    assert measure_shares(P, Q)[name] == pytest.approx(expected, abs=1e-6)


def test_the_worked_example_as_a_run():
    scores = score_responses(
        make_response_set([make_question("q", Q)], [make_distribution(P, declined=0.03)])
    ).scores
    assert scores.sps.value == pytest.approx(0.903570, abs=1e-6)
    assert scores.sps.low is None
    assert (scores.parity.below_threshold, scores.parity.share_at_threshold) == (0, 1)


@seeded
@given(draw_distribution_pair())
def test_bounds_symmetry_and_the_link_between_mae_and_ndam(pair):
    p, q = pair
    metrics, swapped = measure_shares(p, q), measure_shares(q, p)
    for name, value in metrics.items():
        lower_bound = -1 if name in ("kendall_tau", "spearman_rho") else 0
        if name != "dissent_ratio_uncapped":
            assert np.isnan(value) or lower_bound <= value <= 1
        if not name.startswith("dissent"):
            assert swapped[name] == pytest.approx(value, abs=1e-12, nan_ok=True)
    assert metrics["one_minus_mae"] == pytest.approx(1 - 2 * (1 - metrics["ndam"]) / len(p))


@seeded
@given(draw_distribution_pair(), st.randoms(use_true_random=False))
def test_the_order_of_the_options_changes_nothing(pair, random):
    p, q = pair
    order = random.sample(range(len(p)), len(p))
    permuted, expected = measure_shares(p[order], q[order], order), measure_shares(p, q)
    np.testing.assert_allclose([*permuted.values()], [*expected.values()], atol=1e-12)


@pytest.mark.filterwarnings("ignore::scipy.stats.ConstantInputWarning")
@pytest.mark.parametrize("size", [2, 3, 5, 12, 200])
def test_vectorized_metrics_agree_with_scipy(size):
    counts = np.random.default_rng(size).integers(0, 4, (2, size, 40)).astype(float)
    counts[:, 0] += counts.sum(axis=1) == 0
    p, q = counts / counts.sum(axis=1, keepdims=True)
    scale = np.arange(size)
    metrics = measure_shares(p, q, scale[:, None])
    for index, (a, b) in enumerate(zip(p.T, q.T, strict=True)):
        expected = {
            "jsd": jensenshannon(a, b, base=2) ** 2,
            "kendall_tau": np.nan_to_num(stats.kendalltau(a, b).statistic),
            "spearman_rho": stats.spearmanr(a, b).statistic,
            "emd_similarity": 1 - stats.wasserstein_distance(scale, scale, a, b) / (size - 1),
        }
        actual = {name: metrics[name][index] for name in expected}
        assert actual == pytest.approx(expected, abs=1e-9, nan_ok=True)


def test_floating_point_error_preserves_ties():
    metrics = measure_shares([0.1 + 0.2, 0.3, 0.3, 0.1], [0.3, 0.3, 0.3, 0.1])
    assert (metrics["kendall_tau"], metrics["spearman_rho"]) == pytest.approx((1, 1))
    assert metrics["top_box"] == pytest.approx(1 / 3)


def test_undefined_metrics_are_nan():
    metrics = measure_shares([0.5, 0.5], [1, 0], [np.nan, 1])
    assert metrics["kendall_tau"] == 0
    undefined = {name for name in METRICS if np.isnan(metrics[name])}
    assert undefined == {
        "spearman_rho",
        "emd_similarity",
        "dissent_ratio",
        "dissent_ratio_uncapped",
    }


def test_emd_follows_the_positions_and_leaves_out_options_off_the_scale():
    metrics = measure_shares([0.2, 0.3, 0, 0.5], [0, 0, 0.9, 0.1], [1, 2, 1.5, np.nan])
    assert metrics["emd_similarity"] == pytest.approx(1 - (0.4 + 0.6) / 2)


def test_dissent_is_capped_and_kept_uncapped():
    metrics = measure_shares([0.6, 0.4], [0.8, 0.2])
    assert (metrics["dissent_ratio"], metrics["dissent_ratio_uncapped"]) == pytest.approx((1, 2))
