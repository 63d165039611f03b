"""A covered call's share of its workflow's budget, as the worker holds it."""

from datetime import timedelta

from temporalio import activity
from temporalio.client import Client, WorkflowQueryFailedError
from temporalio.service import RPCError

from recloser.activities.covers.trying import Try
from recloser.breakers.base import names
from recloser.breakers.base.budget import Budget, Reservation, Spent
from recloser.breakers.call.shares import Claim, Share

_PATIENCE = timedelta(seconds=10)
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 2.0


class HeldShare:
    def __init__(self, client: Client, share: Share, this_try: Try) -> None:
        self._client, self._try, self.share = client, this_try, share
        self._claimed: Spent | None = None
        self._wait = _FIRST_WAIT
        # An earlier try may have given back the share that the header names.
        self._is_stale = this_try.info().attempt > 1

    def pays_for(self, spent: Spent, reservation: Reservation) -> bool:
        return not self._is_stale and self.share.pays_for(spent, reservation)

    async def ask(self, spent: Spent, reservation: Reservation) -> bool:
        """Claim what the attempt needs, and see how the budget stands. False if time is short."""
        info, total = activity.info(), spent.plus(reservation)
        assert info.workflow_id is not None
        handle = self._client.get_workflow_handle(info.workflow_id, run_id=info.workflow_run_id)
        must_claim = not (self._is_stale or self.share.allows(total) or self._claimed == total)
        if not must_claim:
            if not await self._try.wait(self._wait):
                return False
            self._wait = min(2 * self._wait, _LONGEST_WAIT)
        try:
            if must_claim:
                self._is_stale = True
                claim = Claim(call=self.share.call, spent=spent, total=total)
                await handle.signal(names.CLAIM_SIGNAL, claim.to_wire(), rpc_timeout=_PATIENCE)
                self._claimed = total
            share = await handle.query(names.SHARE_QUERY, self.share.call, rpc_timeout=_PATIENCE)
            self.share, self._is_stale = Share.model_validate(share), False
        except RPCError:
            pass  # the next round asks again
        except WorkflowQueryFailedError as error:
            if names.SHARE_QUERY in error.message:  # the workflow's workers keep no budget now
                unbounded = self.share.ledger.but(budget=Budget())
                self.share, self._is_stale = self.share.but(ledger=unbounded), False
        return True
