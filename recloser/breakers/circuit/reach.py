"""How a lock-out by glob holds for keys and routes that have no breaker yet."""

from collections.abc import Iterable, Iterator, Set
from urllib.parse import unquote

from recloser.breakers.base import names
from recloser.breakers.circuit.status import Identity, Status


def for_later_calls(pattern: str, breakers: Iterable[Status]) -> dict[str, Identity]:
    """What such a lock-out must reach, by name, given the breakers that exist."""
    # A route's lock-out sends calls on to the later routes, which may never have been used.
    routes = {
        (each.guard, route, each.key is not None or each.counted_keys > 0)
        for each in breakers
        for route in (each.route, *each.later_routes)
    }
    found = (
        each
        for guard, route, has_keys in routes
        for each in _reached(pattern, Identity(guard=guard, route=route), has_keys)
    )
    return {each.name: each for each in (*found, *filter(None, [_route_of_all_keys(pattern)]))}


def without_covered_keys(targets: Set[str]) -> set[str]:
    """A route's lock-out stops its keys. One of their own would take a reset each to lift."""
    breakers = filter(None, map(Identity.named, targets))
    keys = (each for each in breakers if each.key is not None)
    return set(targets) - {each.name for each in keys if each.but(key=None).name in targets}


def spelled_key(pattern: str) -> str | None:
    """The one key that a pattern names, if it has no wildcard there."""
    _, *key = names.split_key(pattern)
    return unquote(key[0]) if key and not set(key[0]) & set("*?[") else None


def _reached(pattern: str, route: Identity, has_keys: bool) -> Iterator[Identity]:
    key = spelled_key(pattern)
    keyed = route.but(key=key or "")
    if names.matches_breaker(route.name, route.guard, pattern):
        yield route
    if has_keys and names.matches_breaker(keyed.name, route.guard, names.as_keyed(pattern)):
        if key is not None:
            yield keyed
        elif pattern.endswith("*"):  # it matches the empty key, and so every key
            yield route


def _route_of_all_keys(pattern: str) -> Identity | None:
    """The route of `NAME~*`, which need not have been used."""
    route = Identity.named(pattern.removesuffix("~*")) if pattern.endswith("~*") else None
    is_route = route and route.key is None and route.route not in ("", names.GATE_ROUTE)
    return route if is_route else None
