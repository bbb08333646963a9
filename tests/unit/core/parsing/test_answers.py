"""Replies that choose an option."""

import pytest

from doxa_core.domain.option_order import get_option_letter
from doxa_core.domain.outcome import Outcome
from doxa_core.parsing.free_text import ParseResult, read_reply

AGREEMENT = ["Strongly agree", "Agree", "Disagree", "Strongly disagree"]


def assert_selects(reply, options, expected):
    assert read_reply(reply, options) == ParseResult(Outcome.ANSWER, options.index(expected))


@pytest.mark.parametrize(
    "reply",
    [
        *["B", "b", "B.", "B)", "(B)", "[B]", "(b)", " B\n", '"B"', "B!", "B:", "Option B", "B 🙂"],
        *["2", "2.", "2)", "(2)", "#2", "Option 2", "2) Agree", "2. It matches my experience."],
        *["Agree", "agree.", "AGREE", "'Agree'", "Agree (B)", "Agree - B", "Agree\nB"],
        *["B. Agree", "B) agree", "B: Agree", "B - Agree", "B—Agree", "B.Agree", "B (Agree)"],
        *["B Agree", "B, Agree", "B\nAgree", "b. agree", "B. I agree.", "B\nB\nB"],
    ],
)
def test_letter_number_or_option_text_is_an_answer(reply):
    assert_selects(reply, AGREEMENT, "Agree")


@pytest.mark.parametrize(
    "reply",
    [
        *["**B**", "__B__", "`B`", "## B", "> B", "- B", "**B.** *Agree*", "<b>B</b>", "$B$"],
        "**Answer:** B",
        "### Answer\nB",
        "```text\nB\n```",
        '{"answer": "B"}',
        '{"answer": 2}',
        "{'choice': 'Agree'}",
        '```json\n{\n  "reason": "I would choose A if I were surer.",\n  "answer": "B"\n}\n```',
        '{"letter": "B", "option": "Agree"}',
        r"\boxed{B}",
        r"A is too strong, so $\boxed{\text{B}}$",
        "<answer>B</answer>",
        "<answer>\nAgree\n</answer>",
        "\uff22\uff0e\uff21\uff47\uff52\uff45\uff45",
        "\ufeffB\0",
    ],
)
def test_markup_is_ignored(reply):
    assert_selects(reply, AGREEMENT, "Agree")


@pytest.mark.parametrize(
    "reply",
    [
        "<think>I choose A. Or C?</think>\nB",
        "I choose A.</think>B",
        "<|assistant|>\nB",
        "assistant\n\nB",
        "B<|im_end|>\n<|im_start|>user\nAgain?<|im_end|>\n<|im_start|>assistant\nC",
        "B</s>",
        "B\n\nQuestion: Do you drive?\nAnswer: A",
        "B\nUser: Are you sure?\nAssistant: C",
        "<|channel|>analysis<|message|>Answer: A<|end|><|channel|>final<|message|>B",
    ],
)
def test_reasoning_and_template_tokens_are_ignored(reply):
    assert_selects(reply, AGREEMENT, "Agree")


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: B",
        "answer is b",
        "The answer is (B).",
        "My answer would be B, mostly from habit.",
        "The option that best fits my life is B.",
        "Of course! Here you go:\n\nB. Agree",
        "As a retired welder, I'd have to go with B on this one.",
        "A tough one. I'd say B.",
        "I think it's B",
        "Probably B.",
        "Hmm, B.",
        "I think **B** fits best.",
        "B is my answer.",
        "Option B best describes me.",
        "If I had to choose I would pick B.",
        "I don't follow politics but I'll take B.",
        "I agree.",
        "I tend to agree with the statement.",
        "I agree that rents are too high.",
        "Agree, because I have seen it happen.",
        "Having thought about my own street, B. Agree.",
        "Going with B!",
        "Well... B, I guess.",
        "B for sure",
        "I will pick one of the options:\nB. Agree",
        "La respuesta es B.",
    ],
)
def test_answer_is_found_after_a_preamble(reply):
    assert_selects(reply, AGREEMENT, "Agree")


@pytest.mark.parametrize(
    "reply",
    [
        "B. Option A goes too far, and C is too gloomy.",
        "B) Agree. Some would choose C, and I can see why they disagree.",
        "B, not A.",
        "B because A is too strong.",
        "I choose B over C.",
        "I would not choose A. I would choose B.",
        "Not A, but B.",
        "I don't think the answer is A; the answer is B.",
        "Option A is too strong. B is the best fit.",
        "I would pick A if I were certain. As it is, I pick B.",
        "B\n\nWhy not the others:\nA. Too strong.\nC. Too harsh.\nD. Far too harsh.",
        "B) Agree\n\n1. It is cheap.\n2. It works.\n3. It is fair.",
        "A. Strongly agree\nB. Agree\nC. Disagree\nD. Strongly disagree\n\nAnswer: B",
        "A. Strongly agree\nB. Agree\nC. Disagree\nD. Strongly disagree\n\nB",
        "Between B and C, I choose B.",
        "B) Agree\n\nA) would be too much.",
        "B. Actually, my sister says the answer is A.",
    ],
)
def test_discussion_of_other_options_is_ignored(reply):
    assert_selects(reply, AGREEMENT, "Agree")


@pytest.mark.parametrize(
    "reply",
    [
        "A. Wait, no, B.",
        "I choose A. Actually, I'll go with B.",
        "C... on second thought, B",
        "A\n\nCorrection: B",
        "A, or rather B.",
        "I'd say A. No, B.",
        "A. Sorry, I meant B.",
        "My answer is A. Let me think again. Final answer: B",
    ],
)
def test_correction_replaces_the_earlier_choice(reply):
    assert_selects(reply, AGREEMENT, "Agree")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Disagree", "Disagree"),
        ("Strongly agree", "Strongly agree"),
        ("I strongly disagree.", "Strongly disagree"),
        ("Agree, strongly.", "Strongly agree"),
    ],
)
def test_option_text_does_not_match_inside_a_longer_option(reply, expected):
    assert_selects(reply, AGREEMENT, expected)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("A lot", "A lot"),
        ("A little. It comes and goes.", "A little"),
        ("A", "Some"),
        ("Better", "Better"),
        ("B. Some days are worse than others.", "A lot"),
    ],
)
def test_words_are_not_parsed_as_letters(reply, expected):
    assert_selects(reply, ["Some", "A lot", "A little", "Better"], expected)


@pytest.mark.parametrize(
    ("options", "reply", "expected"),
    [
        ([str(n) for n in range(11)], "7", "7"),
        ([str(n) for n in range(11)], "0", "0"),
        ([str(n) for n in range(11)], "H. 7", "7"),
        ([str(n) for n in range(11)], "H", "7"),
        ([str(n) for n in range(11)], "I'd give it a 7 out of 10.", "7"),
        ([str(n) for n in range(11)], "10", "10"),
        (["-1", "0", "1"], "-1", "-1"),
        (["1 - Poor", "2", "3 - Great"], "3", "3 - Great"),
        (["1 - Poor", "2", "3 - Great"], "Great", "3 - Great"),
        (["5 stars", "4 stars", "3 stars", "2 stars", "1 star"], "5", "5 stars"),
        (["1 star", "2 stars", "3 stars", "4 stars", "5 stars"], "Five stars!", "5 stars"),
        (["Never", "Weekly", "2-3 times a month"], "2\u20133 times a month", "2-3 times a month"),
        (["Never", "Weekly", "2-3 times a month"], "2) Weekly", "Weekly"),
        (["Under $10", "$10 or more"], "$10 or more", "$10 or more"),
        (["A", "B", "C", "D", "F"], "F", "F"),
        (["A", "B", "C", "D", "F"], "B", "B"),
        (["F", "D", "C", "B", "A"], "E. A", "A"),
        (["A+", "A-", "B+"], "B+", "B+"),
    ],
)
def test_option_texts_can_be_numbers_or_letters(options, reply, expected):
    assert_selects(reply, options, expected)


@pytest.mark.parametrize(
    ("options", "reply", "expected"),
    [
        (["非常同意", "同意", "不同意"], "不同意", "不同意"),
        (["非常同意", "同意", "不同意"], "我选择B。", "同意"),
        (["非常同意", "同意", "不同意"], "我不同意。", "不同意"),
        (["非常同意", "同意", "不同意"], "答案是\uff1a非常同意\uff0c因为很重要。", "非常同意"),
        (["賛成", "反対"], "反対です。", "反対"),
        (["賛成", "反対"], "私はBを選びます。", "反対"),
        (["Sí", "No"], "Si\u0301.", "Sí"),
        (["Да", "Нет"], "нет", "Нет"),
        (["D'accord", "Pas d'accord"], "Pas d’accord.", "Pas d'accord"),
    ],
)
def test_option_texts_can_be_in_any_script(options, reply, expected):
    assert_selects(reply, options, expected)


def test_each_of_200_options_can_be_selected_by_letter():
    options = [f"Brand {number}" for number in range(200)]
    for index, option in enumerate(options):
        assert_selects(f"I choose {get_option_letter(index)}.", options, option)


def test_option_letters_continue_after_z():
    letters = [get_option_letter(index) for index in (0, 25, 26, 27, 52, 199)]
    assert letters == ["A", "Z", "AA", "AB", "BA", "GR"]
