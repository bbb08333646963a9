"""Terminal output for a result: run summary, scores and questions."""

from collections.abc import Iterator, Sequence

from rich.console import Console

from doxa_core.utils.text import format_count, format_usd, sanitize_line
from doxa_scoring.presentation.formatting import UNDEFINED, format_number
from doxa_scoring.presentation.terminal.console import (
    list_run_flags,
    print_fixed_width_rows,
    print_line,
    print_table,
)
from doxa_scoring.presentation.terminal.effects import print_effects
from doxa_scoring.presentation.terminal.review_benchmark import print_review_benchmark
from doxa_scoring.presentation.terminal.scores import print_groups, print_scores, print_trends
from doxa_scoring.schemas.questions import QuestionResult, ScoredDistribution
from doxa_scoring.schemas.result import Result, SampleCounts, UsageReport

_MAX_WORST_QUESTIONS = 5
_MAX_DISTRIBUTIONS = 10


def print_result(result: Result, console: Console, *, details: bool = False) -> None:
    _print_run(result, console)
    print_review_benchmark(result, console, details=details)
    print_scores(result, console)
    print_groups(result, console)
    if details:
        print_trends(result, console)
    answered = [question for question in result.questions if question.shares]
    if details:
        _print_distributions(answered, console, include_groups=True)
    elif result.scores:
        _print_worst_questions(answered, console)
    else:
        _print_distributions(answered[:_MAX_DISTRIBUTIONS], console, include_groups=False)
    print_effects(result, console, details=details)
    print_line(console)
    for note in result.notes:
        print_line(console, note, "dim")
    if answered and not details:
        print_line(console, "`doxa score` with --details shows every question and group.", "dim")


def _print_run(result: Result, console: Console) -> None:
    run = result.run
    print_line(console, f"{run.name} · {run.model} · run {run.id}", "bold")
    verdict = "valid" if result.validity.valid else "INVALID"
    status = ", ".join([run.status, verdict, *list_run_flags(run)])
    print_line(console, f"Status: {status}", "green" if result.validity.publishable else "yellow")
    if run.reason:
        print_line(console, run.reason, "yellow")
    for reason in result.validity.reasons:
        print_line(console, reason, "red")
    for warning in result.validity.warnings:
        print_line(console, warning, "yellow")
    if run.are_models_declared_equal:
        print_line(console, f"Declared to be one model: {', '.join(run.answering_models)}")
    for quarantine_reason in run.set_aside[:5]:
        print_line(console, f"Quarantined: {quarantine_reason}", "yellow")
    if len(run.set_aside) > 5:
        print_line(console, f"… and {len(run.set_aside) - 5:,} more; --json lists them.", "yellow")
    for member in run.members:
        print_line(console, f"Member: {member.model}, run {member.id}, weight {member.weight:.3g}")
    for line in (*_describe_samples(result.samples), *_describe_usage(result.usage)):
        print_line(console, line)


def _describe_samples(samples: SampleCounts) -> Iterator[str]:
    outcomes = {
        "answered": samples.answer,
        "refused": samples.refusal,
        "unparsed": samples.unparsed,
        "truncated": samples.truncated,
    }
    outcome_text = ", ".join(f"{count:,} {name}" for name, count in outcomes.items() if count)
    yield f"Samples: {samples.done:,} of {samples.planned:,}" + f" ({outcome_text})" * bool(
        outcome_text
    )
    if samples.reused:
        yield f"Reused: {samples.reused:,}. The cost includes them, though another run paid it."
    for model, count in samples.left_out_by_model.items():
        sample_count = format_count(count, "sample")
        yield f"Left out: {sample_count} from {model}, a model that was not accepted"
    for fault, count in samples.excluded.items():
        yield f"Excluded and requested again: {format_count(count, 'sample')} ({fault})"


def _describe_usage(usage: UsageReport) -> Iterator[str]:
    rejected = f", {usage.rejected_calls:,} rejected" * bool(usage.rejected_calls)
    tokens = f"{usage.input_tokens:,} in, {usage.output_tokens:,} out"
    yield f"Calls: {usage.calls:,}{rejected}. Tokens: {tokens if usage.input_tokens else 'unknown'}"
    cost = format_usd(usage.cost_usd, is_estimated=usage.is_cost_estimated)
    if 0 < usage.charged_calls == usage.calls:
        cost += " (the provider's own charges)"
    elif usage.prices and usage.cost_usd is not None:
        cost += f" (prices: {usage.prices.source}, {usage.prices.as_of})"
    yield f"Cost: {cost}"
    if possibly_billed_count := usage.possibly_billed_calls:
        amount = format_usd(usage.possibly_billed_usd, is_estimated=True)
        if usage.max_possibly_billed_usd is not None:
            amount += f", at most {format_usd(usage.max_possibly_billed_usd)}"
        calls = format_count(possibly_billed_count, "call")
        yield f"Possibly billed too: {calls} with no reply, cost {amount}"


def _print_worst_questions(questions: Sequence[QuestionResult], console: Console) -> None:
    scored = [(candidate.metrics.ndam, candidate) for candidate in questions if candidate.metrics]
    rows = []
    for ndam, question in sorted(scored, key=lambda pair: pair[0] or 0)[:_MAX_WORST_QUESTIONS]:
        options = zip(
            question.options, question.shares or (), question.human_shares or (), strict=True
        )
        option, panel_share, human_share = max(
            options, key=lambda candidate: candidate[1] - candidate[2]
        )
        labels = sanitize_line(question.key, 24), sanitize_line(option, 28)
        rows.append((*labels, f"{panel_share:.0%}", f"{human_share:.0%}", format_number(ndam)))
    if rows:
        headings = ("Furthest from people", "Most overchosen", "Panel", "People", "NDAM")
        print_table(console, headings, rows, label_column_count=2)


def _print_distributions(
    questions: Sequence[QuestionResult], console: Console, *, include_groups: bool
) -> None:
    for question in questions:
        print_line(console)
        print_line(console, f"{question.key}: {question.text}", "bold")
        everyone: dict[str, ScoredDistribution] = {"everyone": question}
        distributions = everyone | (question.groups if include_groups else {})
        print_fixed_width_rows(
            console,
            (
                row
                for entry in distributions.items()
                for row in _build_distribution_rows(question.options, *entry)
            ),
        )


def _build_distribution_rows(
    options: Sequence[str], group: str, distribution: ScoredDistribution
) -> Iterator[list[str]]:
    if not distribution.shares:
        return
    columns = [
        distribution.shares,
        distribution.low,
        distribution.high,
        *filter(None, [distribution.human_shares]),
    ]
    yield [""]
    heading = f"{group}, n {distribution.n:,.0f}{', thin' * distribution.thin}"
    heading += ", one persona" * (distribution.interval == "panel")
    yield [heading, *("Panel", "Low", "High", "People")[: len(columns)]]
    for option_index, option in enumerate(options):
        yield [
            option,
            *(f"{column[option_index]:.1%}" if column else UNDEFINED for column in columns),
        ]
    if distribution.refusal_rate or distribution.human_refusal_rate:
        rates = distribution.refusal_rate, distribution.human_refusal_rate
        panel_rate, human_rate = (format_number(rate, ".1%") for rate in rates)
        yield ["(refusal rate)", *(panel_rate, "", "", human_rate)[: len(columns)]]
