"""The elicitation strategies, by name."""

from collections.abc import Mapping

from doxa_core.domain.provider import Provider
from doxa_core.domain.study import Elicitation
from doxa_core.parsing.elicitation.base import ElicitationStrategy
from doxa_core.parsing.elicitation.logprobs import LogprobsElicitation
from doxa_core.parsing.elicitation.structured import StructuredElicitation
from doxa_core.parsing.elicitation.text import TextElicitation
from doxa_core.parsing.elicitation.verbalized import VerbalizedElicitation

ELICITATIONS: Mapping[str, ElicitationStrategy] = {
    strategy.name: strategy
    for strategy in (
        TextElicitation(),
        VerbalizedElicitation(),
        StructuredElicitation(),
        LogprobsElicitation(),
    )
}
"""Use `.get` for a name from a result file, which can hold any string."""


def get_elicitation(name: Elicitation) -> ElicitationStrategy:
    return ELICITATIONS[name]


def list_supported_elicitations(provider: Provider) -> list[str]:
    """Return the names of the strategies whose request features `provider` supports."""
    return [
        name
        for name, strategy in ELICITATIONS.items()
        if (provider.supports_logprobs or not strategy.uses_logprobs)
        and (provider.supports_json_schema or not strategy.uses_json_schema)
    ]
