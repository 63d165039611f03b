"""Which of a worker's routes lead to one account, and naming them to the providers' workflows."""

import asyncio
import contextlib
import hashlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from weakref import WeakSet, WeakValueDictionary

from temporalio.client import Client

from recloser.activities.links.breaker import BreakerLink
from recloser.breakers.circuit.providers.provider import ROLL_CALL, ProviderBatch
from recloser.breakers.circuit.providers.sharing import Member, Upstream
from recloser.breakers.circuit.status import Identity
from recloser.breakers.spec.guard import GuardSpec
from recloser.temporal.batches import BatchSender
from recloser.temporal.remote import in_background

_FLUSH_SECONDS = 3.0


class Providers:
    def __init__(
        self,
        client: Client,
        specs: Mapping[str, GuardSpec],
        identity: Callable[[str, str], Identity],
    ) -> None:
        self._specs, self._identity, self._audience = specs, identity, ""
        self._upstreams: dict[tuple[str, str], Upstream] = {}
        providers = {model.provider for spec in specs.values() for model in spec.models}
        self._senders = [BatchSender(client, partial(self._pack, name)) for name in providers]
        self._siblings: WeakValueDictionary[tuple[str, str | None], WeakSet[BreakerLink]]
        self._siblings = WeakValueDictionary()
        self._apart: set[str] = set()
        self._roll_call: asyncio.Task[None] | None = None

    def know(self, account: Callable[[str], str]) -> None:
        """`account` gives a provider's address and credentials."""
        self._upstreams = {
            (guard, model.name): Upstream(
                provider=model.provider,
                model=model.model,
                account=_mark(account(model.provider)),
                routes=sum(each.provider == model.provider for each in spec.models),
            )
            for guard, spec in self._specs.items()
            for model in spec.models
        }

    def alerts_go_to(self, sinks: Iterable[object]) -> None:
        named = (getattr(s, "url", None) or getattr(s, "__qualname__", type(s)) for s in sinks)
        self._audience = "".join(_mark(str(name)) for name in named)

    def open(self) -> None:
        self._roll_call = in_background(self._name_routes_for_ever())

    async def close(self) -> None:
        if self._roll_call is not None:
            self._roll_call.cancel()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                await asyncio.gather(*(sender.flush() for sender in self._senders))

    def join(self, link: BreakerLink, guard: str, route: str, key: str | None) -> None:
        if (upstream := self._upstreams.get((guard, route))) is not None:
            link.upstream = partial(self._upstream, guard, route)
            link.siblings = self._siblings.setdefault((upstream.provider, key), WeakSet())
            link.siblings.add(link)

    def set_apart(self, guard: str) -> None:
        """Its calls bring headers of their own, which may choose another account."""
        if guard not in self._apart:
            self._apart.add(guard)
            self._name_routes()

    def _upstream(self, guard: str, route: str) -> Upstream:
        upstream = self._upstreams[guard, route]
        is_apart = guard in self._apart
        return upstream.but(account=_mark(upstream.account + guard)) if is_apart else upstream

    async def _name_routes_for_ever(self) -> None:
        while True:
            self._name_routes()
            await asyncio.sleep(ROLL_CALL)

    def _name_routes(self) -> None:
        for sender in self._senders:
            sender.send_within(0)

    def _pack(self, provider: str, sender: str, number: int) -> ProviderBatch:
        members = tuple(
            Member(
                identity=self._identity(*slot),
                upstream=self._upstream(*slot),
                is_shadow=self._specs[slot[0]].breaker.shadow,
            )
            for slot, upstream in self._upstreams.items()
            if upstream.provider == provider
        )
        return ProviderBatch(
            sender=sender,
            number=number,
            identity=Identity.of_provider(provider).but(indexed=members[0].identity.indexed),
            members=members,
            audience=self._audience,
        )


def _mark(secret: str) -> str:
    """Enough to tell two apart, and too little to find either."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()[:8]
