"""LiteLLM's Router: a fallback from one model group to the other, with cooldowns."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

# Read on import. Otherwise LiteLLM fetches these files from the web.
for _file in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS"):
    os.environ[f"LITELLM_LOCAL_{_file}"] = "True"
# How old a router's view of the cooldowns in Redis may be. The default is a second.
os.environ["DEFAULT_COOLDOWN_REDIS_READ_INTERVAL_SECONDS"] = "0.01"

import litellm  # noqa: E402
from litellm.router import Router  # noqa: E402
from litellm.types.router import AllowedFailsPolicy  # noqa: E402

from benchmarks.peers.scenarios import PRIMARY, ROUTES, SECOND, THRESHOLD  # noqa: E402
from benchmarks.peers.systems import Ask, Site  # noqa: E402

litellm.suppress_debug_info = True
litellm.post_call_rules = [lambda text: bool(text.strip())]


def deployment(site: Site, route: str) -> dict[str, Any]:
    params = {"model": f"openai/{route}", "api_base": site.provider_url, "api_key": "unused"}
    # Routers on one Redis share a deployment's state by its id.
    info = {"id": f"{site.name}:{route}"}
    return {"model_name": route, "litellm_params": params, "model_info": info}


@asynccontextmanager
async def worker(site: Site) -> AsyncIterator[Ask]:
    router = Router(
        model_list=[deployment(site, route) for route in ROUTES],
        fallbacks=[{PRIMARY: [SECOND]}],
        num_retries=0,
        allowed_fails=THRESHOLD - 1,
        allowed_fails_policy=AllowedFailsPolicy(RateLimitErrorAllowedFails=0),
        cooldown_time=site.cooldown,
        redis_url=f"redis://{site.server}" if site.server else None,
    )

    async def ask(text: str) -> str:
        reply = await router.acompletion(PRIMARY, [{"role": "user", "content": text}])
        return reply.choices[0].message.content or ""

    try:
        yield ask
    finally:
        router.discard()
