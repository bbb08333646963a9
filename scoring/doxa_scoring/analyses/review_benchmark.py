"""Compares the panel with uniform shares, the corpus prior, its ungrounded run and the ceiling."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from doxa_core.domain.question import Question
from doxa_core.domain.question_bank import BankInfo
from doxa_core.domain.review_split import ReviewSplit, compute_win_probability
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.evaluation.ceilings import SPLIT_COUNT, compute_split_half_ceilings
from doxa_scoring.evaluation.question_metrics import list_referenced_pairs
from doxa_scoring.schemas.review_benchmark import (
    BenchmarkScores,
    QuestionBenchmarkScores,
    ReviewBenchmark,
    Topline,
)
from doxa_scoring.schemas.scores import convert_nan_to_none
from doxa_scoring.statistics.bootstrap import estimate_mean, estimate_mean_difference
from doxa_scoring.statistics.metrics import Columns, Floats, compute_ndam, propagate_nan
from doxa_scoring.statistics.random_sampling import create_generator
from doxa_scoring.statistics.vectorization import DistributionPair, select_rows

_RANDOM_SPLIT_CAVEAT = (
    "Upper bound: under a random split, the training and test reviews are of the same days. "
    "Such a result is never published."
)
_UNKNOWN_ORIGIN_CAVEAT = (
    "Upper bound: the personas or the evidence are not those built from the training reviews, "
    "and may draw on the held-out ones."
)
_TOPLINE_CAVEAT = (
    "Published toplines are outside the headline: people who write reviews are not the general "
    "population."
)


def score_review_benchmark(response_set: ResponseSet) -> ReviewBenchmark | None:
    """Return None unless `response_set` has the questions of exactly one review split."""
    splits = {
        name: info.review_split for name, info in response_set.datasets.items() if info.review_split
    }
    if len(splits) != 1:
        return None
    ((dataset, split),) = splits.items()
    referenced = list_referenced_pairs(response_set)
    if not (pairs := [pair for pair in referenced if pair.question.dataset == dataset]):
        return None
    scores = _score_predictors(pairs, response_set, split)
    toplines = [
        _score_topline(pair, response_set)
        for pair in referenced
        if response_set.is_topline(pair.question)
    ]
    return ReviewBenchmark(
        split=split.facts,
        overall=_summarize_predictors(scores),
        families=_summarize_by_label([pair.question.family for pair in pairs], scores),
        audiences=_summarize_by_label([pair.question.audience for pair in pairs], scores),
        questions=[
            QuestionBenchmarkScores(
                key=pair.question.key,
                test_reviews=split.count_test_reviews(pair.question.key, _get_human_n(pair)),
                ungrounded_shares=response_set.ungrounded_shares.get(pair.question.key),
                **{name: convert_nan_to_none(values[index]) for name, values in scores.items()},
            )
            for index, pair in enumerate(pairs)
        ],
        toplines=toplines,
        caveats=list(_list_caveats(response_set, split, has_toplines=bool(toplines))),
    )


def compute_pairwise_ceiling(first: Sequence[int], second: Sequence[int]) -> float:
    """Return the split-half agreement on the win probability of two apps, given star counts.

    Each app's reviews are split separately.
    """
    star_counts = np.array([first, second])
    if star_counts.sum(axis=1).min() < 2:
        return np.nan
    random = create_generator(star_counts.tobytes())
    halves = np.array(
        [
            random.multivariate_hypergeometric(stars, stars.sum() // 2, SPLIT_COUNT)
            for stars in star_counts
        ]
    )
    complements = star_counts[:, None] - halves
    gaps = compute_win_probability(*halves) - compute_win_probability(*complements)
    return float(1 - np.abs(gaps).mean())


def _score_predictors(
    pairs: Sequence[DistributionPair], response_set: ResponseSet, split: ReviewSplit
) -> Columns:
    def score_lookup(shares_by_key: Mapping[str, Mapping[str, float]]) -> Floats:
        return np.array(
            [_score_shares(pair, _lookup_shares(pair.question, shares_by_key)) for pair in pairs]
        )

    ceiling = compute_split_half_ceilings(pairs)["ndam"].copy()
    for index, pair in enumerate(pairs):
        if stars := split.pairs.get(pair.question.key):
            ceiling[index] = compute_pairwise_ceiling(*stars)
    uniform = [_score_shares(pair, _get_uniform_shares(pair.question)) for pair in pairs]
    return {
        "panel": np.array([_score_shares(pair, pair.distribution.shares) for pair in pairs]),
        "uniform": np.array(uniform),
        "prior": score_lookup(split.priors),
        "ungrounded": score_lookup(response_set.ungrounded_shares),
        "ceiling": ceiling,
    }


def _score_shares(pair: DistributionPair, shares: Sequence[float] | None) -> float:
    if not (shares and pair.reference):
        return np.nan
    return float(compute_ndam(np.array(shares), np.array(pair.reference.shares)))


def _get_human_n(pair: DistributionPair) -> float | None:
    return pair.reference.n if pair.reference else None


def _get_uniform_shares(question: Question) -> list[float]:
    return [1 / len(question.options)] * len(question.options)


def _lookup_shares(
    question: Question, shares_by_key: Mapping[str, Mapping[str, float]]
) -> list[float] | None:
    """Return None if the question's options have changed since `shares_by_key` was computed."""
    by_option = shares_by_key.get(question.key, {})
    if set(by_option) != set(question.option_texts):
        return None
    return [by_option[text] for text in question.option_texts]


def _summarize_predictors(scores: Columns) -> BenchmarkScores:
    panel = scores["panel"]
    pairs = {
        "gain_over_prior": (scores["prior"], panel),
        "gain_over_ungrounded": (scores["ungrounded"], panel),
        "room_under_ceiling": (panel, scores["ceiling"]),
    }
    return BenchmarkScores(
        **{
            name: estimate_mean("ndam", propagate_nan(values, panel))
            for name, values in scores.items()
        },
        **{name: estimate_mean_difference("ndam", *pair) for name, pair in pairs.items()},
    )


def _summarize_by_label(labels: Sequence[str], scores: Columns) -> dict[str, BenchmarkScores]:
    return {
        label: _summarize_predictors(
            select_rows(scores, [index for index, value in enumerate(labels) if value == label])
        )
        for label in sorted(set(labels))
    }


def _score_topline(pair: DistributionPair, response_set: ResponseSet) -> Topline:
    question = pair.question
    source = response_set.datasets.get(question.dataset, BankInfo())
    return Topline(
        key=question.key,
        text=question.text,
        source_url=source.source_url,
        year=source.year,
        country=source.country,
        n=_get_human_n(pair),
        panel=convert_nan_to_none(_score_shares(pair, pair.distribution.shares)),
        uniform=convert_nan_to_none(_score_shares(pair, _get_uniform_shares(question))),
        ungrounded=convert_nan_to_none(
            _score_shares(pair, _lookup_shares(question, response_set.ungrounded_shares))
        ),
        ungrounded_shares=response_set.ungrounded_shares.get(question.key),
    )


def _list_caveats(
    response_set: ResponseSet, split: ReviewSplit, *, has_toplines: bool
) -> Iterator[str]:
    if split.facts.method == "random":
        yield _RANDOM_SPLIT_CAVEAT
    elif response_set.run.upper_bound:
        yield _UNKNOWN_ORIGIN_CAVEAT
    if skipped := split.facts.without_personas:
        yield f"No personas, due to too few training reviews: {', '.join(skipped)}."
    if has_toplines:
        yield _TOPLINE_CAVEAT
