"""The Gemini adapter, Azure's content filter, and the contract for third-party panels."""

import pytest

import doxa
from doxa_worker.providers.adapters import gemini, openai, panel
from doxa_worker.providers.errors import ErrorAction, classify_error
from testkit.studies import make_question_text

TRUE_SHARES = {"Strongly agree": 0.6, "Agree": 0.3, "Disagree": 0.1, "Strongly disagree": 0.0}


@pytest.mark.parametrize(
    ("provider", "elicitation", "call_count"),
    [
        ("simulated-gemini", "text", 52),
        ("simulated-gemini", "logprobs", 52),
        ("simulated-panel", "text", 4),
        # Its replies are all equal, so every prompt after the first is checked for copies.
        ("simulated-panel", "verbalized", 1 + 3 * 2),
    ],
)
def test_true_shares_are_recovered(inspector, simulator, study, provider, elicitation, call_count):
    simulator.configure(shares=TRUE_SHARES)

    result = doxa.run(study(name=f"{provider}/test", samples=100, top={"elicitation": elicitation}))

    inspector.assert_matches_bill(simulator.bill)
    assert result.usage.calls == call_count
    mean_shares = [
        sum(question.shares[index] for question in result.questions) / 4 for index in range(4)
    ]
    assert mean_shares == pytest.approx([*TRUE_SHARES.values()], abs=0.08)


def test_gemini_adapter_reports_safety_blocks_as_refusals_and_skips_thoughts():
    blocked = gemini.parse_response({"promptFeedback": {"blockReason": "SAFETY"}}, 8)
    parts = [{"text": "A?", "thought": True}, {"text": "B"}]
    candidates = [{"finishReason": "SAFETY"}, {"content": {"parts": parts}, "finishReason": "STOP"}]
    mixed = gemini.parse_response({"candidates": candidates}, 2)

    assert [choice.refused for choice in blocked.choices] == [True] * 8
    assert [(choice.text, choice.refused) for choice in mixed.choices] == [("", True), ("B", False)]


def test_gemini_retry_delay_is_parsed_from_the_body():
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "17s"}]
    failure = classify_error(
        429, {}, {"error": {"status": "RESOURCE_EXHAUSTED", "details": details}}
    )
    assert (failure.action, failure.retry_after_seconds) == (ErrorAction.THROTTLE, 17)


def test_azure_content_filter_error_is_a_refusal(simulator, study):
    simulator.configure(
        error={"status": 400, "code": "content_filter", "only_for": make_question_text(0)}
    )
    result = doxa.run(study(top={"elicitation": "structured"}))
    assert (result.run.status, result.samples.refusal) == ("complete", 10)
    assert openai.parse_refusal({"error": {"code": "other"}}, 1) is None


def test_a_panel_may_answer_with_an_option_text_or_a_refusal():
    answers = [{"option": 1}, {"text": "Agree"}, {"refused": True}]
    choices = panel.parse_response({"answers": answers}, 3).choices
    results = [
        doxa.read_reply(choice.text, [*TRUE_SHARES], refused=choice.refused) for choice in choices
    ]
    assert [tuple(result) for result in results] == [
        ("answer", 1),
        ("answer", 1),
        ("refusal", None),
    ]


@pytest.mark.parametrize("provider", ["azure", "panel"])
def test_a_provider_with_no_default_base_url_names_its_variable(cli, study, provider):
    rejected = cli("plan", study(name=f"{provider}/test"))
    assert rejected.status == 2
    assert f"Set {provider.upper()}_BASE_URL" in rejected.err
