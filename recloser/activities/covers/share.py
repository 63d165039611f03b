"""A covered call's share of its workflow's budgets, as the worker holds it."""

from datetime import timedelta

from temporalio.client import Client, WorkflowQueryFailedError
from temporalio.service import RPCError

from recloser.activities.covers.trying import Try
from recloser.breakers.base import names
from recloser.breakers.base.budget import Cost, Reservation, Spent
from recloser.breakers.call.shares import Claim, Share

_PATIENCE = timedelta(seconds=10)
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 2.0


class HeldShare:
    def __init__(self, client: Client, share: Share, this_try: Try) -> None:
        info, self._try, self.share = this_try.info(), this_try, share
        assert info.workflow_id is not None
        self._workflow = client.get_workflow_handle(info.workflow_id, run_id=info.workflow_run_id)
        self._claimed: Spent | None = None
        self._wait = _FIRST_WAIT
        # An earlier try may have given back the share that the header names.
        self._is_stale = info.attempt > 1 and bool(share.held)

    def pays_for(self, spent: Spent, reservation: Reservation) -> bool:
        return not self._is_stale and self.share.pays_for(spent, reservation)

    async def ask(self, spent: Spent, reservation: Reservation) -> bool:
        """Claim what the attempt needs, and see how the budget stands. False if time is short."""
        total = spent.plus(reservation)
        must_claim = not (self._is_stale or self.share.allows(total) or self._claimed == total)
        if not must_claim:
            if not await self._try.wait(self._wait):
                return False
            self._wait = min(2 * self._wait, _LONGEST_WAIT)
        try:
            if must_claim:
                self._is_stale = True
                await self._send(Claim(call=self.share.call, spent=spent, total=total))
                self._claimed = total
            self.share, self._is_stale = await self._read(), False
        except RPCError:
            pass  # the next round asks again
        except WorkflowQueryFailedError as error:
            if names.SHARE_QUERY in error.message:  # the workflow's workers keep no budget now
                self.share, self._is_stale = Share(call=self.share.call, held={}), False
        return True

    async def tell(self, spent: Spent, dearest: Cost | None) -> None:
        """Say by a signal what the call has spent."""
        await self._send(Claim(call=self.share.call, spent=spent, total=spent, dearest=dearest))
        if self._try.info().is_local:
            await self._read()  # or its result would overtake the signal

    async def _send(self, claim: Claim) -> None:
        await self._workflow.signal(names.CLAIM_SIGNAL, claim.to_wire(), rpc_timeout=_PATIENCE)

    async def _read(self) -> Share:
        call = self.share.call
        return Share.model_validate(
            await self._workflow.query(names.SHARE_QUERY, call, rpc_timeout=_PATIENCE)
        )
