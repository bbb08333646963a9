"""Simulations of scores whose error comes from question selection.

Each trial draws a bank from a pool of questions. The true value is the score on the entire pool.
"""

import json
from functools import cache
from itertools import product

import numpy as np

from benchmarks.intervals.targets import Suite, check_coverage, check_false_positive
from doxa_core.domain.question import Role
from doxa_scoring.evaluation.metric_table import MetricTable
from doxa_scoring.evaluation.normalized_index import estimate_index
from doxa_scoring.evaluation.private_holdout import check_holdout
from doxa_scoring.evaluation.score_changes import estimate_changes
from doxa_scoring.evaluation.subgroups import estimate_conditioning, estimate_p_sub
from doxa_scoring.evaluation.summary import estimate_scores
from doxa_scoring.presentation.descriptions import SCORE_LABELS
from doxa_scoring.schemas.scores import ScoreEstimate
from doxa_scoring.statistics.bootstrap import estimate_mean, estimate_mean_difference
from testkit.paths import REAL_DATA
from testkit.scoring_factories import make_distribution, make_question, make_response_set

POOL_SIZE = 2000
BATCH_SIZE = 100
COMPARED_SCORES = ("sps", "p_dist", "p_rank", "p_refuse", "ndam")
MODELS = {
    "weak": (0.2, 0),
    "strong": (0.9, 0),
    "refusing": (0.9, 0.05),
}
"""The weight of the human shares in a model's, and the fraction of questions that it refuses."""
PEW_FILE = REAL_DATA / "paired/opinionqa.jsonl"
PEW_MODELS = ["gpt-4o", "claude-3.5-haiku"] if PEW_FILE.exists() else []


@cache
def build_pool(model, seed=0):
    """Return a response set and its metrics. Each `seed` gives 100 new samples per question."""
    random = np.random.default_rng(0)
    if model in MODELS:
        skill, refused_fraction = MODELS[model]
        humans = [random.dirichlet([2] * (2 + index % 4)) for index in range(POOL_SIZE)]
        questions = [
            make_question(f"q{index:04}", shares, refusal_rate=0.02)
            for index, shares in enumerate(humans)
        ]
        model_shares = [skill * q + (1 - skill) * random.dirichlet([0.7] * len(q)) for q in humans]
        refusal_rates = 0.8 * (random.random(POOL_SIZE) < refused_fraction)
    else:
        rows = [json.loads(line) for line in PEW_FILE.read_text().splitlines()]
        questions = [
            make_question(
                row["key"],
                normalize_shares(row["human_shares"]),
                n=row["human_n"],
                roles={4: Role.NONANSWER},
            )
            for row in rows
        ]
        model_shares = [normalize_shares(row["model_shares"][model]) for row in rows]
        refusal_rates = np.zeros(len(rows))
    random = np.random.default_rng([1, seed])
    answers = [
        make_distribution(
            random.multinomial(100, probabilities) / 100, declined=random.binomial(100, rate) / 100
        )
        for probabilities, rate in zip(model_shares, refusal_rates, strict=True)
    ]
    response_set = make_response_set(questions, answers)
    return response_set, MetricTable.from_responses(response_set)


def normalize_shares(shares):
    return np.array(shares) / sum(shares)


def check_estimate(name, estimate, truth):
    if estimate.low is not None:
        yield check_coverage(name, estimate.low, estimate.high, truth.value)


@cache
def score_pool(model):
    _, pool = build_pool(model)
    return estimate_scores(pool.pairs, pool.panel), estimate_index(pool)


def simulate_scores(random, model, question_count):
    (response_set, pool), (truths, true_index) = build_pool(model), score_pool(model)
    for indexes in random.integers(len(pool.pairs), size=(BATCH_SIZE, question_count)):
        bank = pool.select_indexes(indexes)
        scores = estimate_scores(bank.pairs, bank.panel)
        for name, label in SCORE_LABELS.items():
            yield from check_estimate(label, getattr(scores, name), getattr(truths, name))
        yield from check_estimate("the Index", estimate_index(bank), true_index)
        jsd = estimate_mean("jsd", bank.panel["jsd"])
        yield from check_estimate("concordance and drift", jsd, truths.jsd)
        is_flagged = check_holdout(response_set, bank).status == "flagged"
        yield check_false_positive("holdout flag", is_flagged)


@cache
def compare_pools(first_model, second_model):
    """Return both pools concatenated, and the true changes from the first to the second."""
    first, second = build_pool(first_model)[1], build_pool(second_model, seed=1)[1]
    columns = {
        predictor: {
            name: np.append(metrics[name], second.columns[predictor][name]) for name in metrics
        }
        for predictor, metrics in first.columns.items()
    }
    return MetricTable([*first.pairs, *second.pairs], columns), *estimate_changes(first, second)


def simulate_comparisons(random, models, question_count):
    combined, truths, true_index = compare_pools(*models)
    pool_size, is_null = len(combined.pairs) // 2, len(set(models)) == 1
    if is_null:
        true_index = ScoreEstimate(value=0, questions=pool_size)
        truths = dict.fromkeys(truths, true_index)
    for indexes in random.integers(pool_size, size=(BATCH_SIZE, question_count)):
        # Two finite pools of one model still differ, unless their sides are swapped at random.
        sides = random.integers(2, size=question_count) * is_null
        before, after = (
            combined.select_indexes(indexes + pool_size * side) for side in (sides, 1 - sides)
        )
        scores, index = estimate_changes(before, after)
        for name in COMPARED_SCORES:
            yield from check_estimate(
                f"a change in {SCORE_LABELS[name]}", scores[name], truths[name]
            )
        yield from check_estimate("a change in the Index", index, true_index)
        gain = estimate_mean_difference("ndam", before.panel["ndam"], after.panel["ndam"])
        yield from check_estimate("a gain on held-out reviews", gain, truths["ndam"])
        if is_null:
            changes = [change for change in (index, *scores.values()) if change.low is not None]
            is_significant = any(change.low > 0 or change.high < 0 for change in changes)
            yield check_false_positive("clear difference, in any score", is_significant)


def simulate_subgroups(random, group_count, spread, question_count):
    """A JSD is gamma-distributed, with a difficulty that a question has for every group."""
    means = 0.08 * (1 + spread * np.linspace(-1, 1, group_count))[:, None]
    true_p_sub = 1 - means.std() / (1 - means).mean()
    true_gains = 0.08 - means
    for _ in range(BATCH_SIZE):
        difficulty = random.gamma(2, 1 / 2, question_count)
        jsd, control = difficulty * random.gamma(2, 1 / 2, (2, group_count, question_count))
        p_sub = estimate_p_sub(list(means * jsd))
        p_cond, gain = estimate_conditioning(list(0.08 * control - means * jsd))
        yield check_coverage("P_sub", p_sub.low, p_sub.high, true_p_sub)
        yield check_coverage("P_cond", p_cond.low, p_cond.high, np.maximum(0, true_gains).mean())
        yield check_coverage("the signed gain", gain.low, gain.high, true_gains.mean())


QUESTION_COUNTS = (5, 12, 30, 70, 300)
MODEL_PAIRS = [
    *((model, model) for model in (*MODELS, *PEW_MODELS)),
    ("weak", "strong"),
    ("strong", "refusing"),
    *[tuple(PEW_MODELS)] * bool(PEW_MODELS),
]
SUITES = {
    "scores": Suite(
        simulate_scores,
        [*product([*MODELS, *PEW_MODELS], QUESTION_COUNTS)],
        lambda model, question_count: model == "refusing" and question_count <= 12,
    ),
    "comparisons": Suite(
        simulate_comparisons,
        [*product(MODEL_PAIRS, QUESTION_COUNTS)],
        lambda models, question_count: models[0] == "strong" and question_count == 12,
    ),
    "subgroups": Suite(
        simulate_subgroups,
        [*product((2, 10), (0, 0.5), QUESTION_COUNTS)],
        lambda group_count, spread, question_count: question_count == 12,
    ),
}
