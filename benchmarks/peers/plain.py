"""A request by OpenAI's SDK, for the peers that bring no client of their own."""

from openai import AsyncOpenAI

from benchmarks.peers.systems import Site


class EmptyAnswer(Exception):
    pass


def sdk_client(site: Site) -> AsyncOpenAI:
    return AsyncOpenAI(base_url=site.provider_url, api_key="unused", max_retries=0)


async def complete(client: AsyncOpenAI, model: str, text: str) -> str:
    reply = await client.chat.completions.create(
        model=model, messages=[{"role": "user", "content": text}]
    )
    content = reply.choices[0].message.content or ""
    if not content.strip():
        raise EmptyAnswer(model)
    return content
