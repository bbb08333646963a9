"""Provider adapters: pure functions that build a request and parse its response."""

from doxa_core.domain.provider import AdapterName
from doxa_worker.providers.adapters import anthropic, gemini, openai, panel
from doxa_worker.providers.adapters.base import ProviderAdapter

ADAPTERS: dict[AdapterName, ProviderAdapter] = {
    "openai": openai.ADAPTER,
    "anthropic": anthropic.ADAPTER,
    "gemini": gemini.ADAPTER,
    "panel": panel.ADAPTER,
}
