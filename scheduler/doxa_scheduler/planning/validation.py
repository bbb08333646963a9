"""Validates a study's elicitation, parameters and templates before any call is made."""

from collections.abc import Iterator
from contextlib import contextmanager

from jinja2 import TemplateError

from doxa_core.domain.design import Design
from doxa_core.domain.manifest import Manifest
from doxa_core.domain.provider import Provider
from doxa_core.domain.study import Study
from doxa_core.errors import InputError
from doxa_core.parsing.elicitation import get_elicitation, list_supported_elicitations
from doxa_core.prompts.renderer import PromptRenderer
from doxa_core.providers.capabilities import find_capabilities

_PLACEHOLDER_EVIDENCE = "(evidence)"
_EFFORTS_BY_ADAPTER = {
    "anthropic": ("none", "low", "medium", "high", "xhigh", "max"),
    "gemini": ("minimal", "low", "medium", "high", "xhigh"),
}


def check_elicitation(study: Study, manifest: Manifest) -> None:
    elicitation, provider = study.method.elicitation, manifest.provider
    if elicitation not in (supported := list_supported_elicitations(provider)):
        message = f"{provider.name} cannot do {elicitation!r}. Use one of: {', '.join(supported)}."
        raise InputError(message, study.path, "elicitation")
    largest_question = max(study.bank.questions, key=lambda question: len(question.options))
    if (
        get_elicitation(elicitation).uses_logprobs
        and len(largest_question.options) > manifest.top_logprobs
    ):
        raise InputError(
            f"question {largest_question.key!r} has {len(largest_question.options)} options, and "
            f"{provider.name} gives only the likeliest {manifest.top_logprobs} tokens. "
            "Use another elicitation.",
            study.path,
            "elicitation",
        )


def find_parameter_error(study: Study, provider: Provider) -> InputError | None:
    """Return an error for a parameter that the model is known to ignore or reject, if any."""
    model, capabilities = study.model, find_capabilities(study.model.name)
    is_thinking = (
        provider.has_thinking_switch
        and model.name != "deepseek/deepseek-chat"
        and model.reasoning_effort != "none"
        and model.extra_body.get("thinking") != {"type": "disabled"}
    )
    if model.temperature is not None and (
        capabilities.ignores_temperature or provider.name == "anthropic" or is_thinking
    ):
        remedy = 'Remove it, or set reasoning_effort = "none".' if is_thinking else "Remove it."
        message = (
            f"{model.name} ignores or rejects a temperature, got {model.temperature}. {remedy}"
        )
        return InputError(message, study.path, "model.temperature")
    efforts = (
        () if capabilities.has_thinking_budget else _EFFORTS_BY_ADAPTER.get(provider.adapter, ())
    )
    if efforts and model.reasoning_effort not in (None, *efforts):
        message = f"{model.name} takes one of {', '.join(efforts)}, got {model.reasoning_effort!r}."
        return InputError(message, study.path, "model.reasoning_effort")
    return None


def check_templates(study: Study, design: Design) -> None:
    """Render the study's custom templates for every persona and question."""
    templates, renderer = study.method.templates, PromptRenderer(design)
    if templates.system is not None:
        with _translate_template_errors(study, "system"):
            messages = {
                tuple(renderer.render_system_messages(index))
                for index in range(len(design.personas))
            }
            if len(messages) == 1 < len({persona.description for persona in design.personas}):
                raise ValueError("every persona would get the same prompt. Add {{ persona }}")
    for name in ("question", "intent_leak", "social_pressure"):
        if getattr(templates, name) is not None:
            with _translate_template_errors(study, name):
                _check_question_template(design, renderer, name)


def _check_question_template(design: Design, renderer: PromptRenderer, name: str) -> None:
    evidence = _PLACEHOLDER_EVIDENCE if design.evidence else ""
    for question_index, question in enumerate(design.questions):
        renderer.render_turns(question_index, name, 0, "")
        prompt = renderer.render_turns(question_index, name, 0, evidence)[-1].content
        required_texts = {
            "{{ question }}": [question.text],
            "{{ stimulus }}": [question.stimulus],
            "{{ evidence }}": [evidence],
            "{% for letter, option in options %}": question.option_texts,
        }
        for placeholder, texts in required_texts.items():
            if not all(text in prompt for text in texts):
                raise ValueError(f"it omits part of question {question.key!r}. Add {placeholder}")


@contextmanager
def _translate_template_errors(study: Study, template: str) -> Iterator[None]:
    try:
        yield
    except (TemplateError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{error}.", study.path, f"templates.{template}") from None
