"""Measure the reply parser: accuracy on labelled replies, and replies per second.

Run `python -m benchmarks.parsing [labelled.jsonl]`. The replies and their labels are from
Wang et al. 2024 (mainlp/MCQ-Mismatch), and are not part of this repository.
"""

import argparse
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from doxa_core.domain.option_order import get_option_letter
from doxa_core.parsing.free_text import read_reply
from testkit.labelled_replies import (
    LABELLED_REPLIES_PATH,
    LabelledReply,
    grade_reply,
    load_labelled_replies,
)

AGREEMENT = ("Strongly agree", "Agree", "Disagree", "Strongly disagree")
SHORT_FORMS = ("{letter}", "{letter}) {wording}", "**{letter}**", "I choose {letter}.")

type Reply = tuple[str, Sequence[str]]


def report_accuracy(name: str, cases: Sequence[LabelledReply]) -> None:
    grades = Counter(map(grade_reply, cases))
    summaries = (
        f"{grades[kind]:>4} {kind} ({grades[kind] / len(cases):.1%})"
        for kind in ("right", "wrong", "unparsed")
    )
    print(f"{name:<28}{len(cases):>4} replies", *summaries, sep="  ")


def report_speed(name: str, replies: Sequence[Reply]) -> None:
    started = time.process_time()
    for text, options in replies:
        read_reply(text, options)
    seconds = (time.process_time() - started) / len(replies)
    print(f"{name:<28}{1 / seconds:>12,.0f} replies/s  {seconds * 1e6:>10,.1f} µs each")


def generate_short_replies(questions: int) -> list[Reply]:
    option_lists = [(*AGREEMENT, f"Other, question {number}") for number in range(questions)]
    return [
        (form.format(letter=get_option_letter(index), wording=wording), options)
        for options in option_lists
        for index, wording in enumerate(AGREEMENT)
        for form in SHORT_FORMS
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", nargs="?", type=Path, default=LABELLED_REPLIES_PATH)
    path = parser.parse_args().labelled

    read_reply("A", AGREEMENT)  # Compiles the patterns.
    report_speed("short, uncached", generate_short_replies(500))
    report_speed("short, cached", generate_short_replies(500) * 25)
    report_speed("1 MB of prose", [("It is a matter of taste. " * 40_000, AGREEMENT)])
    if not path.exists():
        print(f"Accuracy and prose were not measured: {path} is absent.")
        return
    cases = load_labelled_replies(path)
    report_speed("labelled replies", [(case.reply, case.options) for case in cases])
    report_accuracy("development half", [case for case in cases if not case.is_held_out])
    report_accuracy("held-out half", [case for case in cases if case.is_held_out])
    report_accuracy("all", cases)


if __name__ == "__main__":
    main()
