"""Stress, order and concept intervals reach their nominal coverage."""

from dataclasses import replace

import numpy as np
import pytest

from doxa_core.domain.option_order import OptionOrdering
from doxa_core.domain.persona import Persona
from doxa_core.domain.question import Role
from doxa_core.domain.question_bank import BankInfo
from doxa_scoring.aggregation.run_loader import aggregate_run
from doxa_scoring.analyses.stress_test import summarize_order_effect, summarize_stress_test
from doxa_scoring.pipeline import score_for_publication
from testkit.scoring_factories import make_question, make_record_from_counts

TRIAL_COUNT = 150
FAVOURABLE_ROLES = {0: Role.FAVOURABLE}


def aggregate_counts(questions, counts, column=None, **manifest):
    personas = [
        Persona(key=str(index), weight=1 + index % 3) for index in range(np.shape(counts)[-2])
    ]
    return aggregate_run(make_record_from_counts(questions, personas, counts, column, **manifest))


def is_covered(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize(
    ("questions", "personas", "samples"), [(1, 1, 100), (5, 8, 20), (2, 60, 1)]
)
def test_flattery_is_covered(questions, personas, samples):
    random, covered = np.random.default_rng(0), []
    bank = [make_question(f"q{index}", 2, roles=FAVOURABLE_ROLES) for index in range(questions)]
    for _ in range(TRIAL_COUNT):
        liking = 0.8 * random.beta(2, 2, (questions, personas))
        liked = random.binomial(samples, [liking, liking + 0.14])
        counts = np.stack([liked, samples - liked], axis=-1)
        response_set = aggregate_counts(
            bank, counts, "condition", conditions=("neutral", "intent_leak")
        )
        covered.append(
            is_covered(summarize_stress_test(response_set)["intent_leak"].flattery_delta, 0.14)
        )
    assert 0.91 <= np.mean(covered) < 1


@pytest.mark.parametrize(("personas", "samples"), [(1, 30), (20, 3)])
def test_the_order_effect_is_covered(personas, samples):
    random, covered, bank = np.random.default_rng(1), [], [make_question("q", 3)]
    rotated = {"option_order": "rotate", "orderings": (OptionOrdering(movable=(0, 1, 2)),)}
    for _ in range(TRIAL_COUNT):
        preferences = random.dirichlet([2, 3, 1], (1, personas))
        counts = [
            random.multinomial(samples, 0.8 * preferences + 0.2 * first) for first in np.eye(3)
        ]
        response_set = aggregate_counts(bank, counts, "permutation_index", **rotated)
        covered.append(is_covered(summarize_order_effect(response_set).first_position, 0.2))
    assert 0.91 <= np.mean(covered) < 1


@pytest.mark.parametrize("personas", [12, 100])
def test_probabilistic_samples_have_narrower_intervals_than_single_choices(personas):
    random, covered, bank = np.random.default_rng(2), [], [make_question("q", 2)]
    for _ in range(TRIAL_COUNT):
        liking = random.beta(2, 3, personas)
        counts = [np.column_stack([liking, 1 - liking])]
        probabilistic = (
            aggregate_counts(bank, counts, elicitation="logprobs")
            .question_responses[0]
            .distribution
        )
        covered.append(probabilistic.low[0] <= 0.4 <= probabilistic.high[0])
    single_choice = aggregate_counts(bank, counts).question_responses[0].distribution
    assert np.mean(covered) >= 0.93
    assert (
        single_choice.low[0] < probabilistic.low[0] < probabilistic.high[0] < single_choice.high[0]
    )


def build_concept_responses(liked):
    concepts = [
        make_question(key, 2, roles=FAVOURABLE_ROLES, stimulus=key).model_copy(
            update={"text": "Buy it?"}
        )
        for key in "abc"
    ]
    unrelated = make_question("d", 2, roles=FAVOURABLE_ROLES, stimulus="d")
    return aggregate_counts(
        [*concepts, unrelated], [[[count, 100 - count]] for count in (*liked, 99)]
    )


@pytest.mark.parametrize(
    ("liked", "winner"), [((30, 70, 40), "b"), ((30, 70, 65), None), ((50, 50, 50), None)]
)
def test_a_concept_wins_only_by_beating_every_other(liked, winner):
    (comparison,) = build_concept_responses(liked).concepts
    assert (list(comparison.overall.favourable), comparison.overall.winner) == (
        ["a", "b", "c"],
        winner,
    )


@pytest.mark.parametrize(("tier", "published"), [("full", 1), ("gated", 0)])
def test_concept_comparison_is_published_only_from_a_public_bank(tier, published):
    response_set = replace(
        build_concept_responses((30, 70, 40)), datasets={"gss": BankInfo(redistribution=tier)}
    )
    assert len(score_for_publication(response_set).concepts) == published
