"""A concept test of any two questions of a run, for `doxa compare --questions`."""

from collections.abc import Sequence

from doxa_core.domain.question import Question, Role
from doxa_core.errors import InputError, suggest_name
from doxa_core.storage.repositories.tallies import RunRecord
from doxa_scoring.aggregation.concept_test import ConceptTest
from doxa_scoring.aggregation.run_loader import aggregate_run, build_headline_mask
from doxa_scoring.aggregation.tally_aggregator import TallyAggregator
from doxa_scoring.evaluation.validity import assess_validity
from doxa_scoring.schemas.comparison import QuestionComparison, ShareDifference
from doxa_scoring.schemas.effects import IntervalEstimate
from doxa_scoring.statistics.vectorization import get_role_indicator


def compare_questions(record: RunRecord, first: str, second: str) -> QuestionComparison:
    """Compare the favourable shares of the questions with the keys `first` and `second`."""
    if first == second:
        raise InputError(f"--questions must name two different questions, got {first!r} twice.")
    design = record.design
    concepts = dict(_find_concept(design.questions, key) for key in (first, second))
    test = ConceptTest(TallyAggregator(design, record.tallies), concepts)
    mask = build_headline_mask(design)
    if not test.has_respondents(mask):
        raise InputError(f"No persona has answered both {first!r} and {second!r}.")
    shares, ranking = test.compute_shares(mask), test.rank_concepts(mask)
    difference = ranking.lead if ranking.leader == second else _negate_estimate(ranking.lead)
    response_set = aggregate_run(record, include_groups=False)
    return QuestionComparison(
        run=response_set.run,
        validity=assess_validity(response_set),
        questions=(first, second),
        favourable=ShareDifference(
            **vars(difference),
            first=shares[first].value,
            second=shares[second].value,
            personas=ranking.personas,
        ),
        winner=ranking.winner,
    )


def _find_concept(questions: Sequence[Question], key: str) -> tuple[int, Question]:
    """Return the question with `key` and its index. It must have a favourable option."""
    keys = [question.key for question in questions]
    if key not in keys:
        raise InputError(f"The run has no question {key!r}. {suggest_name(key, keys)}")
    index = keys.index(key)
    if not get_role_indicator(questions[index], Role.FAVOURABLE).any():
        raise InputError(
            f"Question {key!r} has no favourable option. Mark one in the bank's `role` column "
            "and run the study again, which requests no new samples."
        )
    return index, questions[index]


def _negate_estimate(estimate: IntervalEstimate) -> IntervalEstimate:
    # `0 - x`, unlike `-x`, never gives −0.0.
    low, high = (None if bound is None else 0 - bound for bound in (estimate.high, estimate.low))
    return IntervalEstimate(value=0 - estimate.value, low=low, high=high)
