"""Clients of the providers' batch APIs."""

from doxa_core.domain.provider import AdapterName
from doxa_worker.batch.clients.anthropic import AnthropicBatchClient
from doxa_worker.batch.clients.base import BatchClient
from doxa_worker.batch.clients.openai import OpenAIBatchClient

BATCH_CLIENTS: dict[AdapterName, type[BatchClient]] = {
    "openai": OpenAIBatchClient,
    "anthropic": AnthropicBatchClient,
}
