"""Applies a user's changes to the settings of an existing run."""

from doxa_core.domain.manifest import RunSettings
from doxa_core.domain.study import Budget
from doxa_core.errors import InputError


def merge_study_settings(current: RunSettings, from_study: RunSettings) -> RunSettings:
    """Return `from_study`, keeping the `current` budget unless the study sets a new one."""
    changes: dict[str, object] = {
        "allow_unreadable": current.allow_unreadable or from_study.allow_unreadable
    }
    if from_study.study_budget in (None, current.study_budget):
        changes["budget_usd"] = current.budget_usd
        if current.budget_usd is not None and from_study.prices is None:
            # A budget cannot be enforced without prices.
            changes |= {"prices": current.prices, "study_prices": current.study_prices}
    return from_study.model_copy(update=changes)


def replace_budget(settings: RunSettings, budget: Budget, model: str) -> RunSettings:
    if budget != "none" and settings.prices is None:
        raise InputError(f"{model} has no known price. Add prices to its study.")
    return settings.model_copy(update={"budget_usd": None if budget == "none" else budget})
