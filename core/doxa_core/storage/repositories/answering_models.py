"""The model ids that a provider has reported in a run's responses."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from sqlmodel import col, select, update
from sqlmodel.sql.expression import SelectOfScalar

from doxa_core.storage.database import Transaction
from doxa_core.storage.schema import AnsweringModel


class ModelDecisions(NamedTuple):
    accepted: set[str]
    rejected: set[str]
    """The ids that the user has decided against."""


def list_answering_models(transaction: Transaction, run_id: int) -> list[AnsweringModel]:
    return list(transaction.exec(_build_model_query(run_id)))


def read_model_decisions(transaction: Transaction, run_id: int) -> ModelDecisions:
    models = list_answering_models(transaction, run_id)
    return ModelDecisions(
        accepted={model.name for model in models if model.name and model.is_accepted},
        rejected={model.name for model in models if model.is_decided and not model.is_accepted},
    )


def has_undecided_models(transaction: Transaction, run_id: int) -> bool:
    """Return whether an id has answered that is neither accepted nor decided against."""
    models = list_answering_models(transaction, run_id)
    return not all(model.is_accepted or model.is_decided for model in models)


def list_trusted_models(transaction: Transaction, run_id: int) -> list[str]:
    """Return the ids of the run's one model: its first, or all that the user has declared equal."""
    models = [
        model
        for model in list_answering_models(transaction, run_id)
        if model.name and model.is_accepted
    ]
    return [model.name for model in [model for model in models if model.is_decided] or models[:1]]


def list_reusable_models(transaction: Transaction, run_id: int | None, source_id: int) -> list[str]:
    """Return the ids whose samples a run can reuse: its own or, if it has none, the source's.

    They include the empty id, which does not indicate another model.
    """
    accepted = read_model_decisions(transaction, run_id).accepted if run_id else ()
    return ["", *(accepted or list_trusted_models(transaction, source_id))]


def insert_models(transaction: Transaction, models: Iterable[AnsweringModel]) -> None:
    transaction.add_all(models)


def read_model_numbers(transaction: Transaction, run_id: int) -> dict[str, int]:
    return {model.name: model.number for model in list_answering_models(transaction, run_id)}


def register_models(transaction: Transaction, run_id: int, names: Iterable[str]) -> dict[str, int]:
    """Insert those of `names` that are new, and return the number of every model id in the run.

    The first id is accepted. So is the empty id, which does not indicate a change of model.
    """
    numbers = read_model_numbers(transaction, run_id)
    for name in dict.fromkeys(names):
        if name not in numbers:
            is_accepted = not name or not any(numbers)
            numbers[name] = number = len(numbers)
            transaction.add(
                AnsweringModel(run_id=run_id, number=number, name=name, is_accepted=is_accepted)
            )
    return numbers


def accept_all_models(transaction: Transaction, run_id: int) -> None:
    statement = update(AnsweringModel).where(col(AnsweringModel.run_id) == run_id)
    transaction.exec(statement.values(is_accepted=True, is_decided=False))


@lru_cache
def _build_model_query(run_id: int) -> SelectOfScalar[AnsweringModel]:
    query = select(AnsweringModel).where(AnsweringModel.run_id == run_id)
    return query.order_by(col(AnsweringModel.number))
