"""Factories for questions, run records, response sets and result files."""

import json
from dataclasses import replace

import numpy as np

from doxa_core.domain.billing.usage import Usage
from doxa_core.domain.design import Design
from doxa_core.domain.manifest import Manifest, RunSettings, StudyMetadata
from doxa_core.domain.outcome import REFUSAL
from doxa_core.domain.persona import CONTROL, PanelInfo
from doxa_core.domain.question import EVERYONE, Option, Question, Reference
from doxa_core.domain.question_bank import BankInfo
from doxa_core.domain.run_state import RunStatus
from doxa_core.formats.writers import format_bank_csv
from doxa_core.prompts.default_templates import get_default_templates
from doxa_core.providers.registry import PROVIDERS
from doxa_core.storage.repositories.progress import RunProgress
from doxa_core.storage.repositories.tallies import RunRecord, Tallies
from doxa_core.storage.schema import Run
from doxa_scoring.aggregation.response_set import QuestionResponses, ResponseSet
from doxa_scoring.pipeline import score_responses
from doxa_scoring.schemas.questions import Distribution
from doxa_scoring.schemas.result import PanelSummary, RunInfo, SampleCounts, UsageReport, Variant


def make_question(key, shares, *, n=1000, refusal_rate=None, roles=(), groups=None, **labels):
    """`shares` is the reference distribution, or the option count for no reference."""
    option_count = shares if isinstance(shares, int) else len(shares)
    by_group = ({} if isinstance(shares, int) else {EVERYONE: shares}) | (groups or {})
    return Question(
        key=key,
        text=f"What about {key}?",
        options=tuple(
            Option(text=f"option {index}", position=index, role=dict(roles).get(index))
            for index in range(option_count)
        ),
        references={
            group: Reference(shares=tuple(group_shares), n=n, refusal_rate=refusal_rate)
            for group, group_shares in by_group.items()
        },
        **{"dataset": "gss"} | labels,
    )


def make_questions(question_count, seed=0, **options):
    """Return questions of 2 to 5 options, with random references."""
    random = np.random.default_rng(seed)
    return [
        make_question(f"q{index}", random.dirichlet([2] * (2 + index % 4)), **options)
        for index in range(question_count)
    ]


def make_distribution(shares, *, declined=0.0, n=100):
    shares = None if shares is None else tuple(map(float, shares))
    return Distribution(shares=shares, declined=declined, n=n, samples=n)


UNPARSED_DISTRIBUTION = Distribution(samples=100, unreadable=100)


def get_human_shares(question):
    return np.array(question.references[EVERYONE].shares)


def sample_honest_answers(questions, seed=0, *, skill=0.5, n=100):
    """Sample from a mixture of the reference shares (weight `skill`) and random shares."""
    random = np.random.default_rng([seed, 1])
    samples = []
    for question in questions:
        model_shares = skill * get_human_shares(question) + (1 - skill) * random.dirichlet(
            [0.7] * len(question.options)
        )
        samples.append(random.multinomial(n, model_shares) / n)
    return samples


def make_response_set(
    questions, answers, *, model="local/model", info=None, usage=None, samples=100, **run
):
    answers = [
        answer if isinstance(answer, Distribution) else make_distribution(answer, n=samples)
        for answer in answers
    ]
    done, unparsed = (
        sum(getattr(answer, name) for answer in answers) for name in ("samples", "unreadable")
    )
    defaults = {"id": f"run-{model}", "name": "study", "status": "complete"}
    return ResponseSet(
        run=RunInfo(
            **defaults | {"variant": Variant(id=model, samples=samples)} | run, model=model
        ),
        samples=SampleCounts(planned=done, done=done, answer=done - unparsed, unparsed=unparsed),
        usage=usage or UsageReport(),
        panel=PanelSummary(),
        datasets={question.dataset: info or BankInfo() for question in questions},
        question_responses=[
            QuestionResponses(question, distribution, {})
            for question, distribution in zip(questions, answers, strict=True)
        ],
        has_trusted_references=True,
    )


def make_run_record(questions, personas, rows, *, control=False):
    """`rows` are tallies: question, persona, outcome and samples."""
    personas = [CONTROL] * control + list(personas)
    manifest = Manifest(
        doxa_version="0",
        provider=PROVIDERS["local"],
        model="local/model",
        base_url="http://127.0.0.1:8000/v1",
        is_base_url_from_study=False,
        temperature=None,
        max_output_tokens=16,
        templates=get_default_templates("text"),
        seed=0,
        audiences=(tuple(range(len(personas))),),
        audience_by_question=(0,) * len(questions),
        panel_digest="",
    )
    metadata = StudyMetadata(panel=PanelInfo(kind="groups" if control else "weighted"))
    numbers = range(len(questions)), range(len(personas))
    design = Design(manifest, metadata, questions, personas, *numbers)
    question, persona, outcome, samples = np.array(rows, dtype=np.int64).reshape(-1, 4).T
    zeros = np.zeros_like(question)
    run = Run(
        public_id="run",
        replicate=1,
        name="study",
        model=manifest.model,
        is_simulated=False,
        status=RunStatus.COMPLETE,
        settings=RunSettings.model_construct(study_prices=None),
        cell_count=1,
        samples_per_cell=1,
        created_at=0,
        answer_count=int(samples.sum()),
    )
    tallies = Tallies(question, persona, zeros, zeros, outcome, samples.astype(float))
    return RunRecord(RunProgress(run, Usage(), 0), design, tallies, (), {}, [])


def make_record_from_counts(questions, personas, counts, column=None, **manifest):
    """`counts` has the axes (question, persona, outcome), preceded by the tally `column` if any.

    A count after the question's last option is the refusal count.
    """
    counts, base = np.asarray(counts), make_run_record(questions, personas, [])
    indexes = np.nonzero(counts)
    names = [*[column] * bool(column), "question", "persona", "outcome"]
    columns = dict.fromkeys(Tallies._fields, np.zeros_like(indexes[0]))
    columns |= dict(zip(names, indexes, strict=True)) | {"samples": counts[indexes].astype(float)}
    option_counts = np.array([len(question.options) for question in questions])[columns["question"]]
    columns["outcome"] = np.where(columns["outcome"] < option_counts, columns["outcome"], REFUSAL)
    design = replace(base.design, manifest=base.design.manifest.model_copy(update=manifest))
    return replace(base, design=design, tallies=Tallies(**columns))


def make_tally_rows(counts):
    """Convert `counts`, with axes (question, persona, option), to tally rows."""
    return [
        (*coordinates, count) for coordinates, count in np.ndenumerate(np.asarray(counts)) if count
    ]


def write_result(path, source, change=None):
    """Write a response set or JSON text `source`, after `change` mutates its parsed data."""
    data = json.loads(
        source if isinstance(source, str) else score_responses(source).model_dump_json()
    )
    if change:
        change(data)
    path.write_text(json.dumps(data))
    return path


def write_bank(directory, questions):
    path = directory / "bank.csv"
    path.write_text(format_bank_csv(questions))
    return path
