"""Terminal output for the stress test, order effect, weighting and concept tests."""

from collections.abc import Mapping

from rich.console import Console

from doxa_scoring.presentation.descriptions import (
    STRESS_LABELS,
    describe_concept_ranking,
    list_method_notes,
    list_stress_notes,
)
from doxa_scoring.presentation.formatting import (
    format_number,
    format_points,
    format_refusal_change,
)
from doxa_scoring.presentation.terminal.console import print_line, print_table
from doxa_scoring.schemas.effects import (
    ConceptComparison,
    StressSummary,
)
from doxa_scoring.schemas.result import Result


def print_effects(result: Result, console: Console, *, details: bool) -> None:
    if result.stress:
        print_stress(result.stress, console)
        for line in list_stress_notes(result.stress):
            print_line(console, line, "dim")
        if details:
            _print_stress_by_question(result, console)
    for comparison in result.concepts:
        _print_concept_comparison(comparison, console)
    if lines := list(list_method_notes(result)):
        print_line(console)
        for line in lines:
            print_line(console, line)


def print_stress(stress: Mapping[str, StressSummary], console: Console) -> None:
    rows = [
        [label, *(format_points(getattr(summary, name)) for summary in stress.values())]
        for name, label in STRESS_LABELS.items()
    ]
    flips = (
        f"{other.modes_flipped:,} of {other.consensus_collapse.questions:,}"
        for other in stress.values()
    )
    headings = ("Stress, in points", *(name.replace("_", " ").capitalize() for name in stress))
    refusals = ["Refusal rate", *map(format_refusal_change, stress.values())]
    print_table(console, headings, [*rows, refusals, ["Modes flipped", *flips]])


def _print_stress_by_question(result: Result, console: Console) -> None:
    for condition in result.stress:
        rows = [
            [question.key, *(format_points(getattr(effects, name)) for name in STRESS_LABELS)]
            for question in result.questions
            if question.effects and (effects := question.effects.stress.get(condition))
        ]
        print_table(console, (condition.replace("_", " "), "Flattery", "Collapse", "Erosion"), rows)


def _print_concept_comparison(comparison: ConceptComparison, console: Console) -> None:
    overall = comparison.overall
    print_line(console)
    print_line(console, comparison.text, "bold")
    rows = (
        (key, *(format_number(share, ".1%") for share in (value.value, value.low, value.high)))
        for key, value in overall.favourable.items()
    )
    print_table(console, ("Concept", "Favourable", "Low", "High"), rows)
    print_line(console)
    print_line(console, describe_concept_ranking(overall), "bold")
    if comparison.groups:
        pair = overall.leader, overall.runner_up
        cross_tabs = (
            (
                group,
                value.winner or "unclear",
                f"{value.personas:,}",
                *(format_number(value.favourable[key].value, ".1%") for key in pair),
            )
            for group, value in comparison.groups.items()
        )
        print_table(
            console, ("Group", "Winner", "Personas", *pair), cross_tabs, label_column_count=2
        )
