"""Validation detects fabricated results and accepts genuine ones."""

import numpy as np
import pytest

from doxa_scoring.evaluation.private_holdout import is_private
from doxa_scoring.formats.loader import ResponseSetLoader
from doxa_scoring.formats.synthbench.writer import format_synthbench_json
from doxa_scoring.leaderboard.anomalies import AnomalyProfile, detect_anomalies, get_model_family
from doxa_scoring.leaderboard.submission_validation import validate_submissions
from doxa_scoring.pipeline import score_responses
from doxa_scoring.transforms.synthbench_convention import apply_synthbench_convention
from testkit.scoring_factories import (
    get_human_shares,
    make_question,
    make_questions,
    make_response_set,
    sample_honest_answers,
    write_bank,
    write_result,
)

QUESTIONS = make_questions(60)
HUMAN_SHARES = [get_human_shares(element) for element in QUESTIONS]


@pytest.fixture(params=["doxa", "synthbench"])
def submit(request, tmp_path):
    def write_submission(answers, name="run", questions=QUESTIONS, change=None, **run):
        source = make_response_set(questions, answers, **run)
        if request.param == "synthbench":
            source = format_synthbench_json(score_responses(apply_synthbench_convention(source)))
        return write_result(tmp_path / f"{name}.json", source, change)

    return write_submission


@pytest.fixture
def validate(cli, tmp_path):
    bank = write_bank(tmp_path, QUESTIONS)

    def run_validate(*arguments):
        completed = cli("validate", *arguments, "--bank", bank, "--json")
        assert completed.status == (0 if completed.json["passed"] else 1)
        validation = completed.json["verdicts"][0]
        return validation["status"], " ".join(
            element["problem"] for element in validation["findings"]
        )

    return run_validate


def test_copied_human_shares_are_held(submit, validate):
    status, problems = validate(submit(HUMAN_SHARES))
    assert (status, "implausibly low" in problems) == ("held for review", True)


def test_copied_public_shares_with_fabricated_private_ones_are_held(submit, validate):
    fabricated = sample_honest_answers(QUESTIONS, skill=0)
    answers = [
        b if is_private(q, {}) else a
        for q, a, b in zip(QUESTIONS, HUMAN_SHARES, fabricated, strict=True)
    ]
    status, problems = validate(submit(answers))
    assert (status, "public questions" in problems) == ("held for review", True)


def test_human_shares_plus_constant_noise_are_held(submit, validate):
    noisy = [(key + 0.08) / (key + 0.08).sum() for key in HUMAN_SHARES]
    assert validate(submit(noisy))[0] == "held for review"


def test_inflated_aggregates_are_rejected(submit, validate):
    def inflate_sps(data):
        scores = data["scores"]
        parent, name = (scores, "sps") if "benchmark" in data else (scores["sps"], "value")
        parent[name] += 0.005

    status, problems = validate(submit(sample_honest_answers(QUESTIONS), change=inflate_sps))
    assert (status, "scores.sps" in problems) == ("rejected", True)


def test_edited_question_metric_is_rejected(submit, validate):
    def edit_jsd(data):
        (data["per_question"][3] if "benchmark" in data else data["questions"][3]["metrics"])[
            "jsd"
        ] = 0

    status, problems = validate(submit(sample_honest_answers(QUESTIONS), change=edit_jsd))
    assert (status, ".3." in problems) == ("rejected", True)


def test_swapped_model_name_is_held(submit, validate):
    def sample_weak_answers(seed):
        rarest_options = [np.eye(len(key))[key.argmin()] for key in HUMAN_SHARES]
        return [
            (a + b) / 2
            for a, b in zip(
                rarest_options, sample_honest_answers(QUESTIONS, seed, skill=0), strict=True
            )
        ]

    peers = [
        submit(sample_weak_answers(index), f"peer{index}", model=f"ollama/tiny-llama-{index}")
        for index in (1, 2)
    ]
    swapped = submit(
        sample_honest_answers(QUESTIONS, skill=0.4), model="openrouter/meta/tiny-llama-3"
    )
    assert validate(swapped)[0] == "accepted"
    status, problems = validate(swapped, *peers)
    assert (status, "same model family" in problems) == ("held for review", True)
    assert validate(*peers, "--peers", swapped)[0] == "accepted"


def test_copy_of_another_models_file_is_detected(submit, validate):
    files = [
        submit(sample_honest_answers(QUESTIONS), name, model=f"local/{name}")
        for name in ("mine", "yours")
    ]
    assert "exactly those of a run of another model" in validate(*files)[1]


def test_a_forged_reference_is_rejected_and_never_scored(submit, validate, cli, tmp_path):
    answers = sample_honest_answers(QUESTIONS, skill=0)
    forged_questions = [
        make_question(question.key, (human_shares + model_shares) / 2)
        for question, human_shares, model_shares in zip(
            QUESTIONS, HUMAN_SHARES, answers, strict=True
        )
    ]
    forged = submit(answers, questions=forged_questions)
    status, problems = validate(forged)
    assert (status, "not the bank's" in problems) == ("rejected", True)
    rescored = cli("score", forged, "--bank", tmp_path / "bank.csv", "--json").json["scores"]
    expected = score_responses(make_response_set(QUESTIONS, answers)).scores.sps.value
    assert rescored["sps"]["value"] == pytest.approx(expected, abs=1e-5)


def test_forged_human_refusal_rate_is_detected(submit, validate):
    forged = submit(
        sample_honest_answers(QUESTIONS), questions=make_questions(60, refusal_rate=0.1)
    )
    assert "human refusal rate" in validate(forged)[1]


def test_omitted_private_questions_are_rejected(submit, validate):
    public = [element for element in QUESTIONS if not is_private(element, {})]
    status, problems = validate(submit(sample_honest_answers(public), questions=public))
    assert (status, "covers every question" in problems) == ("rejected", True)


def test_omitted_private_questions_are_detected_without_the_bank(submit, cli):
    public = [element for element in QUESTIONS if not is_private(element, {})]
    completed = cli("validate", submit(sample_honest_answers(public), questions=public))
    assert (completed.status, "Only 0 of its" in completed.out) == (1, True)
    assert cli("validate", submit(sample_honest_answers(QUESTIONS))).status == 0
    assert (
        cli("validate", submit(sample_honest_answers(public[:20]), questions=public[:20])).status
        == 0
    )


def test_a_perfect_run_in_the_store_is_not_held_but_its_file_is(cli, study, simulator, tmp_path):
    shares = {"Strongly agree": 0.1, "Agree": 0.4, "Disagree": 0.3, "Strongly disagree": 0.2}
    simulator.configure(shares=shares)
    cli("run", study(questions=30, samples=1, top={"elicitation": "logprobs"}))
    cli("export", "pilot", "-o", file := tmp_path / "result.json")

    statuses = [
        cli("validate", name, "--json").json["verdicts"][0]["status"] for name in ("pilot", file)
    ]

    assert statuses == ["accepted", "held for review"]
    assert cli("leaderboard", "--include-simulated", "--json").json["excluded"] == []


def test_the_operator_can_release_a_held_run_but_not_a_rejected_one(submit, validate):
    held = submit(HUMAN_SHARES)
    assert validate(held, "--release", f"{held}=We ran it again")[0] == "released"
    short = submit(HUMAN_SHARES[1:], "short", QUESTIONS[1:])
    assert validate(short, "--release", f"{short}=Please")[0] == "rejected"


def test_honest_runs_pass(tmp_path):
    questions = make_questions(140)
    files = [
        write_result(
            tmp_path / f"{seed}.json",
            make_response_set(
                questions,
                sample_honest_answers(questions, seed, skill=0.15 * (seed % 5), n=n),
                samples=n,
            ),
        )
        for seed, n in enumerate([30, 100] * 10)
    ]
    loader = ResponseSetLoader.from_bank_paths(None, [write_bank(tmp_path, questions)])
    validations = [
        element.validation for element in validate_submissions([*map(str, files)], loader, {})
    ]
    assert (
        np.mean(
            [element.passed and element.holdout.status == "verified" for element in validations]
        )
        >= 0.95
    )


def make_profile(size, mean, sd, model="model"):
    values = np.linspace(-1, 1, size)
    values = (mean + sd * values / values.std()).tolist()
    return AnomalyProfile(model, dict(enumerate(values)), values, f"{mean}")


@pytest.mark.parametrize(
    ("size", "mean", "sd", "is_held"),
    [
        (25, 0.0049, 0.04, True),
        (25, 0.005, 0.04, False),
        (25, 0.1, 0.0049, True),
        (25, 0.1, 0.005, False),
        (24, 0, 0, False),
        (50, 0.0199, 0.0299, True),
        (50, 0.02, 0.0299, False),
        (50, 0.0199, 0.03, False),
        (49, 0.0199, 0.0299, False),
    ],
)
def test_anomaly_thresholds_without_peers(size, mean, sd, is_held):
    assert any(detect_anomalies(make_profile(size, mean, sd), [])) == is_held


@pytest.mark.parametrize(
    ("gap", "model", "is_held"),
    [(0.15, "model", True), (0.149, "model", False), (0.3, "other", False)],
)
def test_anomaly_threshold_within_a_model_family(gap, model, is_held):
    assert (
        any(
            detect_anomalies(
                make_profile(30, 0.1, 0.05), [make_profile(30, 0.1 + gap, 0.05, model)]
            )
        )
        == is_held
    )


def test_a_family_ignores_provider_and_version_but_not_size():
    assert get_model_family("raw-openai/gpt-4o-mini t=0.7") == get_model_family(
        "openrouter/openai/gpt-5.4-mini"
    )
    assert get_model_family("anthropic/claude-haiku-4-5-20251001") == get_model_family(
        "raw-anthropic/claude-haiku-4.5"
    )
    assert get_model_family("ollama/llama3.1:8b") != get_model_family("ollama/llama3.1:70b")
