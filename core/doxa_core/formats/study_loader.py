"""Load a study file and the bank, panel and evidence files that it references."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from doxa_core.domain.persona import Panel
from doxa_core.domain.question_bank import Bank
from doxa_core.domain.review_split import compute_grounding_hash
from doxa_core.domain.study import Evidence, Study, StudyFile, normalize_model_name
from doxa_core.errors import InputError
from doxa_core.formats.banks.loader import read_banks
from doxa_core.formats.banks.selection import select_questions
from doxa_core.formats.documents import read_toml, validate_document
from doxa_core.formats.file_input import resolve_sibling_path
from doxa_core.formats.panels.builder import build_panel
from doxa_core.formats.panels.evidence import read_evidence
from doxa_core.formats.panels.weights import read_weights
from doxa_core.parsing.elicitation import get_elicitation
from doxa_core.utils.text import sanitize_line

STUDY_FILE_NAME = "study.toml"
"""The file that is loaded when a study is given as a directory."""


def read_study(path: Path) -> Study:
    path = path / STUDY_FILE_NAME if path.is_dir() else path
    study_file = validate_document(StudyFile, read_toml(path), path)
    bank_paths = [resolve_sibling_path(path, bank_path) for bank_path in study_file.bank]
    bank = read_banks(bank_paths, study_file.encoding)
    panel = build_panel(path, study_file.panel, bank, study_file.encoding)
    evidence = _load_evidence(path, study_file, bank, panel)
    try:
        selected_bank = select_questions(bank, study_file.questions)
    except InputError as error:
        raise error.with_context(path) from None
    default_samples = get_elicitation(study_file.elicitation).default_samples_per_cell
    return Study(
        path=path,
        name=sanitize_line(study_file.name or path.stem, 100),
        bank=selected_bank,
        panel=_add_scoring_inputs(path, study_file, bank, panel, evidence),
        model=study_file.model,
        samples_per_cell=study_file.samples or default_samples,
        method=study_file,
        evidence=evidence,
        disclosure=study_file.disclosure,
        dropped_question_counts=dict(_count_by_dataset(bank) - _count_by_dataset(selected_bank)),
    )


def apply_overrides(study: Study, model: str | None = None, samples: int | None = None) -> Study:
    """Return `study` with its model name and samples per cell replaced, where given."""
    if samples is not None:
        if samples < 1:
            raise InputError(f"samples must be at least 1, got {samples}.")
        study = replace(study, samples_per_cell=samples, samples_in_file=study.samples_per_cell)
    if model is None:
        return study
    try:
        name = normalize_model_name(model)
    except ValueError as error:
        raise InputError(f"{error}.", location="model") from None
    changes: dict[str, object] = {"name": name}
    # `prices` is specific to a model; `base_url` and `extra_body` are specific to a provider.
    if name != study.model.name:
        changes["prices"] = None
    if name.partition("/")[0] != study.model.name.partition("/")[0]:
        changes |= {"base_url": None, "extra_body": {}}
    return replace(study, model=study.model.model_copy(update=changes))


def _load_evidence(path: Path, study_file: StudyFile, bank: Bank, panel: Panel) -> Evidence:
    if study_file.evidence:
        evidence_path = resolve_sibling_path(path, study_file.evidence)
        return read_evidence(evidence_path, *_list_keys(bank, panel), study_file.encoding)
    if "ungrounded" in study_file.conditions:
        message = '"ungrounded" leaves out the evidence, and there is none. Add evidence = "FILE".'
        raise InputError(message, path, "conditions")
    return {}


def _add_scoring_inputs(
    path: Path, study_file: StudyFile, bank: Bank, panel: Panel, evidence: Evidence
) -> Panel:
    """Return `panel` with its per-question weights and its grounding fingerprint."""
    weights, fingerprint = {}, None
    if study_file.panel.weights:
        weights_path = resolve_sibling_path(path, study_file.panel.weights)
        weights = read_weights(weights_path, *_list_keys(bank, panel), study_file.encoding)
    held_out_keys = {
        question.key for question in bank.questions if bank.datasets[question.dataset].review_split
    }
    if held_out_keys:
        descriptions = (persona.description for persona in panel.personas)
        fingerprint = compute_grounding_hash(descriptions, evidence, held_out_keys)
    info = panel.info.model_copy(update={"weights": weights, "grounding": fingerprint})
    return Panel(personas=panel.personas, info=info)


def _list_keys(bank: Bank, panel: Panel) -> tuple[list[str], list[str]]:
    question_keys = [question.key for question in bank.questions]
    return question_keys, [persona.key for persona in panel.personas]


def _count_by_dataset(bank: Bank) -> Counter[str]:
    return Counter(question.dataset for question in bank.questions)
