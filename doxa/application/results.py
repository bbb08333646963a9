"""Loading and scoring of runs and result files."""

from collections.abc import Sequence
from dataclasses import replace
from glob import escape, glob
from pathlib import Path

from doxa.application.connection import open_database
from doxa_core.errors import InputError, suggest_name
from doxa_core.limits import LOW_SAMPLE_THRESHOLD
lazy from doxa_core.storage.repositories.runs import list_run_ids
lazy from doxa_scoring import pipeline
lazy from doxa_scoring.aggregation.response_set import ResponseSet
lazy from doxa_scoring.formats.loader import ResponseSetLoader
lazy from doxa_scoring.presentation.html.static_site import LEADERBOARD_FILE
lazy from doxa_scoring.publication.publishability import check_publishable
lazy from doxa_scoring.schemas.result import Result, UsageReport


def create_loader(bank_paths: Sequence[Path] | None = None) -> ResponseSetLoader:
    """Return a loader that replaces each result's references with those in `bank_paths`, if any."""
    return ResponseSetLoader.from_bank_paths(open_database, bank_paths or ())


def load_response_set(source: str, dataset: str | None) -> ResponseSet:
    """Load the run or result file `source`, restricted to `dataset` unless that is None."""
    (response_set,) = create_loader().load_all([source])
    if dataset is None:
        return response_set
    datasets = sorted(response_set.dataset_names)
    if dataset not in datasets:
        raise InputError(f"There is no dataset {dataset!r}. {suggest_name(dataset, datasets)}")
    if datasets == [dataset]:
        return response_set
    subset = response_set.select_questions(
        {
            responses.id
            for responses in response_set.question_responses
            if responses.question.dataset == dataset
        }
    )
    note = "One dataset of a larger run: sample counts are the whole run's, and cost is left out."
    return replace(subset, usage=UsageReport(), notes=(*response_set.notes, note))


def compute_result(
    response_set: ResponseSet, *, is_public: bool, min_group_n: int = LOW_SAMPLE_THRESHOLD
) -> Result:
    """Score `response_set`. If `is_public`, check that it is publishable and redact the result."""
    if not is_public:
        return pipeline.score_responses(response_set, minimum_group_n=min_group_n)
    check_publishable(response_set)
    return pipeline.score_for_publication(response_set, minimum_group_n=min_group_n)


def expand_directories(sources: Sequence[str]) -> list[str]:
    """Replace each directory in `sources` with its result files, if it has any."""
    expanded = []
    for source in sources:
        # Unlike Path.glob, this preserves the spelling of `source`, which `--release` must match.
        paths = sorted(glob(f"{escape(source.rstrip('/'))}/*.json"))  # noqa: PTH207
        expanded += [path for path in paths if Path(path).name != LEADERBOARD_FILE] or [source]
    return expanded


def list_all_run_ids() -> list[str]:
    with open_database() as database, database.read() as transaction:
        return list_run_ids(transaction)
