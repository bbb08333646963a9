"""The Python API for planning, running and scoring studies."""

import os
from collections.abc import Sequence
from pathlib import Path

from doxa.application.progress_bar import show_progress
from doxa.application.results import create_loader
from doxa.application.run_monitor import supervise_run
from doxa.application.run_resolver import resolve_run_id
from doxa.application.run_submission import (
    check_pilot_size,
    check_runnable,
    compile_studies,
    submit_pilot,
    submit_run,
)
from doxa_core.settings import load_settings
from doxa_core.storage.database import Database
from doxa_scheduler.planning.estimator import Plan, estimate_plan
from doxa_scoring import pipeline
from doxa_scoring.schemas.result import Result
lazy from doxa_scoring.aggregation.response_set import ResponseSet
lazy from doxa_scoring.analyses.comparison import compare_runs
lazy from doxa_scoring.schemas.comparison import Comparison
lazy from doxa_scoring.transforms.ensemble import build_ensemble, concatenate_results

type Source = str | os.PathLike[str] | Result
"""A run id or its prefix, a study's name or `.toml` file, a result file, or a `Result`."""
type BankPaths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def plan(
    study: str | os.PathLike[str],
    *,
    model: str | None = None,
    samples: int | None = None,
    pilot: int = 0,
) -> Plan:
    """Estimate the requests that `run` would send for a study, and their cost.

    No request is sent unless `pilot` is positive.

    Args:
        study: The path of a study file, or of the directory that contains `study.toml`.
        model: A `provider/model` name that overrides the study's.
        samples: A number of samples per cell that overrides the study's.
        pilot: The number of samples that the run should have before the estimate, so that token
            usage is measured and not guessed. Missing ones are requested and billed, and count
            toward the run. No pilot starts while the run is being executed.

    Returns:
        The counts of cells, samples and calls, the cost range, and example prompts. Calls and cost
        exclude the samples that the run has already stored or can reuse.

    Raises:
        InputError: The study, a file that it names or an argument is invalid, or a pilot needs an
            API key that is not set.
        DoxaError: The pilot stopped early, or the database is unavailable.
    """
    study_path, settings = Path(study), load_settings()
    (compiled,) = compile_studies(study_path, [model] if model else [], samples)
    with Database.open(settings) as database:
        if pilot_run := submit_pilot(database, settings, compiled, pilot, study_path):
            with show_progress() as on_progress:
                supervise_run(database, settings, pilot_run, on_progress)
            check_pilot_size(database, pilot_run, pilot)
        with database.read() as transaction:
            return estimate_plan(transaction, compiled)


def run(
    study: str | os.PathLike[str],
    *,
    model: str | None = None,
    samples: int | None = None,
    fresh: bool = False,
    allow_unreadable: bool = False,
    progress: bool = True,
) -> Result:
    """Request the samples that a study's run is missing, and score the run.

    Samples that other runs have stored for the same prompts are reused. Calling this again for the
    same study resumes its run, or extends it to a higher `samples`. The call blocks, and is safe in
    a thread with a running event loop, as in a notebook. The run is executed in this process or, if
    `DOXA_BROKER_URL` is set, by the workers.

    Args:
        study: The path of a study file, or of the directory that contains `study.toml`.
        model: A `provider/model` name that overrides the study's.
        samples: A number of samples per cell that overrides the study's.
        fresh: Start an independent replicate, which reuses no sample.
        allow_unreadable: Continue even if most replies cannot be parsed.
        progress: Show progress on standard error.

    Returns:
        The scores of the stored samples. A run that pauses or fails raises no exception: check
        `result.run.status` and `result.run.reason`.

    Raises:
        InputError: The study, a file that it names or an argument is invalid, or the model's API
            key is not set.
        DoxaError: The database is unavailable.
        KeyboardInterrupt: The process received Ctrl-C, SIGTERM or SIGHUP. The replies to requests
            in flight are stored first, unless a second Ctrl-C follows.
    """
    study_path, settings = Path(study), load_settings()
    (compiled,) = compile_studies(study_path, [model] if model else [], samples)
    with Database.open(settings) as database:
        forecast = check_runnable(database, settings, compiled, study_path, fresh=fresh)
        submitted = submit_run(
            database, compiled, forecast, fresh=fresh, allow_unreadable=allow_unreadable
        )
        with show_progress(is_enabled=progress) as on_progress:
            supervise_run(database, settings, submitted, on_progress)
        return pipeline.score_run(database, submitted.public_id)


def score(run: Source, *others: Source, bank: BankPaths = ()) -> Result:
    """Score a run, even a partial one, or a result file. No request is sent.

    Args:
        run: A run id or its prefix, a study's name or `.toml` file, the path of a result file, or
            a `Result`. A `Result` identifies its run, which is scored in its current state.
        *others: Results of the same model and variant on other datasets, in the same forms. They
            are scored together with `run`, and give one Index.
        bank: One or more bank files whose references replace the result's own.

    Returns:
        The distributions, scores, validity and usage.

    Raises:
        InputError: A run does not exist, a file is invalid, a study file has been edited since its
            run, or the results overlap in dataset or differ in model or variant.
        DoxaError: A run is named and the database is unavailable.
    """
    sources = [source.run.id if isinstance(source, Result) else source for source in (run, *others)]
    return pipeline.score_responses(concatenate_results(_load_response_sets(sources, bank)))


def compare(first: Source, *others: Source, bank: BankPaths = ()) -> Comparison:
    """Compare runs or result files on the questions that they share. No request is sent.

    Args:
        first: The baseline of the comparison: a run id or its prefix, a study's name or `.toml`
            file, the path of a result file, or a `Result`, which is used as it is.
        *others: One or more results to compare with `first`, in the same forms.
        bank: One or more bank files whose references replace the results' own.

    Returns:
        Each result's scores on the shared questions, and the difference of each from `first`.

    Raises:
        InputError: `others` is empty, a run does not exist, a file is invalid, or the results
            share no question.
        DoxaError: A run is named and the database is unavailable.
    """
    return compare_runs(_load_response_sets((first, *others), bank))


def blend(*members: Source, weights: Sequence[float] | None = None, bank: BankPaths = ()) -> Result:
    """Score an ensemble: the weighted mean of several runs' distributions. No request is sent.

    Args:
        *members: Two or more results, each a run id or its prefix, a study's name or `.toml` file,
            the path of a result file, or a `Result`, which is used as it is.
        weights: A positive weight for each member. They need not sum to 1, and default to equal.
        bank: One or more bank files whose references replace the members' own.

    Returns:
        The ensemble's result on the questions that the members share.

    Raises:
        InputError: There are fewer than two members, `weights` is invalid, a run does not exist, a
            file is invalid, or the members share no question.
        DoxaError: A run is named and the database is unavailable.
    """
    return pipeline.score_responses(build_ensemble(_load_response_sets(members, bank), weights))


def _load_response_sets(sources: Sequence[Source], bank: BankPaths) -> list[ResponseSet]:
    bank_paths = [bank] if isinstance(bank, str | os.PathLike) else bank
    loader = create_loader([*map(Path, bank_paths)])
    return loader.load_all(
        [
            source if isinstance(source, Result) else resolve_run_id(os.fspath(source))
            for source in sources
        ]
    )
