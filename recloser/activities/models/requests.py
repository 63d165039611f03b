"""The body of a request, in each protocol."""

import json
import re
from collections.abc import Collection
from contextlib import suppress

from recloser.activities.models import schemas
from recloser.activities.models.completion import Json
from recloser.activities.models.contract import Contract
from recloser.activities.models.endpoints import Endpoint, Protocol
from recloser.activities.models.messages import for_anthropic, rename_calls
from recloser.breakers.routes import Model

# Parameters that a request can do without, and what providers call them when they refuse.
OPTIONAL = {
    "response_format": ("response_format", "json_schema", "response_schema", "structured output"),
    "output_config": ("output_config", "output_format", "json_schema", "structured output"),
    "stream_options": ("stream_options", "include_usage"),
}

_OPENAI_HOST = re.compile(r"https://([^/]*\.)?(openai\.com|azure\.com|azure-api\.net)(:\d+)?/")
_REJECTS_MAX_TOKENS = re.compile(r"gpt-[5-9]|o[1-9]\b")

# Tokens that a provider adds by itself: its chat template, and its preambles on tools and schemas.
_TEMPLATE_TOKENS = 80
_TOOLS_TOKENS = 700
_ANTHROPIC_SCHEMA_TOKENS = 300


def overhead(protocol: Protocol, model: Model, contract: Contract) -> int:
    """The most tokens that a request adds to its argument: no token is shorter than a byte."""
    tools = [tool.function for tool in contract.tools.values()] or model.params.get("tools")
    schema = contract.strict_schema or contract.schema or model.params.get("response_format")
    sent = filter(None, (contract.system, schema, tools, model.params.get("system")))
    return (
        sum(len(json.dumps(part, ensure_ascii=False, default=str).encode()) for part in sent)
        + _TEMPLATE_TOKENS
        + (_TOOLS_TOKENS if tools else 0)
        + (_ANTHROPIC_SCHEMA_TOKENS if schema and protocol == "anthropic" else 0)
    )


def extras(protocol: Protocol, model: Model, contract: Contract, without: Collection[str]) -> Json:
    """The OPTIONAL parameters that this request carries."""
    found: Json = {}
    if protocol == "openai":
        if contract.schema:
            schema = contract.strict_schema or contract.schema
            form = {"name": "output", "schema": schema, "strict": bool(contract.strict_schema)}
            found["response_format"] = {"type": "json_schema", "json_schema": form}
        if model.stream:
            found["stream_options"] = {"include_usage": True}
        found = {name: value for name, value in found.items() if name not in model.params}
    elif contract.schema and schemas.is_closed(contract.schema):
        from anthropic import transform_schema

        with suppress(ValueError):  # the system text still states the schema
            form = {"type": "json_schema", "schema": transform_schema(contract.schema)}
            found["output_config"] = {"format": form, **model.params.get("output_config", {})}
    return {name: value for name, value in found.items() if name not in without}


def openai_body(
    model: Model, contract: Contract, messages: list[Json], max_tokens: int, endpoint: Endpoint
) -> Json:
    provider, url = model.provider.lower(), str(endpoint.client.base_url)
    is_mistral = provider == "mistral" or url.startswith("https://api.mistral.ai/")
    rename_calls(messages, r"[A-Za-z0-9]{9}" if is_mistral else r".{1,40}")
    is_openai = provider in ("openai", "azure") or endpoint.is_azure or _OPENAI_HOST.match(url)
    is_renamed = is_openai or _REJECTS_MAX_TOKENS.match(model.model)
    body = {
        "messages": messages,
        "max_completion_tokens" if is_renamed else "max_tokens": max_tokens,
    }
    tools = [{"type": "function", "function": tool.function} for tool in contract.tools.values()]
    return _with_shared(body, model, tools)


def anthropic_body(model: Model, contract: Contract, messages: list[Json], max_tokens: int) -> Json:
    rename_calls(messages, r"[A-Za-z0-9_-]{1,64}")
    tools = [
        {"input_schema": tool.function["parameters"]}
        | {key: tool.function[key] for key in ("name", "description") if key in tool.function}
        for tool in contract.tools.values()
    ]
    return _with_shared({**for_anthropic(messages), "max_tokens": max_tokens}, model, tools)


def _with_shared(body: Json, model: Model, tools: list[Json]) -> Json:
    body = {**model.params, "model": model.model, **body}
    if tools:
        body["tools"] = [*tools, *model.params.get("tools", ())]
    if model.stream:
        body["stream"] = True
    return body
