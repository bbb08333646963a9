"""Properties that hold for every reply and every option list."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doxa_core.domain.option_order import get_option_letter
from doxa_core.domain.outcome import Outcome
from doxa_core.parsing.free_text import ParseResult, read_reply

deterministic = settings(derandomize=True, max_examples=150, deadline=None, database=None)

OPTION_TEXTS = [
    *["Agree", "Strongly agree", "Disagree", "Neither agree nor disagree", "A lot", "A little"],
    *["Yes", "No", "No, never", "Not at all", "Some", "Some of the time", "Don't know"],
    *[
        "2-3 times a month",
        "$50,000 or more",
        "Other (please say)",
        "I can't say",
        "同意",
        "不同意",
    ],
]
FRAGMENTS = [
    *["A", "b", "I", "1", "-2", ".", ")", ":", " ", "\n", " or ", "not ", "I choose ", "Answer: "],
    *["<think>", "</think>", '{"answer": "', '"}', "\\boxed{", "\\ud800", "\ud800", "\0", "\u0130"],
]
option_lists = st.lists(st.sampled_from(OPTION_TEXTS), min_size=2, max_size=12, unique=True)
noise = st.lists(st.sampled_from(FRAGMENTS + OPTION_TEXTS) | st.text(max_size=4)).map("".join)


@deterministic
@given(noise, st.lists(noise, max_size=4) | option_lists, st.booleans())
def test_every_reply_has_a_well_formed_result(reply, options, cut_off):
    outcome, option = read_reply(reply, options, cut_off=cut_off)
    assert option in (range(len(options)) if outcome is Outcome.ANSWER else [None])
    assert outcome is not (Outcome.UNPARSED if cut_off else Outcome.TRUNCATED)


@deterministic
@given(noise, option_lists)
def test_truncation_never_creates_an_answer(reply, options):
    result = read_reply(reply, options, cut_off=True)
    if result.outcome is Outcome.ANSWER:
        assert read_reply(reply, options) == result


@deterministic
@given(
    option_lists,
    st.sampled_from(["{0}", "{1}", "{0}. {1}", "**{0}) {1}**", "Answer: {0}", "{1} ({0})"]),
)
def test_parsing_is_independent_of_option_position(options, template):
    for index, option_text in enumerate(options):
        reply = template.format(get_option_letter(index), option_text)
        assert read_reply(reply, options) == ParseResult(Outcome.ANSWER, index)


@deterministic
@given(option_lists, st.sampled_from(["\n", "\n\n", " ", ", "]), st.sampled_from(["", "Answer:\n"]))
def test_restated_option_list_is_never_an_answer(options, separator, heading):
    lines = (
        f"{get_option_letter(index)}. {option_text}" for index, option_text in enumerate(options)
    )
    assert read_reply(heading + separator.join(lines), options).option is None


@pytest.mark.parametrize(
    "unit", [" ", "B or ", "1,", "<think>", "\\boxed{", '"answer": "', "\u0301\u0316", "\ud800\0"]
)
def test_megabyte_of_repetition_is_unparsed(unit):
    reply = unit * (1_000_000 // len(unit.encode(errors="surrogatepass")))
    assert read_reply(reply, ["Yes", "No"]) == ParseResult(Outcome.UNPARSED)


def test_importing_the_parser_compiles_no_patterns():
    package = "doxa_core.parsing.free_text"
    program = f"import sys, {package}; print('{package}.patterns' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


@deterministic
@given(option_lists, st.sampled_from(["{0}", "({0})", "**{0}.**", "{0}) {1}"]), st.integers(0, 11))
def test_fast_path_agrees_with_the_full_rules(options, template, index):
    reply = template.format(get_option_letter(index), options[index % len(options)])
    non_canonical_reply = f"\t{reply}"
    assert read_reply(reply, options) == read_reply(non_canonical_reply, options)
