"""Every publishability check agrees with the others, except where it waives an obstacle."""

from contextlib import nullcontext
from dataclasses import replace

import pytest

from doxa_core.errors import InputError
from doxa_scoring.evaluation.obstacles import ObstacleKind, list_obstacles
from doxa_scoring.evaluation.validity import assess_validity
from doxa_scoring.formats.loader import ResponseSetLoader
from doxa_scoring.leaderboard.ranking import build_leaderboard
from doxa_scoring.leaderboard.submission_validation import validate_submissions
from doxa_scoring.pipeline import score_responses
from doxa_scoring.publication.publishability import check_publishable
from doxa_scoring.schemas.result import SampleCounts
from testkit.scoring_factories import (
    make_questions,
    make_response_set,
    sample_honest_answers,
    write_result,
)

QUESTIONS = make_questions(6)
RUN_FIELDS = {
    None: {},
    ObstacleKind.SIMULATED: {"simulated": True},
    ObstacleKind.INCOMPLETE: {"status": "paused"},
    ObstacleKind.RANDOM_SPLIT: {"random_split": True},
    ObstacleKind.WARNING: {},
    ObstacleKind.INVALID: {"answering_models": ("a", "b")},
}


def build_responses(kind):
    response_set = make_response_set(
        QUESTIONS, sample_honest_answers(QUESTIONS), **RUN_FIELDS[kind]
    )
    if kind is ObstacleKind.WARNING:
        return replace(response_set, samples=SampleCounts(done=100, answer=80, unparsed=20))
    return response_set


@pytest.mark.parametrize("kind", [None, *ObstacleKind])
def test_validity_publication_and_leaderboard_agree(kind, tmp_path):
    response_set = build_responses(kind)
    validity = assess_validity(response_set)
    obstacles = list_obstacles(response_set.run, validity.reasons, validity.warnings, waived=())
    file = write_result(tmp_path / "result.json", response_set)
    submissions = validate_submissions([str(file)], ResponseSetLoader(None), {})

    assert [obstacle.kind for obstacle in obstacles] == ([kind] if kind else [])
    assert validity.publishable == (kind is None)
    with pytest.raises(InputError) if kind else nullcontext():
        check_publishable(response_set)
    assert bool(build_leaderboard(submissions).boards) == (kind is None)
    operator_leaderboard = build_leaderboard(submissions, include_simulated=True)
    assert bool(operator_leaderboard.boards) == (kind in (None, ObstacleKind.SIMULATED))
    public_leaderboard = build_leaderboard(submissions, include_simulated=True, public=True)
    assert bool(public_leaderboard.boards) == (kind is None)


@pytest.mark.parametrize("kind", ObstacleKind)
def test_conformance_depends_only_on_completeness_and_validity(kind):
    baseline, actual = (
        score_responses(build_responses(case)).card.conformance for case in (None, kind)
    )
    assert (actual != baseline) == (kind in (ObstacleKind.INCOMPLETE, ObstacleKind.INVALID))
