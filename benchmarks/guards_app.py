"""As overhead_app, but each key chooses a guard of its own."""

from temporalio import workflow

from recloser import RecloserPlugin

with workflow.unsafe.imports_passed_through():
    from benchmarks.many_guards import GUARDS

if not workflow.unsafe.in_sandbox():
    plugin = RecloserPlugin(GUARDS)


@workflow.defn
class Guarded:
    @workflow.run
    async def run(self, keys: list[str], in_task: bool) -> list[str]:
        return [(await GUARDS[int(key)].run("text")).source for key in keys]
