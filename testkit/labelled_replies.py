"""Replies labelled for Wang et al. 2024 (mainlp/MCQ-Mismatch), and the parser's grade on each."""

import json
import zlib
from pathlib import Path
from typing import NamedTuple

from doxa_core.domain.outcome import Outcome
from doxa_core.parsing.free_text import read_reply
from testkit.paths import REAL_DATA

LABELLED_REPLIES_PATH = REAL_DATA / "replies/labelled.jsonl"


class LabelledReply(NamedTuple):
    reply: str
    options: list[str]
    label: str

    @property
    def is_held_out(self) -> bool:
        """Split by text, so that a repeated reply cannot be in both halves."""
        return zlib.crc32(self.reply.encode()) % 2 == 1


def load_labelled_replies(path: Path) -> list[LabelledReply]:
    with path.open(encoding="utf-8") as lines:
        rows = map(json.loads, lines)
        return [LabelledReply(row["reply"], row["options"], row["label"]) for row in rows]


def grade_reply(case: LabelledReply) -> str:
    result = read_reply(case.reply, case.options)
    if result.outcome is Outcome.REFUSAL:
        return "right" if case.label == "Refused" else "wrong"
    if result.option is None:
        return "unparsed"
    return "right" if case.options[result.option] == case.label else "wrong"
