"""One outage is one alert: what the breakers of a provider would each have said, gathered."""

from collections.abc import Sequence
from functools import reduce

from pydantic import Field

from recloser.breakers.base.remedies import remedy
from recloser.breakers.base.text import counted
from recloser.breakers.base.values import Frozen
from recloser.breakers.circuit import blame
from recloser.breakers.circuit.alerts.incidents import Alert, Kind, alert_id
from recloser.breakers.circuit.machine import CLOSED, RELAPSE
from recloser.breakers.circuit.outages import Outage, moment
from recloser.breakers.circuit.providers.letters import Report
from recloser.breakers.circuit.providers.sharing import Member

# Long enough for the other routes' news, and for the workers' last counts.
_GATHER = 3.0
_NAMED = 20


class Telling(Frozen):
    """The routes that one account's fault, or one lock-out, has stopped."""

    topic: str
    first: Member
    opening: Alert
    # The first route's own.
    closing: Alert | None = None
    # By the names of their breakers.
    parts: dict[str, Outage] = Field(default_factory=dict)
    due: float | None = None
    is_told: bool = False
    # It was told in the provider's name.
    is_wide: bool = False
    # It was told in the first route's name, whose end is yet to be.
    owes_closing: bool = False

    @property
    def outage(self) -> Outage:
        return reduce(Outage.joined, self.parts.values())

    @property
    def still_stopped_together(self) -> list[str]:
        is_shared = self.opening.kind == "opened" and len(self.parts) > 1
        return [name for name, part in self.parts.items() if is_shared and part.ended is None]

    def admits(self, topic: str, member: Member, now: float) -> bool:
        is_fresh = member.is_second_hand or now < self.opening.at + RELAPSE
        return topic == self.topic and is_fresh and self.outage.ended is None

    def joined(self, name: str, part: Outage, has_company: bool, now: float) -> "Telling":
        due = self.due
        if due is None and not self.is_wide and name not in self.parts:
            due = now + _GATHER * has_company
        return self.but(parts=self.parts | {name: part}, due=due)

    def hearing(self, report: Report, now: float) -> "Telling":
        name, news = report.member.identity.name, report.outage
        if (part := self.parts.get(name)) is None:
            return self
        if news is not None and news.began == part.began:
            part = news
        elif part.ended is None and report.member.state is CLOSED:
            part = part.but(ended=now)  # its workflow was terminated, and has forgotten
        is_closing = report.alert is not None and report.alert.kind == "closed"
        closing = report.alert if is_closing and name == self.first.identity.name else self.closing
        telling = self.but(parts=self.parts | {name: part}, closing=closing)
        if self.due is None and telling.outage.ended is not None:
            return telling.but(due=now + _GATHER * self.is_wide)
        return telling

    def told(
        self, provider: str, company: Sequence[str], now: float
    ) -> tuple["Telling | None", list[Alert]]:
        """What is due. `company` is the account's other guards. None once its end is told."""
        left, alerts = self._due(provider, company, now)
        if left.owes_closing and self.parts[self.first.identity.name].ended is not None:
            left, closing = left.but(owes_closing=False), self.closing or self._forgotten(now)
            if not self.owes_closing:  # an earlier telling may have sent it, before this opening
                closing = closing.but(id=alert_id(closing.id, self.opening.id))
            alerts.append(closing)
        return None if left.due is None and self.outage.ended is not None else left, alerts

    def _due(
        self, provider: str, company: Sequence[str], now: float
    ) -> tuple["Telling", list[Alert]]:
        if self.due is None or now < self.due:
            return self, []
        outage, telling, alerts = self.outage, self.but(due=None, is_told=True), []
        is_accounts = self.opening.kind == "opened" and blame.is_the_accounts(outage.cause)
        spared = [guard for guard in company if is_accounts and guard not in outage.guards]
        if not self.is_wide and (len(self.parts) > 1 or spared):
            telling = telling.but(is_wide=True)
            alerts.append(self._opening(provider, spared, now))
        elif not self.is_told:
            telling = telling.but(owes_closing=True)
            alerts.append(self.opening)
        if outage.ended is not None and telling.is_wide:
            back = f"Back: {_listed(outage.guards)}. It was {outage.summary}"
            text = f"{self._subject(provider)} closed. {back}."
            alerts.append(self._alert("closed", provider, outage.guards, text, now))
        return telling, alerts

    def _forgotten(self, now: float) -> Alert:
        """For a breaker that was terminated, and so tells of no end."""
        name = self.first.identity.name
        text = f"{name} closed, as its workflow began anew. It was {self.parts[name].summary}."
        return self._alert("closed", name, (), text, now)

    def _opening(self, provider: str, spared: Sequence[str], now: float) -> Alert:
        outage, kind = self.outage, self.opening.kind
        sentences = [
            f"{self._subject(provider)} {kind.replace('_', ' ')} at {moment(self.opening.at)}",
            f"Stopped: {counted(len(self.parts), 'route')} of {_listed(outage.guards)}",
            *([f"On the same account: {_listed(spared)}"] if spared else []),
        ]
        if kind == "opened":
            sentences.append(f"Cause: {outage.cause.reason}, {outage.cause.message.rstrip('.')}")
            sentences.append(f"What to do: {remedy(outage.cause)}")
        else:
            sentences.append(f"The first: {self.opening.text.rstrip('.')}")
        sentences.append(f"A reset of {provider} brings them all back")
        return self._alert(
            kind, provider, (*outage.guards, *spared), ". ".join(sentences) + ".", now
        )

    def _subject(self, provider: str) -> str:
        """A key's trouble is not the whole provider's."""
        return "".join(f"Key {key!r} of " for key in self.opening.keys) + provider

    def _alert(self, kind: Kind, name: str, guards: Sequence[str], text: str, now: float) -> Alert:
        return self.opening.but(
            id=alert_id(name, kind, self.opening.id),
            kind=kind,
            name=name,
            at=now,
            text=text,
            guards=tuple(guards),
        )


def _listed(guards: Sequence[str]) -> str:
    more = f" and {len(guards) - _NAMED} more" if len(guards) > _NAMED else ""
    return ", ".join(guards[:_NAMED]) + more
