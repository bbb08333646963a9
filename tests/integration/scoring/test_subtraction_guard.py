"""No published aggregate, nor any difference of them, covers only a few withheld questions."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from doxa_core.domain.question_bank import BankInfo
from doxa_scoring.evaluation.private_holdout import is_private
from doxa_scoring.pipeline import score_for_publication, score_responses
from doxa_scoring.publication.subtraction_guard import SubtractionGuard
from testkit.scoring_factories import (
    UNPARSED_DISTRIBUTION,
    make_distribution,
    make_question,
    make_response_set,
    write_bank,
    write_result,
)

KEYS = [f"q{index:03}" for index in range(200)]
PRIVATE_KEYS = [key for key in KEYS if is_private(make_question(key, 2), {})]
PUBLIC_KEYS = [key for key in KEYS if key not in PRIVATE_KEYS][:10]


def build_responses(private_count, secret=0.6846, *, info=None, model="local/model", **labels):
    """The last private question has the human share `secret` and `labels`. Others have "a"."""
    *others, last = PRIVATE_KEYS[:private_count]
    questions = [
        make_question(key, [0.3 + index / 100, 0.7 - index / 100], **dict.fromkeys(labels, "a"))
        for index, key in enumerate([*PUBLIC_KEYS, *others])
    ]
    questions.append(make_question(last, [secret, 1 - secret], **labels))
    return make_response_set(
        questions, [[0.9, 0.1]] * len(questions), info=info, model=model, id=model
    )


def publish_json(response_set):
    return score_for_publication(response_set).model_dump_json()


@pytest.mark.parametrize("seed", range(20))
def test_references_in_the_same_aggregates_always_number_five_or_more(seed):
    random, guard, admitted = np.random.default_rng(seed), SubtractionGuard(), []
    for _ in range(15):
        chosen = {("gss", key, "") for key in random.choice(KEYS[:40], random.integers(80))}
        if random.random() < 0.5:
            admitted.append(guard.admit_subset(chosen))
            assert admitted[-1] <= chosen
        elif guard.admit_all(chosen):
            admitted.append(chosen)
    signatures = Counter(
        tuple(reference_id in aggregate for aggregate in admitted)
        for reference_id in set().union(*admitted)
    )
    assert min(signatures.values()) >= 5


@pytest.mark.parametrize("private_count", [1, 4])
def test_a_few_private_questions_affect_nothing_that_is_published(private_count):
    assert publish_json(build_responses(private_count)) == publish_json(
        build_responses(private_count, 0.2)
    )
    result = score_for_publication(build_responses(private_count))
    assert (result.scores.sps.questions, result.index.questions) == (10, 10)
    assert f"Left out of the scores: {private_count} withheld" in result.notes[1]
    assert not any("Not checked against people" in note for note in result.notes)


def test_five_private_questions_count():
    response_set = build_responses(5)
    result = score_for_publication(response_set)
    assert result.scores.sps == score_responses(response_set).scores.sps
    assert result.scores.emd_similarity == score_responses(response_set).scores.emd_similarity
    assert "question_blind" not in result.anchors.baselines


def test_breakdown_that_isolates_one_private_question_is_hidden():
    response_set = build_responses(12, topic="b")
    assert list(score_responses(response_set).breakdowns["topic"]) == ["a", "b"]
    assert score_for_publication(response_set).breakdowns["topic"] == {}


def test_a_dataset_with_one_private_question_is_scored_without_it():
    def build_variant(secret):
        other = [make_question(key, [0.6, 0.4], dataset="wvs") for key in KEYS]
        response_set = build_responses(1, secret)
        return replace(
            response_set,
            question_responses=[
                *response_set.question_responses,
                *make_response_set(other, [[1, 0]] * 200).question_responses,
            ],
        )

    assert publish_json(build_variant(0.6846)) == publish_json(build_variant(0.2))
    assert score_for_publication(build_variant(0.2)).index.datasets["wvs"].index.questions == 200


def test_a_metric_that_would_single_out_one_private_question_is_hidden():
    response_set = build_responses(6)
    (outlier,) = make_response_set(
        [make_question(PRIVATE_KEYS[6], [0.2, 0.3, 0.5])], [[1, 0, 0]]
    ).question_responses
    result = score_for_publication(
        replace(response_set, question_responses=[*response_set.question_responses, outlier])
    )
    assert (result.scores.ndam.questions, result.scores.one_minus_mae.value) == (17, None)
    assert result.anchors.baselines["first_option"].one_minus_mae is None


def test_a_private_question_that_was_only_refused_stays_out_of_p_refuse():
    response_set = build_responses(6)
    refused = response_set.question_responses[-1]._replace(
        distribution=make_distribution(None, declined=1)
    )
    scores = score_for_publication(
        replace(response_set, question_responses=[*response_set.question_responses[:-1], refused])
    ).scores
    assert scores.p_refuse.questions == scores.p_dist.questions == 15


def test_a_group_with_one_private_question_is_scored_without_it():
    def build_variant(secret):
        response_set = build_responses(6)
        question_responses = list(response_set.question_responses)
        for index in (*range(10), -1):
            groups = {"sex=male": [secret, 1 - secret] if index < 0 else [0.4, 0.6]}
            questions = make_question(
                question_responses[index].question.key, [0.5, 0.5], groups=groups
            )
            question_responses[index] = question_responses[index]._replace(
                question=questions, groups={"sex=male": question_responses[index].distribution}
            )
        panel = response_set.panel.model_copy(update={"personas_by_group": {"sex=male": 1}})
        return replace(response_set, question_responses=question_responses, panel=panel)

    assert publish_json(build_variant(0.6846)) == publish_json(build_variant(0.2))
    assert score_for_publication(build_variant(0.2)).subgroups.groups[0].scores.sps.questions == 10


def test_an_unfinished_run_is_scored_on_public_questions_only():
    def build_variant(secret):
        response_set = build_responses(12, secret)
        run = response_set.run.model_copy(update={"status": "running", "incomplete": True})
        return replace(response_set, run=run)

    assert publish_json(build_variant(0.6846)) == publish_json(build_variant(0.2))


def test_a_gated_bank_hides_the_scores_of_a_small_public_or_private_side():
    response_set = build_responses(12, info=BankInfo(redistribution="gated"))
    assert score_for_publication(response_set).holdout.gap is not None
    lopsided = score_for_publication(
        replace(response_set, question_responses=response_set.question_responses[9:])
    )
    assert (lopsided.scores.sps.questions, lopsided.holdout.private_sps) == (13, None)


def test_two_runs_on_a_site_never_differ_by_one_private_question(cli, tmp_path):
    complete, partly_unparsed = build_responses(12), build_responses(12, model="local/other")
    last = partly_unparsed.question_responses[-1]._replace(distribution=UNPARSED_DISTRIBUTION)
    first = write_result(tmp_path / "a.json", complete)
    second = write_result(
        tmp_path / "b.json",
        replace(
            partly_unparsed, question_responses=[*partly_unparsed.question_responses[:-1], last]
        ),
    )

    cli("leaderboard", first, second, "-o", site := tmp_path / "site")

    (board,) = json.loads((site / "leaderboard.json").read_text())["boards"]
    assert [entry["scores"]["sps"]["questions"] for entry in board["entries"]] == [17, 17]
    pages = "".join(path.read_text() for path in site.glob("report-*.html"))
    assert ("Over 22 questions" in pages, "Over 17 questions" in pages) == (True, True)


def test_a_public_board_ignores_a_single_private_question(cli, tmp_path):
    def rank_variant(secret):
        file = write_result(tmp_path / "a.json", build_responses(1, secret))
        return cli("leaderboard", file, "--public", "--json").json["boards"]

    assert rank_variant(0.6846) == rank_variant(0.2) != []


def test_a_file_published_without_its_few_private_questions_still_validates(cli, tmp_path):
    response_set = build_responses(2)
    bank = write_bank(
        tmp_path, [responses.question for responses in response_set.question_responses]
    )
    file = write_result(tmp_path / "public.json", publish_json(response_set))
    (validation,) = cli("validate", file, "--bank", bank, "--json").json["verdicts"]
    assert (validation["status"], validation["sps"]["questions"]) == ("accepted", 12)
