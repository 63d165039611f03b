"""A workflow's budgets, shared out among its covered calls.

A covered call spends on a worker, so it begins with a share that nothing else can spend. One that
needs more gives its share back and claims what it needs, and waits until that is free.
A task's guards decide by what these rules leave them, so they are replayed.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from recloser.breakers.base.budget import Budget, Cost, Ledger, Reservation, Spent, dearer
from recloser.breakers.base.values import Frozen

Amounts = dict[str, float]

_ROUNDING = 1e-12
# Guards see each attempt that is held as a reservation of its own.
_MOST_ATTEMPTS_AHEAD = 8


def _amounts(spent: Spent, names: Iterable[str]) -> Amounts:
    return {name: getattr(spent, name) or 0 for name in names}


def _least(amounts: Sequence[Amounts]) -> Amounts:
    names = dict.fromkeys(name for each in amounts for name in each)
    return {name: min(each.get(name, math.inf) for each in amounts) for name in names}


def _left(ledger: Ledger) -> Amounts:
    """Of each amount that the budget limits."""
    limits = ledger.budget.model_dump(exclude={"time"}, exclude_none=True)
    return {name: limits[name] - spent for name, spent in _amounts(ledger.spent, limits).items()}


def _fits(need: Amounts, room: Amounts) -> bool:
    return all(amount <= room[name] + _ROUNDING for name, amount in need.items())


def _with_spent(ledger: Ledger, *more: Spent) -> Ledger:
    for spent in filter(lambda each: each.attempts, more):
        ledger = ledger.but(spent=ledger.spent.plus(spent, spent.attempts))
    return ledger


class Share(Frozen):
    call: int
    # The budgets, and what the other calls have spent.
    ledgers: tuple[Ledger, ...] = ()
    # The most that this call may spend, over all its attempts.
    held: Amounts
    # The dearest attempt of this activity so far, and whether no other call is finding that out.
    dearest: Cost | None = None
    leads: bool = True

    def allows(self, total: Spent) -> bool:
        return _fits(_amounts(total, self.held), self.held)

    def pays_for(self, spent: Spent, reservation: Reservation) -> bool:
        """An attempt whose cost nobody knows waits for the first such one to tell."""
        return self.allows(spent.plus(reservation)) and (self.leads or not reservation.unknown)

    def ledgers_after(self, spent: Spent) -> tuple[Ledger, ...]:
        return tuple(_with_spent(ledger, spent) for ledger in self.ledgers)

    @property
    def room(self) -> Budget:
        """Half of what is left, which a lone call holds from the start."""
        left = _least([_left(ledger) for ledger in self.ledgers])
        return Budget(
            usd=max(0.0, left["usd"]) / 2 if "usd" in left else None,
            tokens=int(max(0, left["tokens"])) // 2 if "tokens" in left else None,
        )


class Claim(Frozen):
    call: int
    spent: Spent
    # What it will have spent, at worst, after its next attempt.
    total: Spent
    dearest: Cost | None = None


@dataclass(eq=False)
class _Running:
    activity: str
    accounts: Sequence["Account"]
    held: Amounts
    spent: Spent = field(default_factory=Spent)
    dearest: Cost | None = None
    wants: Amounts | None = None

    @property
    def holds(self) -> list[Reservation]:
        """What it may yet spend, as one reservation for each attempt."""
        if self.wants is not None:
            return []
        spent = _amounts(self.spent, self.held)
        more = {name: held - spent[name] for name, held in self.held.items()}
        first = Reservation(usd=more.get("usd", 0.0), tokens=int(more.get("tokens", 0)))
        return [first, *[Reservation()] * (int(more.get("attempts", 1)) - 1)]

    def give_way(self) -> None:
        """A call that waits must not lead: those that follow may hold what it waits for."""
        for account in self.accounts:
            account.running.remove(self)
            account.running.append(self)


@dataclass(eq=False)
class Account:
    """One budget. Guards keep its `ledger`, and covered calls are counted beside that."""

    ledger: Ledger
    covered: Spent = field(default_factory=Spent)
    running: list[_Running] = field(default_factory=list)

    @property
    def whole(self) -> Ledger:
        ledger = self.spent_without(None)
        return ledger.but(holds=(*self.ledger.holds, *(h for c in self.running for h in c.holds)))

    @property
    def is_priced(self) -> bool:
        return (self.ledger.budget.usd, self.ledger.budget.tokens) != (None, None)

    def spent_without(self, own: _Running | None) -> Ledger:
        others = (each.spent for each in self.running if each is not own)
        return _with_spent(self.ledger.but(holds=()), self.covered, *others)

    def charge(self, spent: Spent) -> None:
        self.covered = self.covered.plus(spent, spent.attempts)

    def free(self) -> Amounts:
        left = _left(_with_spent(self.ledger, self.covered))
        taken = [_amounts(self.ledger.held, left), *(each.held for each in self.running)]
        return {name: max(0, left[name] - math.fsum(each[name] for each in taken)) for name in left}


class Shares:
    def __init__(self) -> None:
        self._calls: dict[int, _Running] = {}
        self._dearest: dict[str, Cost] = {}
        self._begun = 0

    def begin(self, activity: str, accounts: Sequence[Account]) -> Share:
        """A lone call holds half of what is left, a second a third of the rest, and so on."""
        free = [account.free() for account in accounts]
        parts = [
            {name: left / (2 + len(account.running)) for name, left in amounts.items()}
            for account, amounts in zip(accounts, free, strict=True)
        ]
        held = _least(parts)
        if "attempts" in held:
            wanted = min(max(1, int(held["attempts"])), _MOST_ATTEMPTS_AHEAD)
            held["attempts"] = min(_least(free)["attempts"], wanted)
        self._begun += 1
        own = self._calls[self._begun] = _Running(activity, accounts, held)
        for account in accounts:
            account.running.append(own)
        self.grant()  # which puts it ahead of those that wait
        return self.of(self._begun)

    def of(self, call: int) -> Share:
        own = self._calls[call]
        limited = (each for each in own.accounts if each.ledger.budget != Budget())
        first = (
            next(each for each in account.running if each.activity == own.activity)
            for account in own.accounts
            if account.is_priced
        )
        return Share(
            call=call,
            ledgers=tuple(account.spent_without(own) for account in limited),
            held=own.held,
            dearest=self._dearest.get(own.activity),
            leads=all(each is own for each in first),
        )

    def claim(self, claim: Claim) -> None:
        if (own := self._calls.get(claim.call)) is not None:
            own.spent, own.held = claim.spent, _amounts(claim.spent, own.held)
            own.wants, own.dearest = _amounts(claim.total, own.held), claim.dearest
            self.grant()

    def claimed(self, call: int) -> tuple[Spent, Cost | None]:
        """What the call last said that it had spent, and its dearest attempt."""
        return self._calls[call].spent, self._calls[call].dearest

    def end(self, call: int, spent: Spent, dearest: Cost | None) -> None:
        own = self._calls.pop(call)
        for account in own.accounts:
            account.running.remove(own)
            account.charge(spent)
        if dearest is not None:
            self._dearest[own.activity] = dearer(dearest, self._dearest.get(own.activity))
        self.grant()

    def unreported(self, call: int, spent: Spent, dearest: Cost | None, is_model: bool) -> Spent:
        """What stands as spent when a call was cut short in an attempt, after spending `spent`."""
        own = self._calls[call]
        if own.wants is not None:
            return own.spent  # it was waiting
        if known := dearest or self._dearest.get(own.activity):
            return spent.plus(known.but(estimated=True))
        held = own.held if is_model else {}
        usd, tokens = held.get("usd", 0.0), int(held.get("tokens", 0))
        return spent.plus(Cost(usd=usd, tokens=tokens, estimated=True))

    def grant(self) -> None:
        """Meet the claims that now fit. Whatever leaves more room in an account calls this."""
        for own in self._calls.values():
            if own.wants is not None:
                free = _least([account.free() for account in own.accounts])
                if _fits(own.wants, {name: free[name] + own.held[name] for name in free}):
                    own.held, own.wants = own.wants, None
                else:
                    own.give_way()
