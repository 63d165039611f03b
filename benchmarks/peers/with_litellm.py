"""LiteLLM's Router: a fallback from one model group to the other, with cooldowns."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

# Read on import. Otherwise LiteLLM fetches these files from the web.
for _file in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS"):
    os.environ[f"LITELLM_LOCAL_{_file}"] = "True"
# How old a router's view of the cooldowns in Redis may be. The default is a second.
os.environ["DEFAULT_COOLDOWN_REDIS_READ_INTERVAL_SECONDS"] = "0.01"

import litellm  # noqa: E402
from litellm.router import Router  # noqa: E402
from litellm.types.router import AllowedFailsPolicy  # noqa: E402

from benchmarks.peers import systems  # noqa: E402
from benchmarks.peers.measure import PRICE  # noqa: E402
from benchmarks.peers.scenarios import MODELS, SECOND, Call  # noqa: E402
from benchmarks.peers.systems import Ask, Site  # noqa: E402

litellm.suppress_debug_info = True
litellm.post_call_rules = [lambda text: bool(text.strip())]
# With no price, it spends much of each call's CPU on finding out why.
_PRICED = {
    "input_cost_per_token": PRICE[0] / 1e6,
    "output_cost_per_token": PRICE[1] / 1e6,
    "litellm_provider": "openai",
    "mode": "chat",
}
litellm.register_model({f"openai/{model}": _PRICED for model in MODELS})


def _group(call: Call) -> str:
    """Each model of an account is a deployment, in a group of its own."""
    return call.primary if call.tenant is None else f"{call.primary}-of-{call.tenant}"


@asynccontextmanager
async def _worker(site: Site, index: int) -> AsyncIterator[Ask]:
    def deployment(group: str, model: str) -> dict[str, Any]:
        key = site.api_key(index)
        params = {"model": f"openai/{model}", "api_base": site.provider_url, "api_key": key}
        # Routers on one Redis share a deployment's state by its id.
        info = {"id": f"{site.scenario.key}:{group}"}
        return {"model_name": group, "litellm_params": params, "model_info": info}

    scenario = site.scenario
    calls = (*scenario.calls, *(Call(0, guard=guard) for guard in range(scenario.guards)))
    primaries = {_group(call): call.primary for call in calls}
    falling_back = {
        "fallbacks": [{group: [SECOND]} for group in primaries],
        "num_retries": 0,
        "allowed_fails": systems.THRESHOLD - 1,
        "allowed_fails_policy": AllowedFailsPolicy(RateLimitErrorAllowedFails=0),
        "cooldown_time": site.cooldown,
    }
    retrying = {"num_retries": systems.LIMITED_ATTEMPTS - 1, "disable_cooldowns": True}
    router = Router(
        model_list=[deployment(*each) for each in (primaries | {SECOND: SECOND}).items()],
        timeout=site.timeout,
        redis_url=f"redis://{site.server}" if site.server else None,
        **(retrying if scenario.limit else falling_back),
    )

    async def ask(call: Call) -> str:
        messages = [{"role": "user", "content": str(call.number)}]
        return (await router.acompletion(_group(call), messages)).choices[0].message.content or ""

    try:
        yield ask
    finally:
        router.discard()


fleet = partial(systems.in_turn, _worker)
