"""Terminal output for a result's score tables."""

from collections.abc import Iterator

from rich.console import Console

from doxa_core.utils.text import format_count
from doxa_scoring.presentation.descriptions import (
    NOISE_FLOOR_ADVICE,
    SCORE_LABELS,
    describe_holdout,
)
from doxa_scoring.presentation.formatting import (
    format_interval,
    format_number,
    format_with_interval,
)
from doxa_scoring.presentation.terminal.console import print_line, print_table
from doxa_scoring.schemas.result import Result
from doxa_scoring.schemas.scores import (
    GroupScores,
    ReferenceScore,
    ReferenceScores,
    ScoreEstimate,
    Scores,
)
from doxa_scoring.statistics.bootstrap import MIN_RELIABLE_QUESTION_COUNT


def print_scores(result: Result, console: Console) -> None:
    scores, reference_scores = result.scores, result.anchors
    if not (scores and reference_scores):
        return
    reference_columns = (
        reference_scores.baselines.get("random"),
        reference_scores.noise_floor,
        reference_scores.split_half,
    )
    rows = []
    if result.index:
        floor = _format_reference_score(reference_scores.noise_floor, "index", ".1f")
        rows.append(["Index", *_format_estimate_cells(result.index, ".1f"), "0.0", floor, "100.0"])
    for name, label in SCORE_LABELS.items():
        if (estimate := getattr(scores, name)).value is None:
            continue
        cells = [
            _format_reference_score(reference_score, name) for reference_score in reference_columns
        ]
        if name == "sps" and reference_scores.ceiling:
            cells[-1] = format_number(reference_scores.ceiling.value)
        options = f" (K {format_number(scores.mean_options, '.1f')})" * (name == "one_minus_mae")
        rows.append([label + options, *_format_estimate_cells(estimate), *cells])
    print_table(console, ("", "Panel", "95% interval", "Qs", "Random", "Floor", "Ceiling"), rows)
    print_line(
        console, "Qs: questions. Floor: a perfect panel with these personas and samples.", "dim"
    )
    if any("*" in row[2] for row in rows):
        print_line(console, f"* Rough: under {MIN_RELIABLE_QUESTION_COUNT} questions.", "dim")
    _print_baselines(reference_scores, console)
    print_line(console)
    for line in _list_score_notes(result, scores, reference_scores):
        print_line(console, line)


def _list_score_notes(
    result: Result, scores: Scores, reference_scores: ReferenceScores
) -> Iterator[str]:
    if parity := scores.parity:
        yield (
            f"Parity: median {parity.median:.3f}, minimum {parity.minimum:.3f}; "
            f"{parity.share_at_threshold:.0%} at 0.8 or above, {parity.below_threshold:,} below."
        )
    if reference_scores.noise_floor_limit:
        yield NOISE_FLOOR_ADVICE[reference_scores.noise_floor_limit]
    if reference_scores.ceiling:
        yield f"Ceiling quality: {reference_scores.ceiling.quality}."
    elif scores.sps.value is not None:
        yield "No ceiling and no Index: the human answers have no n."
    if result.holdout:
        yield f"Holdout: {describe_holdout(result.holdout)}."
    if result.index and len(result.index.datasets) > 1:
        for name, dataset in result.index.datasets.items():
            yield f"Index on {name}: {format_with_interval(dataset.index, '.1f')}"


def print_groups(result: Result, console: Console) -> None:
    if not (subgroups := result.subgroups):
        return
    if scored := [group for group in subgroups.groups if group.scores]:
        headings = ("Group", "Personas", "Human n", "Qs", "P_dist", "NDAM", "Floor", "Gain")
        column_count = len(headings) - (not result.panel.has_control)
        print_table(
            console,
            headings[:column_count],
            (_build_group_row(group)[:column_count] for group in scored),
        )
        print_line(
            console,
            "Floor: a perfect panel's NDAM, with the group's personas and samples.",
            "dim",
        )
    if subgroups.p_cond and subgroups.conditioning_gain:
        gain = format_with_interval(subgroups.conditioning_gain, "+.3f")
        print_line(console, f"P_cond {format_with_interval(subgroups.p_cond)}; signed gain {gain}")
    if subgroups.p_sub:
        print_line(console, f"P_sub {format_with_interval(subgroups.p_sub)}")
    elif subgroups.p_sub_reason:
        print_line(console, f"No P_sub: {subgroups.p_sub_reason}.")
    if unscored_groups := [group.group for group in subgroups.groups if not group.scores]:
        names = _format_group_list(unscored_groups)
        print_line(console, f"Under {subgroups.minimum_n:g} samples a question: {names}.")
    if subgroups.unmatched:
        print_line(console, f"No persona is in: {_format_group_list(subgroups.unmatched)}.")


def print_trends(result: Result, console: Console) -> None:
    """Print breakdowns, convergence and drift."""
    for label, slices in result.breakdowns.items():
        rows = (
            (
                value or "(none)",
                *_format_estimate_cells(summary.scores.sps),
                _format_reference_score(summary.anchors.baselines.get("random"), "sps"),
                _format_reference_score(summary.anchors.noise_floor, "sps"),
                format_number(summary.index.value if summary.index else None, ".1f"),
            )
            for value, summary in slices.items()
        )
        headings = (label.capitalize(), "SPS", "95% interval", "Qs", "Random", "Floor", "Index")
        print_table(console, headings, rows)
    if len(result.convergence) > 1:
        convergence_rows = (
            (f"{item.samples:,}", format_number(item.sps), format_number(item.ndam))
            for item in result.convergence
        )
        print_table(console, ("Samples a question", "SPS", "NDAM"), convergence_rows)
    if result.drift:
        drift_rows = (
            (format_number(item.years, "d"), *_format_estimate_cells(item.jsd, ".4f"))
            for item in result.drift
        )
        print_table(console, ("Years between waves", "Human JSD", "95% interval", "Qs"), drift_rows)


def _print_baselines(reference_scores: ReferenceScores, console: Console) -> None:
    rows = [
        (
            name.replace("_", " "),
            format_number(baseline.sps),
            format_number(baseline.ndam),
            format_number(baseline.index, ".1f"),
            f"{baseline.questions:,}",
        )
        for name, baseline in reference_scores.baselines.items()
    ]
    if rows:
        print_table(console, ("Baseline ($0)", "SPS", "NDAM", "Index", "Qs"), rows)


def _format_estimate_cells(
    estimate: ScoreEstimate, format_spec: str = ".3f"
) -> tuple[str, str, str]:
    return (
        format_number(estimate.value, format_spec),
        format_interval(estimate, format_spec),
        f"{estimate.questions:,}",
    )


def _format_reference_score(
    reference_score: ReferenceScore | None, name: str, format_spec: str = ".3f"
) -> str:
    return format_number(getattr(reference_score, name, None), format_spec)


def _build_group_row(group: GroupScores) -> list[str]:
    scores: Scores | None = group.scores
    return [
        group.group,
        f"{group.personas:,}",
        format_number(group.human_n, ",.0f"),
        f"{scores.p_dist.questions if scores else 0:,}",
        format_number(scores.p_dist.value if scores else None),
        format_number(scores.ndam.value if scores else None),
        _format_reference_score(group.noise_floor, "ndam"),
        format_number(group.conditioning_gain, "+.3f"),
    ]


def _format_group_list(groups: list[str]) -> str:
    return ", ".join(groups) if len(groups) <= 8 else format_count(len(groups), "group")
