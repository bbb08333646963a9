"""Terminal output for comparisons of runs and of two questions."""

from rich.console import Console

from doxa_core.utils.text import format_count, format_usd
from doxa_scoring.presentation.descriptions import (
    SCORE_LABELS,
    describe_reference_scores,
    describe_small_panel,
)
from doxa_scoring.presentation.formatting import format_interval, format_number
from doxa_scoring.presentation.terminal.console import list_run_flags, print_line, print_table
from doxa_scoring.schemas.comparison import Comparison, QuestionComparison, RunDifference
from doxa_scoring.schemas.scores import ScoreEstimate
from doxa_scoring.statistics.bootstrap import MIN_RELIABLE_QUESTION_COUNT
from doxa_scoring.transforms.synthbench_convention import SYNTHBENCH_NOTE


def print_comparison(comparison: Comparison, console: Console) -> None:
    print_line(
        console, f"Compared on {format_count(comparison.questions, 'shared question')}", "bold"
    )
    rows = []
    for run_number, compared in enumerate(comparison.runs, 1):
        labels = list_run_flags(compared.run) + ["INVALID"] * (not compared.validity.valid)
        summary = compared.summary
        rows.append(
            (
                f"{run_number}",
                " ".join([compared.run.model, compared.run.id, *labels]),
                f"{compared.n:,.0f}",
                format_number(summary.scores.sps.value if summary else None),
                format_number(summary.index.value if summary and summary.index else None, ".1f"),
                format_usd(compared.usage.cost_usd, is_estimated=compared.usage.is_cost_estimated),
            )
        )
    print_table(console, ("", "Run", "n", "SPS", "Index", "Cost"), rows, label_column_count=2)
    if reference_summary := describe_reference_scores(
        [other.summary.anchors for other in comparison.runs if other.summary]
    ):
        print_line(console, reference_summary, "dim")
    for difference in comparison.differences:
        _print_difference(difference, console)
    _print_concordance(comparison, console)
    for replicates in comparison.replicates:
        print_line(
            console,
            f"Replicates {', '.join(str(index + 1) for index in replicates.runs)}: mean SPS "
            f"{replicates.mean:.3f}, SD {replicates.sd:.4f}, from {replicates.minimum:.3f} "
            f"to {replicates.maximum:.3f}.",
        )
    if comparison.questions < MIN_RELIABLE_QUESTION_COUNT:
        print_line(console, f"* Rough: under {MIN_RELIABLE_QUESTION_COUNT} questions.", "dim")
    if comparison.convention == "synthbench":
        print_line(console, SYNTHBENCH_NOTE, "dim")
    for warning in comparison.warnings:
        print_line(console, warning, "yellow")


def print_concept_test(comparison: QuestionComparison, console: Console) -> None:
    run, difference, (first, second) = comparison.run, comparison.favourable, comparison.questions
    print_line(
        console, " · ".join([run.name, run.model, f"run {run.id}", *list_run_flags(run)]), "bold"
    )
    for reason in comparison.validity.reasons:
        print_line(console, f"INVALID. {reason}", "red")
    rows = [(first, f"{difference.first:.1%}"), (second, f"{difference.second:.1%}")]
    print_table(console, ("Question", "Favourable"), rows)
    print_line(console)
    value, *bounds = (
        f"{100 * number_value:+.1f}"
        for number_value in (difference.value, difference.low, difference.high)
        if number_value is not None
    )
    interval_text = (
        f"95% interval {' to '.join(bounds)}" if bounds else "no interval with one persona"
    )
    print_line(console, f"{second} less {first}: {value} points ({interval_text}).")
    print_line(console, f"Paired on {format_count(difference.personas, 'persona')}.", "dim")
    no_winner_text = f"Neither is clearly ahead.{describe_small_panel(difference.personas)}"
    print_line(
        console, f"{comparison.winner} is ahead." if comparison.winner else no_winner_text, "bold"
    )


def _print_difference(difference: RunDifference, console: Console) -> None:
    def build_row(label: str, estimate: ScoreEstimate, format_spec: str) -> tuple[str, ...]:
        is_significant = (
            estimate.low is not None
            and estimate.high is not None
            and estimate.low * estimate.high > 0
        )
        return (
            label,
            format_number(estimate.value, format_spec),
            format_interval(estimate, format_spec),
            "yes" if is_significant else "no",
        )

    first, second = difference.first + 1, difference.second + 1
    rows = [build_row("Index", difference.index, "+.1f")] if difference.index else []
    rows += [
        build_row(SCORE_LABELS[name], difference.scores[name], "+.3f")
        for name in ("sps", "p_dist", "p_rank", "p_refuse", "ndam")
        if name in difference.scores
    ]
    if rows:
        print_table(console, (f"{second} less {first}", "Change", "95% interval", "Clear"), rows)
    if largest_changes := difference.moved[:5]:
        print_table(
            console,
            ("Moved most", f"NDAM {first}", f"NDAM {second}", "JSD between"),
            (
                (
                    change.key,
                    *map(
                        format_number, (change.first_ndam, change.second_ndam, change.jsd_between)
                    ),
                )
                for change in largest_changes
            ),
        )


def _print_concordance(comparison: Comparison, console: Console) -> None:
    rows = (
        (
            f"{pair.first + 1} and {pair.second + 1}",
            format_number(pair.jsd.value),
            format_interval(pair.jsd),
            f"{format_number(pair.first_to_humans)} and {format_number(pair.second_to_humans)}",
        )
        for pair in comparison.concordance
    )
    print_table(console, ("Concordance", "JSD between", "95% interval", "JSD to people"), rows)
    print_line(console, "Models close to each other and far from people share a bias.", "dim")
    print_line(console)
