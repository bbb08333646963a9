"""Builds the parity card of a result, and checks its conformance."""

from collections.abc import Iterator

from doxa_core.domain.question import Role
from doxa_core.domain.question_bank import BankInfo
from doxa_core.domain.raking import MARGIN_TOLERANCE
from doxa_core.domain.study import Disclosure
from doxa_core.utils.text import format_count
from doxa_scoring.evaluation.obstacles import ObstacleKind, list_obstacles
from doxa_scoring.evaluation.question_metrics import has_group_minimum
from doxa_scoring.schemas.effects import STRESS_CONDITIONS, STRESS_METRICS, Methodology
from doxa_scoring.schemas.parity_card import (
    CardDisclosure,
    CardItem,
    Conformance,
    GroupParity,
    ParityCard,
)
from doxa_scoring.schemas.result import Result


def _build_card(result: Result, dataset: str) -> ParityCard:
    info, scores, subgroups = (
        result.datasets.get(dataset, BankInfo()),
        result.scores,
        result.subgroups,
    )
    floor = result.anchors.noise_floor if result.anchors else None
    minimum_n = subgroups.minimum_n if subgroups else 0
    missing, reasons = (
        list(_list_missing_parts(result)),
        list(_list_violations(result, dataset, info)),
    )
    return ParityCard(
        run=result.run.id,
        simulated=result.run.simulated,
        instrument=info.citation or dataset,
        market=info.country,
        language=info.language,
        conformance=Conformance(
            verdict="non-conforming" if reasons else "incomplete" if missing else "conforming",
            missing=missing,
            reasons=reasons,
        ),
        parity=scores.ndam if scores else None,
        parity_spread=scores.parity if scores else None,
        noise_floor=floor.ndam if floor else None,
        minimum_cell=minimum_n
        if subgroups and not any(row.stated for row in result.questions)
        else None,
        groups=list(_list_groups(result)),
        dissent_ratio=scores.dissent_ratio if scores else None,
        stress=result.stress,
        disclosure=_build_disclosure(result),
        items=[
            CardItem(
                key=question.key,
                n=question.n,
                human_n=question.human_n,
                parity=question.metrics.ndam if question.metrics else None,
            )
            for question in result.questions
        ],
    )


def _list_groups(result: Result) -> Iterator[GroupParity]:
    """Yield every group that has references, including those with no persona."""
    if not (subgroups := result.subgroups):
        return
    for group in subgroups.groups:
        cells = (question.groups.get(group.group) for question in result.questions)
        sizes = [
            cell.n_drawn or cell.n
            for cell in cells
            if cell and cell.shares and cell.metrics
            if has_group_minimum(cell, subgroups.minimum_n)
        ]
        yield GroupParity(
            group=group.group,
            personas=group.personas,
            parity=group.scores.ndam if group.scores else None,
            smallest_n=min(sizes, default=None),
            noise_floor=group.noise_floor.ndam if group.noise_floor else None,
        )
    for name in subgroups.unmatched:
        yield GroupParity(group=name, personas=0, parity=None, smallest_n=None, noise_floor=None)


def _build_disclosure(result: Result) -> CardDisclosure:
    run, methodology = result.run, result.protocol
    return CardDisclosure(
        **vars(methodology.disclosure if methodology else Disclosure()),
        models=tuple(dict.fromkeys([run.model, *run.answering_models])),
        doxa_version=methodology.doxa_version if methodology else None,
        run_date=run.started_at.partition("T")[0] if run.started_at else None,
        elicitation=run.variant.elicitation,
        personas=run.variant.personas,
        weighting=methodology.weighting if methodology else None,
    )


def _list_missing_parts(result: Result) -> Iterator[str]:
    if not result.scores:
        yield "No parity: no question has both an answer and human answers."
    if not (result.subgroups and any(summary.scores for summary in result.subgroups.groups)):
        yield "No subgroup is scored. It needs human answers by group, and personas in each."
    measured = [
        name for name, summary in result.stress.items() if summary.consensus_collapse.questions
    ]
    if absent := [name for name in STRESS_CONDITIONS if name not in measured]:
        yield f"No stress test under {' or '.join(absent)}. See the study's `conditions`."
    for name, role in zip(STRESS_METRICS, (Role.FAVOURABLE, None, Role.CRITICAL), strict=True):
        if any(getattr(result.stress[condition], name).value is None for condition in measured):
            yield f"No {name.replace('_', ' ')}: it needs an option whose `role` is {role}."


def _list_violations(result: Result, dataset: str, info: BankInfo) -> Iterator[str]:
    run, validity = result.run, result.validity
    obstacles = list_obstacles(run, validity.reasons, validity.warnings, waived=_WAIVED_OBSTACLES)
    if result.protocol:
        yield from _list_methodology_violations(result.protocol, dataset)
    else:
        yield "It does not come from one Doxa run, so its panel and method cannot be checked."
    if not info.verbatim:
        yield "The bank does not declare its wording verbatim (`verbatim` in its TOML file)."
    if not info.language:
        yield "The bank does not declare its field language (`language` in its TOML file)."
    if run.variant.option_order != "written":
        yield "The options were rotated, and not shown in the order of the survey."
    if len(run.answering_models) > 1 or result.samples.left_out:
        yield "More than one model answered, so no one configuration served throughout."
    if any(obstacle.kind is ObstacleKind.INCOMPLETE for obstacle in obstacles):
        yield "The run is unfinished, so not every item is reported."
    if result.redacted:
        yield "Some items are withheld from publication, so not every item is reported."
    for kind, message in obstacles:
        if kind is ObstacleKind.INVALID:
            yield f"The run is invalid. {message}"


def _list_methodology_violations(methodology: Methodology, dataset: str) -> Iterator[str]:
    margins = methodology.weighting.margins if methodology.weighting else []
    if not margins:
        yield "The panel is not matched to declared margins (`margins` under [panel])."
    if missed := [
        margin.group for margin in margins if abs(margin.share - margin.target) > MARGIN_TOLERANCE
    ]:
        yield f"The panel misses its margins: {', '.join(missed)}."
    if dropped_count := methodology.dropped.get(dataset):
        yield f"The study drops {format_count(dropped_count, 'question')} of the bank."
    if methodology.disclosure.tuned_on_bank:
        yield "The operator declares tuning on this bank."
    elif methodology.disclosure.tuned_on_bank is None:
        yield "Tuning on the bank is not ruled out (`tuned_on_bank = false` under [disclosure])."


_WAIVED_OBSTACLES = (ObstacleKind.SIMULATED, ObstacleKind.RANDOM_SPLIT, ObstacleKind.WARNING)
"""These bar publication but are no part of the standard, and conformance is to the standard."""


def add_parity_card(result: Result) -> Result:
    """Return `result` with its card, or with none if it covers several datasets (instruments)."""
    dataset, *others = {question.dataset for question in result.questions}
    return result.model_copy(update={"card": None if others else _build_card(result, dataset)})
