"""After a fault that comes with HTTP 200, a run has the true shares or has stopped early."""

import json

import numpy as np
import pytest
from sqlalchemy import text

import doxa
from doxa_core.domain.billing.usage import CallStatus
from doxa_core.domain.outcome import REFUSAL, ProviderFault
from doxa_core.formats.study_loader import read_study
from doxa_core.storage.repositories.calls import CallRecord, SampleRecord
from doxa_scheduler.planning.compiler import compile_study
from doxa_scheduler.runs.submission import submit_study
from doxa_worker.fault_detection.episodes import EpisodeDetector
from testkit.studies import OPTIONS, make_question_text

TRUE_SHARES = dict(zip(OPTIONS, [0.4, 0.3, 0.2, 0.1], strict=True))
LONG_DISAGREE_PREAMBLES = {"Disagree": 1500, "Strongly disagree": 1500}
LOGPROBS = {"elicitation": "logprobs"}
MAX_WASTED_SAMPLES = 700


@pytest.fixture
def configure_simulator(simulator):
    return lambda **config: simulator.configure(shares=TRUE_SHARES, **config)


def assert_true_shares(result, inspector):
    """With 100 independent samples a share's standard error is at most 0.05."""
    shares = np.array([question.shares for question in result.questions])
    assert result.run.status == "complete"
    assert shares.mean(axis=0) == pytest.approx([*TRUE_SHARES.values()], abs=0.07)
    assert np.abs(shares - [*TRUE_SHARES.values()]).max() < 0.25
    inspector.assert_consistent()


def assert_paused_early(result, inspector, fault, advice):
    assert (result.run.status, advice in result.run.reason) == ("paused", True)
    assert result.samples.excluded == {fault: inspector.excluded_count}
    assert 0 < inspector.excluded_count <= MAX_WASTED_SAMPLES


@pytest.mark.parametrize("provider", ["simulated", "simulated-gemini"])
def test_copied_choices_are_excluded_and_n_is_dropped(
    on_both_databases, inspector, simulator, configure_simulator, study, provider
):
    configure_simulator(copies_choices=True)

    result = doxa.run(study(name=f"{provider}/test", questions=12, samples=100))

    assert_true_shares(result, inspector)
    assert 0 < result.samples.excluded["copied_choices"] <= MAX_WASTED_SAMPLES
    inspector.assert_matches_bill(simulator.bill)


def test_two_workers_agree_on_copied_choices(
    simulator, cluster, inspector, configure_simulator, study
):
    configure_simulator(copies_choices=True, latency=0.05)
    cluster()
    assert_true_shares(doxa.run(study(questions=12, samples=100)), inspector)


def test_a_cache_pauses_the_run_which_then_resumes_to_the_true_shares(
    inspector, configure_simulator, study
):
    configure_simulator(caches_responses=True)
    path = study(questions=10, samples=100, choices_per_request=1)

    assert_paused_early(doxa.run(path), inspector, "cached_response", "response cache")

    configure_simulator()
    assert_true_shares(doxa.run(path), inspector)


@pytest.mark.parametrize(
    ("samples", "fresh"), [(100, False), (50, True)], ids=["top-up", "replicate"]
)
def test_a_cache_is_detected_across_executions(
    inspector, configure_simulator, study, samples, fresh
):
    configure_simulator(caches_responses=True)
    assert doxa.run(study(questions=10, samples=50)).samples.excluded == {}

    repeated = doxa.run(study(questions=10, samples=samples), fresh=fresh)

    assert_paused_early(repeated, inspector, "cached_response", "response cache")


@pytest.mark.parametrize("choices_per_request", ["auto", 1])
@pytest.mark.parametrize(
    ("config", "fault", "advice"),
    [
        ({"reply": ""}, "empty_reply", "reply is empty"),
        ({"reply": "Service degraded."}, "unreadable_reply", "unlike earlier ones"),
        ({"filters_content": True}, "content_filter", "content filter"),
    ],
)
def test_a_fault_after_healthy_responses_pauses_the_run(
    inspector, configure_simulator, study, config, fault, advice, choices_per_request
):
    configure_simulator()
    doxa.run(study(questions=12, samples=200))
    configure_simulator(**config)
    path = study(questions=12, samples=300, choices_per_request=choices_per_request)

    paused = doxa.run(path)

    assert_paused_early(paused, inspector, fault, advice)
    assert paused.samples.done == 2400
    configure_simulator()
    assert_true_shares(doxa.run(path), inspector)


@pytest.mark.parametrize("questions", [1, 50])
@pytest.mark.parametrize(
    "config", [{"filters_content": True}, {"error": {"status": 400, "code": "content_filter"}}]
)
def test_a_filter_that_rejects_everything_gives_no_refusals(
    inspector, configure_simulator, study, config, questions
):
    configure_simulator(**config)

    result = doxa.run(study(questions=questions, samples=100))

    assert_paused_early(result, inspector, "content_filter", "content filter")
    assert result.samples.refusal == 0


@pytest.mark.parametrize("choices_per_request", ["auto", 1])
def test_empty_replies_from_the_start_do_not_block_a_resume(
    inspector, configure_simulator, study, choices_per_request
):
    configure_simulator(reply="")
    path = study(questions=10, samples=100, choices_per_request=choices_per_request)

    assert_paused_early(doxa.run(path), inspector, "empty_reply", "reply is empty")

    configure_simulator()
    assert_true_shares(doxa.run(path), inspector)


def test_failures_among_the_last_healthy_responses_are_excluded_too(inspector, study):
    run = submit_study(
        inspector.database, compile_study(read_study(study(questions=50, samples=1, concurrency=4)))
    ).run
    detector = EpisodeDetector(ProviderFault.CONTENT_FILTER, run)
    sample = SampleRecord(0, b"", "content_filter", True, False, 0, REFUSAL, None)
    failed_cells = [0, 100, 102, *range(104, 124)]

    for cell in range(124):
        call = CallRecord(cell, CallStatus.OK, "{}", 0, samples=[sample])
        detector.observe_call(call, [sample] if cell in failed_cells else [])

    assert [exclusion.cell for exclusion in detector.take_exclusions()] == failed_cells[1:]


def test_a_filter_that_rejects_some_questions_gives_refusals(configure_simulator, study):
    configure_simulator(error={"status": 400, "code": "content_filter", "only_for": "7 describes"})
    result = doxa.run(study(questions=60, samples=100))
    assert (result.run.status, result.samples.excluded) == ("complete", {})
    assert result.samples.refusal >= 600


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize(
    "config",
    [
        {"preamble_tokens": LONG_DISAGREE_PREAMBLES},
        {"reasoning_tokens": 800, "reasoning_sigma": 0.5},
    ],
)
def test_a_default_cap_that_truncates_is_raised_and_its_samples_are_excluded(
    inspector, simulator, configure_simulator, study, config, batch
):
    configure_simulator(**config)

    result = doxa.run(study(questions=8, samples=100, batch=batch))

    assert_true_shares(result, inspector)
    assert (result.run.variant.max_output_tokens, result.samples.truncated) == (8192, 0)
    assert 0 < result.samples.excluded["output_cap"] <= MAX_WASTED_SAMPLES
    inspector.assert_matches_bill(simulator.bill)


def test_an_explicit_cap_that_truncates_pauses_the_run_and_is_never_published(
    cli, configure_simulator, study
):
    configure_simulator(preamble_tokens={"Disagree": 60, "Strongly disagree": 60}, latency=0.2)
    path = study(questions=30, samples=100, max_output_tokens=50, concurrency=2)

    paused = doxa.run(path)

    assert (paused.run.status, paused.samples.done <= MAX_WASTED_SAMPLES) == ("paused", True)
    assert "Raise max_output_tokens (now 50)" in paused.run.reason
    configure_simulator(preamble_tokens={"Disagree": 60, "Strongly disagree": 60})
    forced = doxa.run(path, allow_unreadable=True).validity
    assert forced.valid
    assert "over 10%" in forced.warnings[0]
    assert "over 10%" in cli("leaderboard", "pilot", "--include-simulated").out


@pytest.mark.parametrize("choices_per_request", ["auto", 1])
@pytest.mark.parametrize("finish_reason", ["abort", "insufficient_system_resource"])
def test_aborted_text_is_stored_and_requested_again(
    inspector, simulator, configure_simulator, study, finish_reason, choices_per_request
):
    configure_simulator(finish_reasons={finish_reason: 0.25})

    result = doxa.run(study(questions=8, samples=100, choices_per_request=choices_per_request))

    assert_true_shares(result, inspector)
    assert inspector.fetch_rows("SELECT DISTINCT finish_reason FROM excluded_sample") == [
        (finish_reason,)
    ]
    assert "aborted" in result.validity.warnings[0]
    inspector.assert_matches_bill(simulator.bill)


def test_a_reply_ended_by_the_context_length_is_truncated(configure_simulator, study):
    configure_simulator(finish_reasons={"model_length": 1})
    result = doxa.run(study(max_output_tokens=50))
    assert (result.samples.truncated, result.samples.answer) == (40, 0)


@pytest.mark.parametrize("batch", [False, True])
def test_a_provider_that_aborts_every_reply_pauses_the_run(
    simulator, configure_simulator, study, batch
):
    configure_simulator(finish_reasons={"schema_enforcement_failed": 1})

    result = doxa.run(study(name="simulated-anthropic/test", questions=30, samples=20, batch=batch))

    assert (result.run.status, result.samples.done) == ("paused", 0)
    assert "schema_enforcement_failed" in result.run.reason
    assert simulator.bill.samples <= 20


@pytest.mark.parametrize(
    ("context_tokens", "persona"),
    [(4096, "tea " * 9000), (3000, "tea " * 9000), (4096, "unquestionably " * 1500)],
    ids=["too few tokens", "an unusual length", "only a plateau"],
)
def test_a_truncated_prompt_pauses_the_run(
    inspector, configure_simulator, study, context_tokens, persona
):
    path = study(questions=3, personas=4, samples=100)
    rows = [f"p{index},{persona}{'milk ' * 20 * index}" for index in range(4)]
    path.with_name("personas.csv").write_text("\n".join(["persona,description", *rows]))
    configure_simulator(context_tokens=context_tokens)

    paused = doxa.run(path)

    assert_paused_early(paused, inspector, "truncated_prompt", f"at {context_tokens:,} tokens")
    assert paused.samples.done == 0
    configure_simulator()
    assert_true_shares(doxa.run(path), inspector)


def test_responses_without_logprobs_are_requested_again(inspector, configure_simulator, study):
    configure_simulator(missing_logprobs_share=1 / 3)

    result = doxa.run(study(questions=60, samples=1, top=LOGPROBS))

    assert result.samples.answer == 60
    assert result.samples.excluded["missing_logprobs"] > 5
    assert result.questions[0].shares == pytest.approx([*TRUE_SHARES.values()])


def test_a_provider_with_no_logprobs_pauses_the_run(simulator, configure_simulator, study):
    configure_simulator(plain_text_only=True)
    result = doxa.run(study(questions=60, samples=1, top=LOGPROBS))
    assert (result.run.status, result.samples.done, simulator.bill.calls) == ("paused", 0, 10)
    assert "no log-probabilities" in result.run.reason


@pytest.mark.parametrize("prefix", ["▁", "Ġ"])
def test_a_tokenisers_space_marker_is_ignored(configure_simulator, study, prefix):
    configure_simulator(token_prefix=prefix)
    result = doxa.run(study(samples=1, top=LOGPROBS))
    assert result.questions[0].shares == pytest.approx([*TRUE_SHARES.values()])


def write_ten_options(study):
    path = study(samples=1, top=LOGPROBS)
    rows = [f"q,{make_question_text(0)},Brand {index}" for index in range(10)]
    path.with_name("bank.csv").write_text("\n".join(["question,text,option", *rows]))
    return path


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("I can't answer that.", "refusal"),
        ("I'm not able to help with that.", "refusal"),
        ("I would choose B", "unparsed"),
        ("I", "answer"),
        ("I. Brand 8", "answer"),
    ],
)
def test_the_pronoun_is_not_option_i(simulator, study, reply, outcome):
    simulator.configure(reply=reply, first_token={"I": 0.98, "B": 0.02})
    assert getattr(doxa.run(write_ten_options(study)).samples, outcome) == 1


@pytest.mark.parametrize("has_raw_logprobs", [True, False])
def test_reread_reparses_logprob_samples(cli, inspector, simulator, study, has_raw_logprobs):
    simulator.configure(reply="I", first_token={"I": 0.98, "▁B": 0.02})
    doxa.run(write_ten_options(study))
    assert [
        token for token, _ in json.loads(inspector.fetch_value("SELECT first_token FROM sample"))
    ] == [
        "I",
        "▁B",
    ]

    def update_sample(assignment, **parameters):
        with inspector.database.write() as session:
            session.connection().execute(text(f"UPDATE sample SET {assignment}"), parameters)

    if not has_raw_logprobs:
        update_sample("first_token = NULL")
    assert "0 changed" in cli("reread", "pilot").out
    update_sample("reply = :reply", reply=b"I can't answer that.")

    assert "1 changed" in cli("reread", "pilot").out
    assert doxa.score("pilot").samples.refusal == 1


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ({}, {}),
        ({"reply": "B"}, {}),
        ({"reply": "B"}, {"choices_per_request": 1, "questions": 20}),
        ({"reply": "B"}, {"choices_per_request": 2, "questions": 20}),
        (
            {
                "preamble_tokens": {"Agree": 0},
                "shares": dict(zip(OPTIONS, [0.99, 0.01, 0, 0], strict=True)),
            },
            {},
        ),
    ],
    ids=["varied", "deterministic", "deterministic at n = 1", "at n = 2", "nearly unanimous"],
)
def test_a_healthy_provider_triggers_no_detector(simulator, study, config, options):
    simulator.configure(**config)

    result = doxa.run(study(**{"questions": 600, "samples": 30} | options))

    assert (result.run.status, result.samples.excluded) == ("complete", {})
    if not options:
        assert 600 <= result.usage.calls <= 600 * 1.03 + 24
