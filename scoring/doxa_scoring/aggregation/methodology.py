"""Builds the methodology section of a result from a run's design."""

import numpy as np

from doxa_core.domain.design import Design
from doxa_scoring.aggregation.group_masks import build_group_masks
from doxa_scoring.schemas.effects import Methodology, PanelMargin, Weighting
from doxa_scoring.statistics.intervals import compute_kish_n


def build_methodology(design: Design) -> Methodology:
    is_weighted = design.metadata.panel.kind == "weighted" and len(design.personas) > 1
    return Methodology(
        doxa_version=design.manifest.doxa_version,
        conditions=design.manifest.conditions,
        templates=design.manifest.templates,
        weighting=_summarize_weighting(design) if is_weighted else None,
        dropped=design.metadata.dropped,
        disclosure=design.metadata.disclosure,
    )


def _summarize_weighting(design: Design) -> Weighting:
    weights = np.array([persona.weight for persona in design.personas])
    weights /= weights.max()
    effective_personas = float(compute_kish_n(weights))
    targets = {
        f"{attribute}={value}": share
        for attribute, shares in design.metadata.panel.margins.items()
        for value, share in shares.items()
    }
    masks = build_group_masks(targets, design.personas)
    return Weighting(
        design_effect=np.count_nonzero(weights) / effective_personas,
        effective_personas=effective_personas,
        margins=[
            PanelMargin(group=group, target=target, share=np.average(masks[group], weights=weights))
            for group, target in targets.items()
        ],
    )
