"""Terminal output for the parity card."""

from rich.console import Console

from doxa_core.utils.text import format_count
from doxa_scoring.presentation.descriptions import (
    NOT_STATED,
    list_disclosure_lines,
)
from doxa_scoring.presentation.formatting import UNDEFINED, format_number, format_with_interval
from doxa_scoring.presentation.terminal.console import print_line, print_table
from doxa_scoring.presentation.terminal.effects import print_stress
from doxa_scoring.schemas.parity_card import GroupParity, ParityCard
from doxa_scoring.schemas.scores import ScoreEstimate


def print_card(card: ParityCard, console: Console) -> None:
    conformance = card.conformance
    print_line(console, f"Parity card: {card.instrument}", "bold")
    print_line(
        console, f"Market: {card.market or NOT_STATED}. Language: {card.language or NOT_STATED}."
    )
    labels = [conformance.verdict, *["incomplete"] * bool(conformance.missing)]
    verdict = ", ".join(dict.fromkeys([*labels, *["SIMULATED"] * card.simulated]))
    print_line(console, f"Verdict: {verdict}", "green" if verdict == "conforming" else "yellow")
    for line in (*conformance.reasons, *conformance.missing):
        print_line(console, f"- {line}")
    print_line(console)
    parity, noise_floor = _format_optional_estimate(card.parity), format_number(card.noise_floor)
    print_line(console, f"Parity: {parity}; noise floor {noise_floor}")
    if spread := card.parity_spread:
        items = format_count(spread.below_threshold, "item")
        print_line(
            console,
            f"Median {spread.median:.3f}, minimum {spread.minimum:.3f}; {items} below 0.8",
        )
    print_line(console, f"Dissent ratio: {_format_optional_estimate(card.dissent_ratio)}")
    if card.groups:
        rows = (
            (
                item.group,
                _describe_parity(item),
                format_number(item.noise_floor),
                format_number(item.smallest_n, ",.0f"),
            )
            for item in card.groups
        )
        minimum = "" if card.minimum_cell is None else f" (cells of {card.minimum_cell:g} or more)"
        print_table(console, (f"Group{minimum}", "Parity", "Floor", "Least n"), rows)
    if card.stress:
        print_stress(card.stress, console)
    print_line(console)
    for line in list_disclosure_lines(card):
        print_line(console, line)
    if any(item and item.rough for item in (card.parity, *(group.parity for group in card.groups))):
        print_line(console, "* Rough: few questions.", "dim")


def _describe_parity(group: GroupParity) -> str:
    return "no persona" if group.personas == 0 else _format_optional_estimate(group.parity)


def _format_optional_estimate(estimate: ScoreEstimate | None) -> str:
    return format_with_interval(estimate) if estimate else UNDEFINED
