"""One workflow's budget, shared out among its covered calls.

A covered call spends on a worker, so it begins with a share that no other call can spend. One that
needs more gives its share back and claims what it needs, and waits until that is free.
No command depends on these rules, so they may change freely.
"""

from dataclasses import dataclass, field

from recloser.breakers.base.budget import Budget, Cost, Ledger, Reservation, Spent, dearer
from recloser.breakers.base.values import Frozen

Amounts = dict[str, float]

_ROUNDING = 1e-12


def amounts(spent: Spent | Budget, budget: Budget) -> Amounts:
    """The amounts that the budget limits."""
    limited = (name for name in ("attempts", "usd", "tokens") if getattr(budget, name) is not None)
    return {name: getattr(spent, name) or 0 for name in limited}


def _fits(need: Amounts, room: Amounts) -> bool:
    return all(amount <= room.get(name, 0) + _ROUNDING for name, amount in need.items())


class Share(Frozen):
    call: int
    # The budget, and what the other calls have spent.
    ledger: Ledger
    # The most that this call may spend, over all its attempts.
    held: Amounts
    # The dearest attempt of this activity so far, and whether this is its oldest running call.
    dearest: Cost | None = None
    leads: bool = True

    def allows(self, total: Spent) -> bool:
        return _fits(amounts(total, self.ledger.budget), self.held)

    def pays_for(self, spent: Spent, reservation: Reservation) -> bool:
        """An attempt whose cost nobody knows waits for the oldest such one to tell."""
        is_priced = (self.ledger.budget.usd, self.ledger.budget.tokens) != (None, None)
        must_wait = is_priced and bool(reservation.unknown) and not self.leads
        return self.allows(spent.plus(reservation)) and not must_wait

    def ledger_after(self, spent: Spent) -> Ledger:
        return self.ledger.but(spent=self.ledger.spent.plus(spent, spent.attempts))

    @property
    def room(self) -> Budget:
        """Half of what is left, which a lone call holds from the start."""
        budget, spent = self.ledger.budget, self.ledger.spent
        return Budget(
            usd=None if budget.usd is None else max(0.0, budget.usd - (spent.usd or 0.0)) / 2,
            tokens=None if budget.tokens is None else max(0, budget.tokens - spent.tokens) // 2,
        )


class Claim(Frozen):
    call: int
    spent: Spent
    # What it will have spent, at worst, after its next attempt.
    total: Spent
    dearest: Cost | None = None


@dataclass
class _Running:
    activity: str
    held: Amounts
    spent: Spent = field(default_factory=Spent)
    dearest: Cost | None = None
    wants: Amounts | None = None


class Shares:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._calls: dict[int, _Running] = {}
        self._dearest: dict[str, Cost] = {}
        self._begun = 0

    def begin(self, activity: str) -> Share:
        """A lone call holds half of what is left, a second a third of the rest, and so on."""
        free = self._free()
        held = {name: left / (2 + len(self._calls)) for name, left in free.items()}
        if "attempts" in held:
            held["attempts"] = min(free["attempts"], max(1, int(held["attempts"])))
        self._begun += 1
        self._calls[self._begun] = _Running(activity, held)
        return self.of(self._begun)

    def of(self, call: int) -> Share:
        own, spent = self._calls[call], self.ledger.spent
        for other in self._calls.values():
            if other is not own and other.spent.attempts:
                spent = spent.plus(other.spent, other.spent.attempts)
        oldest = next(each for each in self._calls.values() if each.activity == own.activity)
        return Share(
            call=call,
            ledger=self.ledger.but(spent=spent),
            held=own.held,
            dearest=self._dearest.get(own.activity),
            leads=oldest is own,
        )

    def claim(self, claim: Claim) -> None:
        if (own := self._calls.get(claim.call)) is not None:
            own.spent, own.held = claim.spent, amounts(claim.spent, self.ledger.budget)
            own.wants, own.dearest = amounts(claim.total, self.ledger.budget), claim.dearest
            self._grant()

    def claimed(self, call: int) -> tuple[Spent, Cost | None]:
        """What the call last said that it had spent, and its dearest attempt."""
        return self._calls[call].spent, self._calls[call].dearest

    def end(self, call: int, spent: Spent, dearest: Cost | None) -> None:
        own = self._calls.pop(call)
        self.ledger = self.ledger.but(spent=self.ledger.spent.plus(spent, spent.attempts))
        if dearest is not None:
            self._dearest[own.activity] = dearer(dearest, self._dearest.get(own.activity))
        self._grant()

    def unreported(self, call: int, spent: Spent, dearest: Cost | None, is_model: bool) -> Spent:
        """What stands as spent when a call was cut short in an attempt, after spending `spent`."""
        own = self._calls[call]
        if own.wants is not None:
            return own.spent  # it was waiting
        if known := dearest or self._dearest.get(own.activity):
            return spent.plus(known.but(estimated=True))
        held = own.held if is_model else {}
        return spent.plus(Cost(usd=held.get("usd", 0.0), tokens=int(held.get("tokens", 0))))

    def _free(self) -> Amounts:
        budget = self.ledger.budget
        taken = [amounts(self.ledger.spent, budget), *(each.held for each in self._calls.values())]
        limits = amounts(budget, budget).items()
        return {name: max(0, limit - sum(each[name] for each in taken)) for name, limit in limits}

    def _grant(self) -> None:
        for own in self._calls.values():
            if own.wants is not None:
                room = {name: free + own.held[name] for name, free in self._free().items()}
                if _fits(own.wants, room):
                    own.held, own.wants = own.wants, None
