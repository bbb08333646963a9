"""Errors of lifecycle operations. The caller adds the remedy in terms of its own interface."""

from collections.abc import Sequence

from doxa_core.errors import DoxaError, InputError, suggest_name


class RunCancelledError(DoxaError):
    """A cancelled run was resumed without `reopen`."""

    def __init__(self, public_id: str) -> None:
        self.public_id = public_id
        super().__init__(f"Run {public_id} was cancelled.")


class UnknownModelError(InputError):
    """No response in the run reported `model_id`."""

    def __init__(self, model_id: str, known_ids: Sequence[str]) -> None:
        self.model_id, self.known_ids = model_id, known_ids
        super().__init__(
            f"{model_id!r} has not answered in this run. {suggest_name(model_id, known_ids)}"
        )
