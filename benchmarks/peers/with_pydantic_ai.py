"""pydantic-ai's FallbackModel, which also moves on from an empty answer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial

from pydantic_ai import Agent, ModelResponse
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.peers.plain import sdk_client
from benchmarks.peers.scenarios import SECOND, Call
from benchmarks.peers.systems import LIMITED_ATTEMPTS, Ask, Site, in_turn


def is_empty(response: ModelResponse) -> bool:
    return not (response.text or "").strip()


@asynccontextmanager
async def _worker(site: Site, index: int) -> AsyncIterator[Ask]:
    @cache
    def agent_of(primary: str) -> Agent[None, str]:
        if site.scenario.limit:
            retrying = sdk.with_options(max_retries=LIMITED_ATTEMPTS - 1)
            return Agent(OpenAIChatModel(primary, provider=OpenAIProvider(openai_client=retrying)))
        provider = OpenAIProvider(openai_client=sdk)
        models = [OpenAIChatModel(model, provider=provider) for model in (primary, SECOND)]
        return Agent(FallbackModel(*models, fallback_on=[ModelAPIError, is_empty]))

    async def ask(call: Call) -> str:
        return (await agent_of(call.primary).run(str(call.number))).output

    async with sdk_client(site, index) as sdk:
        yield ask


fleet = partial(in_turn, _worker)
