import pytest

from doxa_worker.flow_control.choice_limit import ChoiceLimitLearner


@pytest.mark.parametrize("true_limit", [1, 2, 3, 8, 16, 99, 128])
def test_choice_limit_is_learned_within_eight_rejections(true_limit):
    learner, rejection_count = ChoiceLimitLearner(), 0
    for _ in range(20):
        if (requested_count := learner.next_limit) > true_limit:
            rejection_count += learner.record_rejection(requested_count, cell_number=0)
        else:
            learner.record_response(requested_count, requested_count)
    assert learner.next_limit == true_limit
    assert rejection_count <= 8


@pytest.mark.parametrize("spurious_indexes", [{0}, {0, 2}, {0, 4}])
def test_spurious_rejections_set_no_limit(spurious_indexes):
    learner = ChoiceLimitLearner()
    for call in range(30):
        requested_count = min(learner.next_limit, 100)
        if call in spurious_indexes:
            learner.record_rejection(requested_count, cell_number=call)
        else:
            learner.record_response(requested_count, requested_count)
    assert learner.next_limit >= 100


def test_one_short_response_does_not_lower_a_confirmed_limit():
    learner = ChoiceLimitLearner()
    learner.record_response(100, 100)
    learner.record_response(100, 97)
    assert learner.next_limit >= 100


@pytest.mark.parametrize(
    ("requested_count", "returned_count", "rejected_count", "expected_limit"),
    [
        (0, 0, 0, 64),
        (20, 20, 0, 64),
        (20, 5, 0, 5),
        (20, 10, 64, 10),
        (20, 20, 20, 64),
        (4, 4, 20, 8),
        (0, 0, 8, 1),
        (0, 0, 2, 1),
    ],
)
def test_a_batch_steps_down_to_the_returned_count_or_a_common_limit(
    requested_count, returned_count, rejected_count, expected_limit
):
    learner = ChoiceLimitLearner()
    learner.record_response(requested_count, returned_count)
    learner.record_rejection(rejected_count)
    assert learner.get_next_batch_limit(64) == expected_limit
