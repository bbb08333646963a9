"""Terminal output for validation reports and leaderboards."""

from rich.console import Console

from doxa_core.utils.text import format_count, format_usd
from doxa_scoring.leaderboard.submission_validation import ValidationReport
from doxa_scoring.presentation.descriptions import describe_holdout, describe_reference_scores
from doxa_scoring.presentation.formatting import (
    format_interval,
    format_number,
    format_with_interval,
)
from doxa_scoring.presentation.terminal.console import list_run_flags, print_line, print_table
from doxa_scoring.schemas.leaderboard import Leaderboard, LeaderboardEntry, VariantRanking
from doxa_scoring.transforms.synthbench_convention import SYNTHBENCH_NOTE


def print_validation_report(report: ValidationReport, console: Console) -> None:
    for validation in report.verdicts:
        status = ", ".join(
            [validation.status, *(list_run_flags(validation.run) if validation.run else ())]
        )
        print_line(
            console,
            f"{validation.source}: {status}",
            "bold green" if validation.passed else "bold red",
        )
        for issue in validation.findings:
            print_line(console, f"Tier {issue.tier}: {issue.problem}")
        for reason in validation.validity.reasons if validation.validity else ():
            print_line(console, reason)
        if validation.release_reason:
            print_line(console, f"Released: {validation.release_reason}")
        if validation.sps:
            print_line(console, f"Rescored SPS: {format_with_interval(validation.sps)}")
        if validation.holdout:
            print_line(console, f"Holdout: {describe_holdout(validation.holdout)}.")
        print_line(console)


def print_leaderboard(leaderboard: Leaderboard, console: Console) -> None:
    for board in leaderboard.boards:
        _print_board(board, console)
    if not leaderboard.boards:
        print_line(console, "Nothing to rank.", "bold")
    if leaderboard.convention == "synthbench":
        print_line(console, SYNTHBENCH_NOTE, "dim")
    for exclusion in leaderboard.excluded:
        model = f" ({exclusion.name}, {exclusion.model})" * bool(exclusion.model)
        print_line(
            console,
            f"Excluded {exclusion.source}{model}: {' '.join(exclusion.reasons[:3])}",
            "yellow",
        )


def _print_board(board: VariantRanking, console: Console) -> None:
    print_line(
        console,
        f"{', '.join(board.datasets)}: {format_count(board.questions, 'question')}",
        "bold",
    )
    is_ranked_by_index = board.ranked_by == "index"
    rows = []
    for entry in board.entries:
        sps, index = entry.scores.sps, entry.index
        score_cells = [format_number(sps.value), format_interval(sps)]
        if is_ranked_by_index and index:
            score_cells = [
                format_number(index.value, ".1f"),
                format_interval(index, ".1f"),
                format_number(sps.value),
            ]
        cost = format_usd(entry.cost_per_100q, is_estimated=entry.is_cost_estimated)
        rows.append(
            (f"{entry.rank}", _format_entry_label(entry), *score_cells, cost, entry.holdout)
        )
    score_headings = (
        ("Index", "95% interval", "SPS") if is_ranked_by_index else ("SPS", "95% interval")
    )
    print_table(
        console,
        ("", "Variant", *score_headings, "Per 100 Qs", "Holdout"),
        rows,
        2,
        has_leading_blank=False,
    )
    if reference_summary := describe_reference_scores([entry.anchors for entry in board.entries]):
        print_line(console, reference_summary, "dim")
    for entry in board.entries:
        for reason in entry.release_reasons:
            print_line(console, f"{entry.model} was released after review: {reason}", "dim")
    print_line(console)


def _format_entry_label(entry: LeaderboardEntry) -> str:
    variant = entry.variant
    parts = [entry.model, *["SIMULATED"] * entry.simulated, variant.id[:6]]
    parts += [f"t={variant.temperature}"] * (variant.temperature is not None)
    parts += [f"{variant.samples}/cell"] * (variant.samples is not None)
    parts += [format_count(len(entry.runs), "run")] * (len(entry.runs) > 1)
    return " ".join(parts)
