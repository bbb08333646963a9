"""Reads the design in an archive, which may come from anyone."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from jinja2 import TemplateError

from doxa.archive import schema
from doxa.archive.container import ArchiveReader
from doxa_core.domain.design import ALL_NUMBERS, Design
from doxa_core.domain.manifest import NEUTRAL, Manifest
from doxa_core.domain.persona import Persona
from doxa_core.domain.provider import Provider
from doxa_core.domain.question import Question
from doxa_core.limits import MAX_OPTIONS, MAX_PERSONAS, MAX_QUESTIONS, MAX_SAMPLES
from doxa_core.prompts.fingerprints import compute_fingerprints
from doxa_core.providers.registry import PROVIDERS


def read_design(archive: ArchiveReader, study: schema.ArchivedStudy, samples: int) -> Design:
    """Return the design of `study`. Raise InputError unless it can be executed and scored."""
    evidence = archive.iter_records(schema.EVIDENCE_FILE, schema.ArchivedEvidence)
    design = Design(
        _restrict_provider(study.manifest),
        study.metadata,
        list(islice(archive.iter_records(schema.QUESTIONS_FILE, Question), MAX_QUESTIONS)),
        list(islice(archive.iter_records(schema.PERSONAS_FILE, Persona), MAX_PERSONAS)),
        study.question_by_number,
        study.persona_by_number,
        {(row.question_number, row.persona_number): row.text for row in evidence},
    )
    for part, is_valid in _check_parts(design, samples):
        if not is_valid:
            raise archive.build_error(f"the study's {part} are invalid")
    try:
        compute_fingerprints(design)
    except (TemplateError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise archive.build_error(f"its prompts cannot be rendered: {error}") from None
    return design


def _restrict_provider(manifest: Manifest) -> Manifest:
    """Take from this installation the provider's name and default URL, to which its key is sent."""
    name = manifest.model.partition("/")[0]
    known = PROVIDERS.get(name, Provider(name, "", kind="custom"))
    provider = replace(manifest.provider, name=name, base_url=known.base_url, kind=known.kind)
    return manifest.model_copy(update={"provider": provider})


def _check_parts(design: Design, samples_per_cell: int) -> Iterator[tuple[str, bool]]:
    """Yield each part's name, and whether it is valid. Each check relies on the earlier ones."""
    manifest, questions = design.manifest, design.questions
    question_numbers, persona_numbers = range(len(questions)), range(len(design.personas))
    yield "model names", manifest.model.isprintable()
    yield "question numbers", sorted(design.question_by_number) == [*question_numbers] != []
    yield "persona numbers", sorted(design.persona_by_number) == [*persona_numbers] != []
    yield "datasets", all(question.dataset in design.metadata.datasets for question in questions)
    yield "options", all(map(_has_valid_options, questions))
    yield "weights", all(persona.weight >= 0 for persona in design.personas)
    yield "conditions", NEUTRAL in manifest.conditions
    yield "seeds", manifest.seed >= 0
    yield (
        "audiences",
        len(manifest.audience_by_question) == len(questions)
        and all(0 <= index < len(manifest.audiences) for index in manifest.audience_by_question)
        and all(
            audience and all(number in persona_numbers for number in audience)
            for audience in manifest.audiences
        ),
    )
    yield "sizes", design.cell_count * samples_per_cell <= MAX_SAMPLES
    yield (
        "option orders",
        len(manifest.orderings) in (0, len(questions))
        and all(
            {*design.get_ordering(index).movable} <= {*range(len(question.options))}
            for index, question in enumerate(questions)
        ),
    )
    yield (
        "evidence keys",
        all(
            ALL_NUMBERS <= question < len(questions)
            and ALL_NUMBERS <= persona < len(design.personas)
            for question, persona in design.evidence
        ),
    )


def _has_valid_options(question: Question) -> bool:
    option_count = len(question.options)
    return 2 <= option_count <= MAX_OPTIONS and all(
        len(reference.shares) == len(reference.counts or reference.shares) == option_count
        and all(0 <= share <= 1 for share in reference.shares)
        for reference in question.references.values()
    )
