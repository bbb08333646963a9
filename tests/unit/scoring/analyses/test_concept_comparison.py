"""`doxa compare --questions` and a result's concept test report the same estimate."""

import numpy as np
import pytest

from doxa_core.domain.persona import Persona
from doxa_core.domain.question import Role
from doxa_scoring.aggregation.run_loader import aggregate_run
from doxa_scoring.analyses.concept_comparison import compare_questions
from testkit.scoring_factories import make_question, make_record_from_counts

CONCEPTS = [
    make_question(key, 2, roles={0: Role.FAVOURABLE}, stimulus=key).model_copy(
        update={"text": "Would you buy it?"}
    )
    for key in "ab"
]


@pytest.mark.parametrize("persona_count", [1, 12])
def test_swapping_the_questions_negates_the_concept_lead(persona_count):
    favourable = np.random.default_rng(0).binomial(100, [[0.3], [0.7]], (2, persona_count))
    personas = [Persona(key=str(index)) for index in range(persona_count)]
    counts = np.stack([favourable, 100 - favourable], axis=-1)
    record = make_record_from_counts(CONCEPTS, personas, counts)
    lead = aggregate_run(record).concepts[0].overall.lead
    forward, backward = compare_questions(record, "a", "b"), compare_questions(record, "b", "a")

    assert forward.winner == backward.winner == "b"
    assert vars(lead).items() <= vars(forward.favourable).items()
    negated = backward.favourable
    assert (negated.value, negated.low, negated.high) == (-lead.value, -lead.high, -lead.low)
