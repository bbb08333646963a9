"""The leaderboard page: rankings, score against cost, and concordance of the top entries."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from doxa_core.errors import InputError
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.analyses.comparison import compare_runs
from doxa_scoring.leaderboard.submission_validation import ValidatedSubmission
from doxa_scoring.presentation.html.rendering import render_template
from doxa_scoring.schemas.leaderboard import Leaderboard, LeaderboardEntry, VariantRanking

_MAX_CONCORDANCE_ENTRIES = 10


class ConcordanceMatrix(NamedTuple):
    """Pairwise distances between a board's top entries, using one run of each."""

    question_count: int
    jsd: Mapping[tuple[int, int], float | None]
    """Keyed by the indexes of two entries on the board."""


@dataclass(frozen=True)
class LeaderboardPage:
    leaderboard: Leaderboard
    submissions: Sequence[ValidatedSubmission]
    get_report_url: Callable[[ResponseSet], str]
    disclosure: str = ""

    def render_body(self) -> str:
        return render_template("leaderboard/body.html", page=self, leaderboard=self.leaderboard)

    def list_response_sets(self, entry: LeaderboardEntry) -> list[ResponseSet]:
        """Return the runs of `entry`. A result file sets its own run id, so the model and variant
        must match too.
        """
        return [
            response_set
            for submission in self.submissions
            if (response_set := submission.response_set)
            and submission.validation.passed
            and response_set.run.id in entry.runs
            and (response_set.run.model, response_set.run.variant) == (entry.model, entry.variant)
        ]

    def compute_concordance(self, board: VariantRanking) -> ConcordanceMatrix | None:
        representatives = []
        for entry in board.entries[:_MAX_CONCORDANCE_ENTRIES]:
            board_subsets = (
                response_set.select_questions(
                    {
                        item.id
                        for item in response_set.question_responses
                        if item.id[0] in board.datasets
                    }
                )
                for response_set in self.list_response_sets(entry)
            )
            representatives.append(
                max(board_subsets, key=lambda response_set: len(response_set.question_responses))
            )
        try:
            comparison = compare_runs(representatives)
        except InputError:
            # The board has one entry, or its entries share no questions.
            return None
        jsd = {(pair.first, pair.second): pair.jsd.value for pair in comparison.concordance}
        return ConcordanceMatrix(
            comparison.questions, jsd | {(b, a): value for (a, b), value in jsd.items()}
        )
