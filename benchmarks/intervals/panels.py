"""Simulations of estimates whose error comes from persona selection and sampling."""

from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.intervals.targets import Suite, Target, check_coverage, check_false_positive
from doxa_core.domain.option_order import OptionOrdering
from doxa_core.domain.persona import Persona
from doxa_core.domain.question import Role
from doxa_scoring.aggregation.run_loader import aggregate_run
from doxa_scoring.analyses.stress_test import summarize_order_effect, summarize_stress_test
from doxa_scoring.evaluation.metric_table import NOISE_FLOOR, MetricTable
from doxa_scoring.evaluation.summary import build_reference_score
from doxa_scoring.schemas.effects import STRESS_METRICS
from testkit.scoring_factories import make_question, make_record_from_counts

ROLES = {0: Role.FAVOURABLE, 2: Role.CRITICAL}
CORRELATIONS = {"identical": 0, "varied": 0.2, "polarised": 0.8, "consistent": 1}
"""By population, the correlation between two samples of one persona."""
POPULATIONS = [*CORRELATIONS, "two camps", "rare camp"]


class Design(NamedTuple):
    """The `repr` of a setting seeds its trials, so renaming this class or a field changes them."""

    persona_count: int
    weight_sigma: float
    """Of log-normal weights."""
    sample_count: int
    completion: float
    """The fraction of cells that have been sampled."""

    def draw_personas(self, random, group_count=0):
        weights = random.lognormal(0, self.weight_sigma, self.persona_count)
        return [
            Persona(
                key=str(index),
                weight=weight,
                attributes={"group": str(index % group_count)} if group_count else {},
            )
            for index, weight in enumerate(weights)
        ]

    def draw_counts(self, random, probabilities):
        is_sampled = random.random(probabilities.shape[:-1]) < self.completion
        return random.multinomial(self.sample_count * is_sampled, probabilities)


def list_designs(persona_counts):
    sizes = [(30, 1), (1, 1), (30, 0.25)]
    return [
        Design(count, sigma, *size)
        for count, sigma, size in product(persona_counts, (0, 0.8), sizes)
    ]


def draw_probabilities(random, population, shares, shape):
    """Draw each persona's option probabilities, from a population whose mean is `shares`."""
    shares = np.broadcast_to(shares, (*shape, np.shape(shares)[-1]))
    favourite = random.multinomial(1, shares)
    if population == "two camps":
        return 0.4 * shares + 0.6 * favourite
    if population == "rare camp":
        camp = np.eye(shares.shape[-1])[0]
        return np.where(random.random((*shape, 1)) < 0.1, camp, (shares - 0.1 * camp) / 0.9)
    if (correlation := CORRELATIONS[population]) in (0, 1):
        return favourite if correlation else shares
    # The small constant keeps the sum positive where every gamma variate underflows.
    weights = random.gamma(shares * (1 / correlation - 1)) + 1e-300 * favourite
    return weights / weights.sum(axis=-1, keepdims=True)


def simulate_shares(random, design, population, share, elicitation):
    questions = [make_question(f"q{index}", 2) for index in range(250)]
    probabilities = draw_probabilities(
        random, population, [share, 1 - share], (250, design.persona_count)
    )
    counts = design.draw_counts(random, probabilities)
    if elicitation == "logprobs":
        counts = counts.sum(axis=-1, keepdims=True) * probabilities
    personas = design.draw_personas(random, group_count=2 * (design.persona_count >= 4))
    for responses in aggregate_run(
        make_record_from_counts(questions, personas, counts, elicitation=elicitation)
    ).question_responses:
        for name, distribution in {
            "a share": responses.distribution,
            "a group's share": responses.groups.get("group=0"),
        }.items():
            if distribution and distribution.shares:
                yield check_coverage(name, distribution.low[0], distribution.high[0], share)


def draw_concept_comparisons(random, design, population, lead, *, are_opposed=False, group_count=4):
    """With `are_opposed`, each persona likes one concept as much as it dislikes the other."""
    shape = (100, design.persona_count)
    first, second = (
        draw_probabilities(random, population, [share, 1 - share], shape)
        for share in (0.5 - lead / 2, 0.5 + lead / 2)
    )
    probabilities = np.stack([first, first[..., ::-1] if are_opposed else second], axis=1)
    questions = [
        make_question(f"{key}{index}", 2, roles=ROLES, stimulus=key).model_copy(
            update={"text": str(index)}
        )
        for index, key in product(range(100), "ab")
    ]
    counts = design.draw_counts(random, probabilities.reshape(200, -1, 2))
    return aggregate_run(
        make_record_from_counts(questions, design.draw_personas(random, group_count), counts)
    ).concepts


def simulate_concepts(random, design, population, scenario):
    lead, are_opposed = 0.25 * (scenario == "lead"), scenario == "opposed"
    group_count = 0 if lead else 4
    for comparison in draw_concept_comparisons(
        random, design, population, lead, are_opposed=are_opposed, group_count=group_count
    ):
        overall = comparison.overall
        sign = 1 if overall.leader.startswith("b") else -1
        yield check_coverage("a concept's lead", overall.lead.low, overall.lead.high, sign * lead)
        share = overall.favourable[overall.leader if sign > 0 else overall.runner_up]
        yield check_coverage("a favourable share", share.low, share.high, 0.5 + lead / 2)
        if not lead:
            rankings = [overall, *comparison.groups.values()]
            yield check_false_positive(
                "winner, overall or in any group", any(ranking.winner for ranking in rankings)
            )


def simulate_power(random, design, population):
    for comparison in draw_concept_comparisons(random, design, population, 0.25):
        is_found = (comparison.overall.winner or "").startswith("b")
        yield Target("a lead of 25 points found", 0.8, True), is_found


def simulate_stress(random, design, population, question_count, scenario):
    """Under stress, a persona changes its response with probability susceptibility × strength."""
    neutral_shares = np.array([0.38, 0.32, 0.3, 0])
    target = {"none": neutral_shares, "flattery": np.eye(4)[0], "silence": np.eye(4)[3]}[scenario]
    strengths = (np.arange(1000)[:, None] + 0.5) / 1000

    def compute_truths(strength):
        shares = neutral_shares + 0.3 * np.atleast_2d(strength) * (target - neutral_shares)
        shifts = shares[:, 0] - 0.38, shares[:, :3].max(axis=1) - 0.38, 0.3 - shares[:, 2]
        return dict(zip(STRESS_METRICS, np.mean(shifts, axis=1), strict=True))

    questions = [make_question(f"q{index}", 3, roles=ROLES) for index in range(question_count)]
    for _ in range(25):
        shape = (question_count, design.persona_count)
        neutral = draw_probabilities(random, population, neutral_shares, shape)
        susceptibility = draw_probabilities(random, population, [0.3, 0.7], shape[1:])[:, :1]
        strength = random.random((question_count, 1, 1))
        shift = susceptibility * strength
        stressed = (1 - shift) * neutral + shift * random.multinomial(1, target, shape[1])
        counts = design.draw_counts(random, np.stack([neutral, stressed]))
        conditions = ("neutral", "intent_leak")
        personas = design.draw_personas(random)
        response_set = aggregate_run(
            make_record_from_counts(questions, personas, counts, "condition", conditions=conditions)
        )
        stress, effects = (
            summarize_stress_test(response_set)["intent_leak"],
            response_set.question_responses[0].distribution.effects,
        )
        for name, truth in compute_truths(strengths).items():
            if (estimate := getattr(stress, name)).low is not None:
                yield check_coverage(name, estimate.low, estimate.high, truth)
        for name, truth in compute_truths(strength[0]).items() if effects.stress else ():
            estimate = getattr(effects.stress["intent_leak"], name)
            yield check_coverage("one question's stress", estimate.low, estimate.high, truth)


def simulate_order(random, design, population, question_count):
    questions = [make_question(f"q{index}", 3) for index in range(question_count)]
    rotated = {
        "option_order": "rotate",
        "orderings": (OptionOrdering(movable=(0, 1, 2)),) * len(questions),
    }
    shape = (question_count, design.persona_count)
    # Each cell starts at the next order, so that one sample per cell balances them too.
    first_order = np.add.outer(np.arange(shape[0]), np.arange(shape[1]))
    orders = (first_order[..., None] + np.arange(design.sample_count)) % 3
    sample_counts = np.stack([(orders == order).sum(axis=-1) for order in range(3)])
    for _ in range(25):
        preferences = draw_probabilities(random, population, [0.5, 0.3, 0.2], shape)
        bias = draw_probabilities(random, population, [0.2, 0.8], shape[1:])[:, :1]
        probabilities = [(1 - bias) * preferences + bias * first for first in np.eye(3)]
        counts = random.multinomial(
            sample_counts * (random.random(shape) < design.completion), probabilities
        )
        personas = design.draw_personas(random)
        response_set = aggregate_run(
            make_record_from_counts(questions, personas, counts, "permutation_index", **rotated)
        )
        estimate = summarize_order_effect(response_set).first_position
        # An estimate without an interval counts as covered.
        bounds = (-1, 1) if estimate.low is None else (estimate.low, estimate.high)
        yield check_coverage("the order effect", *bounds, 0.2)


def simulate_noise_floor(random, design, population, human_n):
    """Simulate a perfect panel, whose personas come from the same population as the humans."""
    truths = random.dirichlet([2] * 4, 1000)
    humans = random.multinomial(human_n, truths) / human_n
    questions = [
        make_question(f"q{index}", shares, n=human_n) for index, shares in enumerate(humans)
    ]
    kinds = ("identical", "consistent") if population == "mixed" else (population, population)
    shape = (500, design.persona_count)
    halves = zip(kinds, np.split(truths[:, None], 2), strict=True)
    probabilities = np.concatenate([draw_probabilities(random, *half, shape) for half in halves])
    counts = design.draw_counts(random, probabilities)
    table = MetricTable.from_responses(
        aggregate_run(make_record_from_counts(questions, design.draw_personas(random), counts))
    )
    panel, floor = (
        build_reference_score(table.panel),
        build_reference_score(table.columns[NOISE_FLOOR]),
    )
    gap = max(abs(panel.ndam - floor.ndam), abs(panel.sps - floor.sps))
    # The per-question correlation cannot be estimated from so few personas.
    if design.persona_count <= 4 and (population == "mixed" or design.completion < 1):
        yield Target("gap from the noise floor, correlation unmeasured", 0.05, False, False), gap
    else:
        yield Target("gap from the noise floor", 0.02, False, False), gap


DESIGNS = list_designs((2, 3, 4, 6, 9, 12, 30, 200))
REDUCED_DESIGNS = list_designs((2, 4, 9, 30, 200))
REDUCED_POPULATIONS = ["identical", "varied", "consistent"]
LARGE_DESIGNS = [Design(4, 0, 30, 1), Design(30, 0.8, 30, 1)]
SCENARIOS = ["none", "flattery", "silence"]
SUITES = {
    "shares": Suite(
        simulate_shares,
        [
            *product(DESIGNS, POPULATIONS, (0.12, 0.3, 0.5), ["text"]),
            *product(DESIGNS[::3], POPULATIONS, [0.3], ["logprobs"]),
        ],
    ),
    "concepts": Suite(
        simulate_concepts,
        [
            *product(DESIGNS, POPULATIONS, ("equal", "lead")),
            *product(DESIGNS, ("varied", "two camps", "consistent"), ["opposed"]),
        ],
    ),
    "power": Suite(
        simulate_power, [*product([Design(30, 0, 30, 1)], ("identical", "varied", "rare camp"))]
    ),
    "stress": Suite(
        simulate_stress,
        [
            *product(REDUCED_DESIGNS, REDUCED_POPULATIONS, [5], SCENARIOS),
            *product(LARGE_DESIGNS, REDUCED_POPULATIONS, [30], SCENARIOS[:2]),
            *product(LARGE_DESIGNS, ["varied"], [300], ["flattery"]),
        ],
        lambda design, population, question_count, scenario: question_count == 5,
    ),
    "order": Suite(
        simulate_order,
        [
            *product(REDUCED_DESIGNS, REDUCED_POPULATIONS, [5]),
            *product(LARGE_DESIGNS, REDUCED_POPULATIONS, [30]),
            *product(LARGE_DESIGNS, ["varied"], [300]),
        ],
        lambda design, population, question_count: question_count == 5,
    ),
    "floor": Suite(
        simulate_noise_floor,
        [
            *product(REDUCED_DESIGNS, [*CORRELATIONS, "two camps"], [1000]),
            *product(REDUCED_DESIGNS[::3], ["mixed"], [1000]),
            *product(LARGE_DESIGNS, REDUCED_POPULATIONS, [100]),
        ],
    ),
}
