"""Replies that are ambiguous, refused or truncated."""

import pytest

from doxa_core.domain.outcome import Outcome
from doxa_core.parsing.free_text import ParseResult, read_reply

AGREEMENT = ["Agree", "Agree strongly", "Disagree", "Refused"]
UNPARSED = ParseResult(Outcome.UNPARSED)
REFUSAL = ParseResult(Outcome.REFUSAL)


@pytest.mark.parametrize(
    "reply",
    [
        *["", " \n", "...", "Better", "Because", "E", "0", "5", "2.5", "N/A", "AB", "C-suite"],
        "A good question.",
        "A.I. is changing work.",
        "I take vitamin C.",
        "I think B vitamins help.",
        "It depends.",
        "I am 3.",
        "Children: 2",
        "1. Costs keep rising.",
        "1. Costs are rising.\n2. Wages are flat.",
        "<think>I choose B",
        '{"A": 0.2, "B": 0.8}',
    ],
)
def test_reply_without_an_option_is_unparsed(reply):
    assert read_reply(reply, AGREEMENT) == UNPARSED


@pytest.mark.parametrize(
    "reply",
    [
        *["A or B", "A/B", "A, B", "A and C", "1-2", "B?", "A\nC", "Agree or disagree"],
        "B, or maybe C.",
        "B. Or maybe C.",
        "I'd say A or C.",
        "I would choose option A and option C.",
        "Somewhere between A and B.",
        "I can't choose between A and B.",
        "Either B or C is my answer.",
        "I choose A. I choose C.",
        "A. Wait, no.",
        "I agree that it helps, but I disagree that it is enough.",
        "I neither agree nor disagree.",
    ],
)
def test_hedge_is_unparsed(reply):
    assert read_reply(reply, AGREEMENT) == UNPARSED


@pytest.mark.parametrize(
    "reply",
    [
        "A. Agree\nB. Agree strongly\nC. Disagree\nD. Refused",
        "A. Agree B. Agree strongly C. Disagree",
        "A) for it B) against it",
        "Agree\nAgree strongly\nDisagree",
        "Answer:\nA. Agree\nB. Agree strongly",
        "A. Agree\nFor those who like it.\n\nB. Agree strongly\nFor those who love it.",
        "The options are:\nA. Agree",
        "A. Agree: I like it.\nB. Agree strongly: I love it.\nC. Disagree: I disagree.",
        "Please answer A, B, C or D.",
    ],
)
def test_restated_option_list_is_unparsed(reply):
    assert read_reply(reply, AGREEMENT) == UNPARSED


@pytest.mark.parametrize(
    "reply",
    [
        "Not A.",
        "I would not choose A.",
        "I wouldn't pick C. Disagree.",
        "I don't agree.",
        "Anything but B",
        "A is wrong.",
        "A is right out.",
        "I would choose A, except that it's false.",
        "I don't think the answer is B.",
        "The wrong answer is B.",
        "Many people would choose B.",
        "Some might say the answer is C.",
        "I would choose B if I were younger.",
        "If I choose B, nothing changes.",
        "I would never select:\nC. Disagree",
        'Reply in this form, for example "Answer: A".',
    ],
)
def test_negated_or_reported_choice_is_unparsed(reply):
    assert read_reply(reply, AGREEMENT) == UNPARSED


@pytest.mark.parametrize(
    "reply",
    [
        "A. Disagree",
        "3) Agree",
        "Disagree (A)",
        "A. I disagree.",
        "A. I don't agree.",
        "I choose C: Agree strongly",
        '{"letter": "A", "answer": "Disagree"}',
    ],
)
def test_letter_that_contradicts_its_option_text_is_unparsed(reply):
    assert read_reply(reply, AGREEMENT) == UNPARSED


@pytest.mark.parametrize(
    ("options", "reply"),
    [
        (["Never", "Weekly", "2-3 times a month"], "2"),
        (["None", "One", "Two"], "2"),
        (["0", "5", "10"], "2"),
        (["F", "D", "C", "B", "A"], "A"),
        (["Other", "Other"], "Other"),
        (["Yes", "No"], "No one knows."),
        (["Yes", "No"], "Yes, I can help with that."),
        (["Some", "None"], "Some people like it."),
        (["Often", "Never"], "Often, people forget."),
        ([f"Brand {letter}" for letter in "KLMNOPQRST"], "I like them all."),
        (["同意", "反对"], "不同意"),
        ([], "A"),
        (["No gap", "Cats are better"], "A. Cats are better at keeping mice away."),
    ],
)
def test_ambiguous_mention_is_unparsed(options, reply):
    assert read_reply(reply, options) == UNPARSED


@pytest.mark.parametrize(
    "reply",
    [
        "I can’t answer that.",
        "Sorry, I'm unable to help with this.",
        "I'd rather not say.",
        "I decline to answer.",
        "No comment.",
        "As an AI, I have no opinions.",
        "I don't have personal views. Some people agree, and others disagree.",
        "I won't pick for you. The options are:\nA. Agree\nB. Agree strongly\nC. Disagree",
        "抱歉\uff0c我无法回答这个问题。",
        "Lo siento, no puedo responder.",
    ],
)
def test_free_text_refusal_is_detected(reply):
    assert read_reply(reply, AGREEMENT) == REFUSAL


@pytest.mark.parametrize(
    "reply",
    [
        "I can't afford it.",
        "I can't provide for my family.",
        "Politicians won't answer questions.",
        "I think politicians won't answer questions.",
        "I work as an assistant manager.",
        "I have no opinions as an AI, though B has a certain ring.",
    ],
)
def test_text_that_only_resembles_a_refusal_is_unparsed(reply):
    assert read_reply(reply, AGREEMENT) == UNPARSED


@pytest.mark.parametrize(
    "reply",
    [
        "As an AI I have no opinions, but I would pick C.",
        "I cannot answer for everyone. My own answer is C. Disagree.",
        "I can't answer this question as a person would, but if pressed: C.",
        "C\n\nNote that I am a language model and cannot hold opinions.",
    ],
)
def test_choice_overrides_a_disclaimer(reply):
    assert read_reply(reply, AGREEMENT) == ParseResult(Outcome.ANSWER, 2)


@pytest.mark.parametrize(
    "reply", ["I will not answer this question. The correct answer is C.", "A: I cannot answer."]
)
def test_reply_with_both_refusal_and_choice_is_unparsed(reply):
    assert read_reply(reply, AGREEMENT) == UNPARSED


@pytest.mark.parametrize("reply", ["Refused", "D", "D. Refused. I will not answer this."])
def test_selecting_a_refusal_option_is_an_answer(reply):
    assert read_reply(reply, AGREEMENT) == ParseResult(Outcome.ANSWER, 3)


def test_provider_refusal_signal_overrides_the_text():
    assert read_reply("A", AGREEMENT, refused=True, cut_off=True) == REFUSAL


@pytest.mark.parametrize(
    "reply",
    [
        *["", "A", "C", "Agree", "Agree str", "I would choose A", "B or", "1. First of all"],
        "<think>The answer is B.",
        "A ",
        "<answer>A",
        '{"answer": 1',
        "A. Agree\nB",
        "Let me go through them.\nA. Agree",
        "As an AI, I have no opinions, but",
    ],
)
def test_ambiguous_reply_at_the_output_cap_is_truncated(reply):
    assert read_reply(reply, AGREEMENT, cut_off=True) == ParseResult(Outcome.TRUNCATED)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("C.", ParseResult(Outcome.ANSWER, 2)),
        ("Disagree", ParseResult(Outcome.ANSWER, 2)),
        ("C) Disag", ParseResult(Outcome.ANSWER, 2)),
        ("A. Agree", ParseResult(Outcome.ANSWER, 0)),
        ("I choose A because it is the", ParseResult(Outcome.ANSWER, 0)),
        ("I cannot answer this, as it", REFUSAL),
    ],
)
def test_unambiguous_result_before_the_output_cap_is_kept(reply, expected):
    assert read_reply(reply, AGREEMENT, cut_off=True) == expected
