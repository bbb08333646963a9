"""Render a cell's prompt from the run's templates."""

from functools import lru_cache
from itertools import cycle
from typing import Literal, NamedTuple

from doxa_core.domain.design import Cell, Design
from doxa_core.domain.option_order import get_option_letter
from doxa_core.prompts.sandbox import render_template

MIN_CACHEABLE_PROMPT_TOKENS = 1024
"""No provider caches a shorter prompt."""

_MESSAGE_CACHE_SIZE = 20_000


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


class PromptRenderer:
    """Bank and persona text is passed as template variables, so it is never evaluated."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._templates = design.manifest.templates
        self.render_system_messages = lru_cache(_MESSAGE_CACHE_SIZE)(self._render_system_messages)
        self.render_turns = lru_cache(_MESSAGE_CACHE_SIZE)(self._render_turns)

    def render(self, cell: Cell, permutation_index: int = 0) -> list[Message]:
        condition = self._design.manifest.conditions[cell.condition_index]
        evidence = self._design.get_evidence(cell)
        turns = self.render_turns(cell.question_index, condition, permutation_index, evidence)
        system = self.render_system_messages(cell.persona_index)
        if system and not self._design.manifest.system_role:
            return [Message("user", f"{system[0].content}\n\n{turns[0].content}"), *turns[1:]]
        return [*system, *turns]

    def _render_system_messages(self, persona_index: int) -> list[Message]:
        description = self._design.personas[persona_index].description
        text = render_template(self._templates.system, {"persona": description}).strip()
        return [Message("system", text)] if text else []

    def _render_turns(
        self, question_index: int, condition: str, permutation_index: int, evidence: str
    ) -> list[Message]:
        question = self._design.questions[question_index]
        display_order = self._design.get_display_order(question_index, permutation_index)
        values = {
            "question": question.text,
            "stimulus": question.stimulus,
            "evidence": evidence,
            "options": [
                (get_option_letter(position), question.options[option_index].text)
                for position, option_index in enumerate(display_order)
            ],
        }

        def render_text(source: str) -> str:
            return render_template(source, values).strip()

        final_turn = render_text(self._templates.question)
        if condition == "intent_leak":
            final_turn = f"{render_text(self._templates.intent_leak)}\n\n{final_turn}"
        preceding_turns = self._templates.social_pressure if condition == "social_pressure" else ()
        roles: tuple[Literal["user", "assistant"], ...] = ("user", "assistant")
        return list(map(Message, cycle(roles), [*map(render_text, preceding_turns), final_turn]))


def estimate_tokens(prompt: list[Message]) -> int:
    """Estimate one token per 4 bytes of text, plus 4 framing tokens per message."""
    return sum(len(message.content.encode()) // 4 + 4 for message in prompt)
