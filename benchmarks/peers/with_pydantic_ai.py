"""pydantic-ai's FallbackModel, which also moves on from an empty answer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic_ai import Agent, ModelResponse
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.peers.plain import sdk_client
from benchmarks.peers.scenarios import ROUTES
from benchmarks.peers.systems import Ask, Site


def is_empty(response: ModelResponse) -> bool:
    return not (response.text or "").strip()


@asynccontextmanager
async def worker(site: Site) -> AsyncIterator[Ask]:
    async def ask(text: str) -> str:
        return (await agent.run(text)).output

    async with sdk_client(site) as sdk:
        provider = OpenAIProvider(openai_client=sdk)
        models = [OpenAIChatModel(route, provider=provider) for route in ROUTES]
        agent = Agent(FallbackModel(*models, fallback_on=[ModelAPIError, is_empty]))
        yield ask
