"""Accuracy on real replies, labelled for Wang et al. 2024 (mainlp/MCQ-Mismatch)."""

from collections import Counter

from testkit.labelled_replies import LABELLED_REPLIES_PATH, grade_reply, load_labelled_replies
from testkit.paths import requires_real_data


@requires_real_data
def test_accuracy_and_error_rate_on_labelled_replies():
    grades = Counter(map(grade_reply, load_labelled_replies(LABELLED_REPLIES_PATH)))
    assert grades["right"] / grades.total() >= 0.98
    assert grades["wrong"] / grades.total() <= 0.005
