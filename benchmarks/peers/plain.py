"""A request by OpenAI's SDK, for the peers that bring no client of their own."""

import ssl

from openai import AsyncOpenAI, DefaultAsyncHttpxClient

from benchmarks.peers.scenarios import Call
from benchmarks.peers.systems import Site

# Otherwise every client loads the certificates again, which holds the other trials up.
_TLS = ssl.create_default_context()


class EmptyAnswer(Exception):
    pass


def sdk_client(site: Site, worker: int) -> AsyncOpenAI:
    return AsyncOpenAI(
        base_url=site.provider_url,
        api_key=site.api_key(worker),
        max_retries=0,
        timeout=site.timeout,
        http_client=DefaultAsyncHttpxClient(verify=_TLS),
    )


async def complete(client: AsyncOpenAI, model: str, call: Call) -> str:
    reply = await client.chat.completions.create(
        model=model, messages=[{"role": "user", "content": str(call.number)}]
    )
    content = reply.choices[0].message.content or ""
    if not content.strip():
        raise EmptyAnswer(model)
    return content
