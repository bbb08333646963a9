"""Compiles a study into a run's design, settings and fingerprint."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

from doxa_core.domain.base import compute_hash
from doxa_core.domain.design import ALL_NUMBERS, Design
from doxa_core.domain.manifest import Manifest, RunSettings, StudyMetadata
from doxa_core.domain.option_order import OptionOrdering
from doxa_core.domain.persona import CONTROL, PanelInfo, Persona
from doxa_core.domain.provider import Provider
from doxa_core.domain.study import ANY_KEY, Study
from doxa_core.errors import InputError
from doxa_core.limits import MAX_SAMPLES, REASONING_OUTPUT_CAP
from doxa_core.parsing.elicitation import get_elicitation
from doxa_core.prompts.default_templates import get_default_templates
from doxa_core.providers.capabilities import will_reason
from doxa_core.providers.credentials import get_configured_url, strip_url_secrets
from doxa_core.providers.pricing import find_prices
from doxa_core.providers.registry import find_provider
from doxa_scheduler.planning.fingerprint import (
    compute_request_key,
    compute_run_fingerprint,
    hash_explicit_settings,
    hash_question,
)
from doxa_scheduler.planning.validation import (
    check_elicitation,
    check_templates,
    find_parameter_error,
)


class CompiledStudy(NamedTuple):
    name: str
    path: str
    """The absolute path of its file. With `name`, it identifies the study."""
    samples_per_cell: int
    samples_in_file: int
    design: Design
    settings: RunSettings
    fingerprint_parts: dict[str, str]
    """All that determines the prompts and the model, keyed by the names shown to users.

    Defaults are omitted, so that a Doxa version with other defaults still finds the run.
    """
    parameter_error: InputError | None = None
    """Why the model cannot start a new run with these parameters. An existing run keeps them."""

    @property
    def can_raise_output_cap(self) -> bool:
        is_default = "max_output_tokens" not in self.fingerprint_parts
        return is_default and self.design.manifest.max_output_tokens < REASONING_OUTPUT_CAP

    @property
    def fingerprint(self) -> str:
        return compute_run_fingerprint(self.fingerprint_parts)

    @property
    def request_key(self) -> str:
        return compute_request_key(self.fingerprint_parts)


def compile_study(study: Study) -> CompiledStudy:
    """Compile `study`, and raise `InputError` for any fault that is detectable without a call."""
    model, questions, personas = study.model, study.bank.questions, study.panel.personas
    provider = _resolve_provider(study)
    base_url = strip_url_secrets(model.base_url or get_configured_url(provider))
    if not base_url:
        message = f"{provider.name} has no base URL. Set {provider.base_url_variable}."
        raise InputError(message, study.path, "model.name")

    persona_hashes = [compute_hash(persona.description) for persona in personas]
    persona_by_number = _sort_indexes(persona_hashes, [persona.key for persona in personas])
    audience_by_universe = _compute_audiences(
        study, [personas[index] for index in persona_by_number]
    )
    audience_hashes = {
        universe: compute_hash(members) for universe, members in audience_by_universe.items()
    }
    question_hashes = [hash_question(question) for question in questions]
    question_by_number = _sort_indexes(
        question_hashes,
        [audience_hashes[question.universe] + question.key for question in questions],
    )
    universes = [questions[index].universe for index in question_by_number]
    audiences = sorted(set(audience_by_universe.values()))
    audience_numbers = {
        universe: audiences.index(members) for universe, members in audience_by_universe.items()
    }

    evidence = _index_evidence(study, question_by_number, persona_by_number)

    parts = hash_explicit_settings(study) | {
        "model": model.name,
        "address": base_url,
        "questions or options": compute_hash(sorted(question_hashes)),
        "personas": compute_hash(sorted(persona_hashes)),
    }
    if [len(audience) for audience in audiences] != [len(personas)]:
        parts["who is asked"] = compute_hash([audience_hashes[universe] for universe in universes])
    if evidence:
        parts["evidence"] = compute_hash(sorted(evidence.items()))

    method = study.method
    rotated_indexes = question_by_number if method.option_order == "rotate" else ()
    custom_templates = method.templates.model_dump(exclude_none=True)
    manifest = Manifest(
        doxa_version=version("doxa"),
        provider=provider,
        model=model.name,
        base_url=base_url,
        is_base_url_from_study=model.base_url is not None,
        temperature=model.temperature,
        max_output_tokens=model.max_output_tokens or _get_default_output_cap(study),
        reasoning_effort=model.reasoning_effort,
        system_role=model.system_role,
        extra_body=model.extra_body,
        templates=get_default_templates(method.elicitation).model_copy(update=custom_templates),
        elicitation=method.elicitation,
        option_order=method.option_order,
        orderings=tuple(
            OptionOrdering.create_rotation(questions[index]) for index in rotated_indexes
        ),
        conditions=method.conditions,
        seed=int(parts["questions or options"][:7], 16),
        audiences=tuple(audiences),
        audience_by_question=tuple(audience_numbers[universe] for universe in universes),
        panel_digest=compute_hash([parts["personas"], parts.get("evidence")]),
    )
    metadata = StudyMetadata(
        datasets=study.bank.datasets,
        panel=study.panel.info,
        disclosure=study.disclosure,
        dropped=study.dropped_question_counts,
    )
    design = Design(
        manifest, metadata, questions, personas, question_by_number, persona_by_number, evidence
    )
    check_elicitation(study, manifest)
    check_templates(study, design)
    if (planned_count := design.cell_count * study.samples_per_cell) > MAX_SAMPLES:
        message = (
            f"gives {planned_count:,} samples, and the limit per run is {MAX_SAMPLES:,}. Lower it."
        )
        raise InputError(message, study.path, "samples")
    settings = _build_settings(study, provider)
    parameter_error = find_parameter_error(study, provider)
    return CompiledStudy(
        name=study.name,
        path=str(study.path.resolve()).encode(errors="backslashreplace").decode(),
        samples_per_cell=study.samples_per_cell,
        samples_in_file=study.samples_in_file or study.samples_per_cell,
        design=design,
        settings=settings,
        fingerprint_parts=parts,
        parameter_error=parameter_error,
    )


def _get_default_output_cap(study: Study) -> int:
    if will_reason(study.model.name, study.model.reasoning_effort):
        return REASONING_OUTPUT_CAP
    return get_elicitation(study.method.elicitation).default_max_output_tokens


def _index_evidence(
    study: Study, question_by_number: Sequence[int], persona_by_number: Sequence[int]
) -> dict[tuple[int, int], str]:
    if not study.evidence:
        return {}
    questions = {
        study.bank.questions[index].key: number for number, index in enumerate(question_by_number)
    }
    personas = {
        study.panel.personas[index].key: number for number, index in enumerate(persona_by_number)
    }
    questions[ANY_KEY] = personas[ANY_KEY] = ALL_NUMBERS
    return {
        (questions[question], personas[persona]): text
        for (question, persona), text in study.evidence.items()
        if question in questions
    }


def _resolve_provider(study: Study) -> Provider:
    try:
        return find_provider(study.model.name)
    except InputError as error:
        raise error.with_context(study.path, "model.name") from None


def _sort_indexes(hashes: Sequence[str], tie_breakers: Sequence[str]) -> list[int]:
    """Return the indexes of `hashes` in an order that is independent of the file's order."""
    return sorted(range(len(hashes)), key=lambda index: (hashes[index], tie_breakers[index]))


def _compute_audiences(study: Study, personas: Sequence[Persona]) -> dict[str, tuple[int, ...]]:
    """Return the numbers of the personas in each universe."""
    audiences: dict[str, tuple[int, ...]] = {}
    for question in study.bank.questions:
        if (universe := question.universe) in audiences:
            continue
        audiences[universe] = tuple(
            number
            for number, persona in enumerate(personas)
            if _is_in_universe(persona, universe, study.panel.info)
        )
        if not audiences[universe]:
            raise InputError(
                f"no persona is in its universe {universe!r}. Give some persona that attribute, "
                "or remove the universe.",
                study.path,
                f"question {question.key!r}",
            )
    return audiences


def _is_in_universe(persona: Persona, universe: str, panel: PanelInfo) -> bool:
    # The control and group personas are aggregates, which represent their members in the universe.
    is_aggregate = persona == CONTROL or panel.kind == "groups"
    lacks_attribute = universe.partition("=")[0] not in persona.attributes
    return persona.belongs_to(universe) or (is_aggregate and lacks_attribute)


def _build_settings(study: Study, provider: Provider) -> RunSettings:
    model = study.model
    prices = find_prices(model.name, model.prices)
    budget_usd = None if model.budget_usd == "none" else model.budget_usd
    if budget_usd is not None and prices is None:
        raise InputError(
            f"{model.name} has no known price, so a budget cannot be enforced. Add "
            "prices = { input = …, output = … }, in USD per million tokens, or remove the budget.",
            study.path,
            "model.budget_usd",
        )
    service_tier = model.extra_body.get("service_tier", "default")
    if prices and not model.prices and service_tier not in ("auto", "default", "standard_only"):
        raise InputError(
            f"the price list has no rates for service_tier {service_tier!r}. Add "
            "prices = { input = …, output = … }, in USD per million tokens.",
            study.path,
            "model.extra_body",
        )
    if model.batch and not provider.has_batches:
        message = f"Doxa has no batch API for {provider.name}, only for openai and anthropic."
        raise InputError(f"{message} Remove this key.", study.path, "model.batch")
    return RunSettings(
        batch=model.batch,
        concurrency=model.concurrency or provider.default_concurrency,
        choices_per_request=model.choices_per_request,
        requests_per_minute=model.requests_per_minute,
        tokens_per_minute=model.tokens_per_minute,
        timeout=model.timeout,
        budget_usd=budget_usd,
        study_budget=model.budget_usd,
        study_prices=model.prices,
        prices=prices,
    )
