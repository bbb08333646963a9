"""Terminal output for the benchmark on held-out reviews."""

from collections.abc import Mapping, Sequence

from rich.console import Console

from doxa_core.utils.text import format_count, format_usd
from doxa_scoring.presentation.formatting import format_number, format_with_interval
from doxa_scoring.presentation.terminal.console import print_line, print_table
from doxa_scoring.schemas.result import Result
from doxa_scoring.schemas.review_benchmark import BenchmarkScores, QuestionBenchmarkScores, Topline

_PREDICTORS = ("panel", "uniform", "prior", "ungrounded", "ceiling")
_HEADINGS = tuple(map(str.capitalize, _PREDICTORS))


def print_review_benchmark(result: Result, console: Console, *, details: bool) -> None:
    if not (benchmark := result.reviews):
        return
    overall, usage = benchmark.overall, result.usage
    print_line(console)
    print_line(console, "Against held-out reviews", "bold")
    if overall.panel.value is None:
        print_line(console, "No question has an answer yet.")
    else:
        bound = ", an upper bound" * result.run.upper_bound
        questions = format_count(overall.panel.questions, "question")
        print_line(console, f"NDAM: {format_with_interval(overall.panel)} on {questions}{bound}")
        print_line(
            console, f"Gain over the prior: {format_with_interval(overall.gain_over_prior, '+.3f')}"
        )
        print_line(
            console,
            f"Gain from evidence: {format_with_interval(overall.gain_over_ungrounded, '+.3f')}",
        )
        print_line(
            console,
            f"Room under the ceiling: {format_with_interval(overall.room_under_ceiling, '+.3f')}",
        )
    print_line(console, benchmark.split.summary)
    cost = format_usd(usage.cost_usd, is_estimated=usage.is_cost_estimated)
    print_line(
        console,
        f"Personas: {benchmark.split.persona_model}. Answers: {result.run.model}. Cost: {cost}",
    )
    for caveat in benchmark.caveats:
        print_line(console, caveat, "yellow")
    if overall.panel.value is not None:
        _print_benchmark_scores("Family", {"all": overall} | benchmark.families, console)
        _print_benchmark_scores("Audience", benchmark.audiences, console)
    if details and benchmark.questions:
        _print_questions(benchmark.questions, console)
    if benchmark.toplines:
        _print_toplines(benchmark.toplines, console)


def _print_benchmark_scores(
    label: str, scores_by_name: Mapping[str, BenchmarkScores], console: Console
) -> None:
    rows = []
    for name, scores in scores_by_name.items():
        question_count = scores.panel.questions
        estimates = [getattr(scores, predictor) for predictor in _PREDICTORS]
        cells = (
            format_number(estimate.value)
            + f" (of {estimate.questions})" * (0 < estimate.questions < question_count)
            for estimate in estimates
        )
        rows.append([name, f"{question_count:,}", *cells])
    print_table(console, (label, "Questions", *_HEADINGS), rows)


def _print_questions(questions: Sequence[QuestionBenchmarkScores], console: Console) -> None:
    rows = (
        [
            question.key,
            format_number(question.test_reviews, ","),
            *(format_number(getattr(question, predictor)) for predictor in _PREDICTORS),
        ]
        for question in questions
    )
    print_table(console, ("Question", "Reviews", *_HEADINGS), rows)


def _print_toplines(toplines: Sequence[Topline], console: Console) -> None:
    rows = (
        [row.key, *map(format_number, (row.panel, row.uniform, row.ungrounded))] for row in toplines
    )
    print_table(console, ("Published topline", "Panel", "Uniform", "Ungrounded"), rows)
    for topline in toplines:
        source = (
            topline.country,
            topline.year,
            topline.n and f"n {topline.n:,.0f}",
            topline.source_url,
        )
        print_line(
            console, f"{topline.key}: “{topline.text}” {', '.join(map(str, filter(None, source)))}"
        )
