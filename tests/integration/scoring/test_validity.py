import hashlib
from contextlib import nullcontext
from dataclasses import replace

import pytest

from doxa_core.domain.question_bank import BankInfo
from doxa_core.errors import InputError
from doxa_core.formats.banks.loader import read_banks
from doxa_scoring.evaluation.private_holdout import is_private
from doxa_scoring.evaluation.validity import assess_validity
from doxa_scoring.pipeline import score_for_publication, score_responses
from doxa_scoring.publication.publishability import check_publishable
from doxa_scoring.schemas.questions import Distribution
from doxa_scoring.schemas.result import SampleCounts
from testkit.scoring_factories import (
    UNPARSED_DISTRIBUTION,
    make_distribution,
    make_question,
    make_questions,
    make_response_set,
    sample_honest_answers,
    write_bank,
    write_result,
)

FLAT, SKEWED = [0.5, 0.5], [0.9, 0.1]


def make_identical_questions(size):
    return [make_question(f"q{index}", [0.7, 0.3]) for index in range(size)]


def describe_invalidity(answers, **run):
    return " ".join(
        assess_validity(
            make_response_set(make_identical_questions(len(answers)), answers, **run)
        ).reasons
    )


@pytest.mark.parametrize(
    ("answers", "failed"),
    [
        ([FLAT] * 10, True),
        ([FLAT] * 9, False),
        ([FLAT] * 80 + [SKEWED] * 20, True),
        ([FLAT] * 79 + [SKEWED] * 21, False),
        ([[0.51, 0.49]] * 10, True),
        ([[0.511, 0.489]] * 10, False),
        ([make_distribution(FLAT, declined=0.05)] * 10, True),
        ([make_distribution(FLAT, declined=0.051)] * 10, False),
    ],
)
def test_silent_failure_requires_all_three_conditions(answers, failed):
    assert ("Silent failure" in describe_invalidity(answers)) == failed


def test_real_refusals_do_not_invalidate_a_run():
    assert not describe_invalidity([make_distribution(None, declined=1)] * 20)


@pytest.mark.parametrize(("unread", "failed"), [(10, False), (11, True)])
def test_over_a_tenth_of_questions_unparsed_is_invalid(unread, failed):
    actual = describe_invalidity([UNPARSED_DISTRIBUTION] * unread + [SKEWED] * (100 - unread))
    assert ("No readable sample" in actual) == failed


def test_unsampled_questions_do_not_invalidate_a_partial_run():
    partial = make_response_set(
        make_identical_questions(10),
        [SKEWED] + [Distribution()] * 9,
        incomplete=True,
        status="paused",
    )
    assert (assess_validity(partial).valid, assess_validity(partial).publishable) == (True, False)


@pytest.mark.parametrize(("truncated", "valid"), [(20, True), (21, False)])
def test_over_half_of_the_samples_unparsed_is_invalid(truncated, valid):
    counts = SampleCounts(done=100, answer=70 - truncated, unparsed=30, truncated=truncated)
    assert (
        assess_validity(
            replace(make_response_set(make_identical_questions(1), [SKEWED]), samples=counts)
        ).valid
        == valid
    )


@pytest.mark.parametrize(
    ("counts", "is_publishable"),
    [
        ({"answer": 90, "unparsed": 5, "truncated": 5}, True),
        ({"answer": 89, "unparsed": 5, "truncated": 6}, False),
        ({"answer": 60, "refusal": 40}, True),
        ({"answer": 100, "excluded": {"incomplete_reply": 12}}, False),
        ({"answer": 100, "excluded": {"copied_choices": 300}}, True),
    ],
)
def test_over_a_tenth_of_the_answers_missing_is_valid_but_not_publishable(counts, is_publishable):
    response_set = replace(
        make_response_set(make_identical_questions(1), [SKEWED]),
        samples=SampleCounts(done=100, **counts),
    )

    validity = assess_validity(response_set)

    assert (validity.valid, validity.publishable) == (True, is_publishable)
    with nullcontext() if is_publishable else pytest.raises(InputError, match="over 10%"):
        check_publishable(response_set)


def test_more_than_one_answering_model_is_invalid():
    assert not describe_invalidity([SKEWED], answering_models=("a",))
    assert "More than one model" in describe_invalidity([SKEWED], answering_models=("a", "b"))


def test_a_simulated_run_is_valid_and_never_publishable():
    assert assess_validity(make_response_set(make_identical_questions(1), [SKEWED])).publishable
    actual = assess_validity(
        make_response_set(make_identical_questions(1), [SKEWED], simulated=True)
    )
    assert (actual.valid, actual.publishable) == (True, False)


def test_an_empty_question_set_is_an_error():
    with pytest.raises(InputError, match="no question"):
        score_responses(make_response_set([], []))


def split_by_holdout(private, public):
    pool = make_identical_questions(1500)
    return (
        [question for question in pool if is_private(question, {})][:private],
        [question for question in pool if not is_private(question, {})][:public],
    )


class TestHoldout:
    @pytest.mark.parametrize(
        ("dataset", "declared", "percent"),
        [
            ("gss", None, 20),
            ("subpop", None, 30),
            ("ntia", None, 40),
            ("own", None, 0),
            ("own", 7, 7),
        ],
    )
    def test_which_questions_are_private(self, dataset, declared, percent):
        datasets = {dataset: BankInfo(holdout_percent=declared)}
        for key in map(str, range(300)):
            bucket = int(hashlib.sha256(f"{dataset}:{key}".encode()).hexdigest()[:8], 16) % 100
            assert is_private(make_question(key, 2, dataset=dataset), datasets) == (
                bucket < percent
            )

    @pytest.mark.parametrize(
        ("size", "gap", "status"),
        [
            (4, 0, "unchecked"),
            (5, 0, "unchecked"),
            (5, 0.23, "flagged"),
            (19, 0, "unchecked"),
            (20, 0, "verified"),
            (25, 0.1, "verified"),
            (25, 0.101, "flagged"),
            (150, 0.05, "verified"),
            (150, 0.051, "flagged"),
        ],
    )
    def test_the_threshold_follows_the_smaller_side(self, size, gap, status):
        private, public = split_by_holdout(size, 160)
        answers = [make_distribution(SKEWED, declined=3 * gap)] * size + [SKEWED] * 160
        result = score_responses(make_response_set(private + public, answers))
        assert result.holdout.status == status
        assert (result.holdout.gap is None) == (size < 5)
        assert result.validity.valid

    def test_a_file_is_unchecked_without_the_operators_bank(self, cli, tmp_path):
        questions = make_questions(140)
        file = write_result(
            tmp_path / "result.json", make_response_set(questions, sample_honest_answers(questions))
        )
        bank = write_bank(tmp_path, questions)
        assert cli("score", file, "--json").json["holdout"]["status"] == "unchecked"
        assert cli("score", file, "--bank", bank, "--json").json["holdout"]["status"] == "verified"


class TestPublication:
    SECRET_SHARE = "0.123456"

    def build_responses(self, tier):
        private, public = split_by_holdout(5, 8)
        secret = [0.123456, 0.876544]
        hidden = make_question(private[0].key, secret, groups={"sex=male": secret}, topic="alone")
        response_set = make_response_set(
            [hidden, *public, *private[1:]], [SKEWED] * 13, info=BankInfo(redistribution=tier)
        )
        first = response_set.question_responses[0]._replace(
            groups={"sex=male": make_distribution(SKEWED)}
        )
        panel = response_set.panel.model_copy(update={"personas_by_group": {"sex=male": 1}})
        return replace(
            response_set,
            question_responses=[first, *response_set.question_responses[1:]],
            panel=panel,
        )

    def test_a_private_question_counts_but_shows_only_the_panels_answers(self):
        response_set = self.build_responses("full")
        local, public = score_responses(response_set), score_for_publication(response_set)
        assert self.SECRET_SHARE in local.model_dump_json()
        assert self.SECRET_SHARE not in public.model_dump_json()
        assert public.scores.sps == local.scores.sps
        assert (public.questions[0].shares, public.questions[0].metrics) == ((0.9, 0.1), None)
        assert public.questions[1] == local.questions[1]
        assert "alone" not in public.breakdowns["topic"]

    @pytest.mark.parametrize(
        ("tier", "aggregates"),
        [("gated", True), ("aggregates_only", True), ("citation_only", False)],
    )
    def test_redistribution_tier_controls_redaction(self, tier, aggregates):
        result = score_for_publication(self.build_responses(tier))
        row = result.questions[1]
        assert not any((row.shares, row.human_shares, row.metrics))
        assert bool(result.scores) == aggregates
        assert row.text
        assert self.SECRET_SHARE not in result.model_dump_json()

    def test_a_published_file_is_checked_with_the_bank_and_not_without(self, cli, tmp_path):
        bank, public = write_bank(tmp_path, make_questions(40)), tmp_path / "public.json"
        questions = read_banks([bank]).questions
        unredacted = write_result(
            tmp_path / "whole.json", make_response_set(questions, sample_honest_answers(questions))
        )
        for kind in ("synthbench", "json"):
            assert cli("export", unredacted, "--public", "--format", kind, "-o", public).status == 0
            assert cli("validate", public, "--bank", bank).status == 0
        assert "Give --bank" in cli("validate", public).out

    def test_a_simulated_run_is_never_published(self, cli, tmp_path):
        file = write_result(
            tmp_path / "a.json",
            make_response_set(make_identical_questions(9), [SKEWED] * 9, simulated=True),
        )
        ended = cli("score", file, "--public")
        assert (ended.status, ended.out) == (2, "")
        assert "never published" in ended.err


@pytest.mark.parametrize(
    "command", [["score"], ["card"], ["report"], ["export", "--format", "synthbench"]]
)
def test_an_invalid_run_is_never_published(cli, tmp_path, command):
    questions = make_identical_questions(9)
    response_set = make_response_set(questions, [SKEWED] * 9, answering_models=("a", "b"))
    completed = cli(*command, write_result(tmp_path / "a.json", response_set), "--public")
    assert (completed.status, completed.out) == (2, "")
    assert "is invalid, and such runs are never published. More than one model" in completed.err
