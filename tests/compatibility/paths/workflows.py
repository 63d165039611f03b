"""The user's workflows of the recorded paths. Changing one would break its replay."""

import asyncio
import contextlib
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError

from recloser import Budget, Guard, Task, Unrecovered

with workflow.unsafe.imports_passed_through():
    from tests.compatibility.app import LookUp
    from tests.compatibility.paths.guards import GUARDS, covered, memory, spare

steady, slow, chat = (GUARDS[name] for name in ("steady", "slow", "chat"))


@workflow.defn
class Script:
    """Runs one of its own methods."""

    def __init__(self):
        self.paused = False

    @workflow.run
    async def run(self, method: str, args: list[Any]) -> Any:
        # The id shows that no call drew from the workflow's own random numbers.
        return {"value": await getattr(self, method)(*args), "id": workflow.uuid4()}

    @workflow.signal
    def go(self):
        self.paused = False

    @workflow.query
    def is_paused(self):
        return self.paused

    @workflow.update
    async def ask(self, text: str):
        return await steady.run(text)

    @workflow.update
    async def go_and_ask(self, text: str):
        self.go()
        return await steady.run(text)

    async def pause(self):
        self.paused = True
        await workflow.wait_condition(lambda: not self.paused)

    async def in_turn(self, guard, *steps):
        """A step is a text, a text with a key, or None to pause."""
        results = []
        for step in steps:
            if step is None:
                await self.pause()
            else:
                text, key = step if isinstance(step, list) else (step, None)
                results.append(await GUARDS[guard].run(text, key=key))
        return results

    async def at_once(self, guard, count):
        return await asyncio.gather(*(GUARDS[guard].run(f"text {n}") for n in range(count)))

    async def too_large(self, guard):
        return await GUARDS[guard].run("x" * 3_000_000)

    async def ask_a_stranger(self):
        return await Guard("stranger", routes=[spare]).run("text")

    async def in_task(self, budget, method, *args):
        async with Task(Budget(**budget)) as task:
            return [await getattr(self, method)(*args), task.spent, task.held, task.score]

    async def one_is_cancelled(self):
        """The second call waits for the first one's reservation, which stands as spent."""
        first, second = (asyncio.create_task(slow.run(text)) for text in ("hang", "text"))
        await self.pause()
        first.cancel()
        return await second

    async def both_hang(self):
        await asyncio.gather(slow.run("hang"), slow.run("hang"))

    async def nested(self):
        async with Task(Budget(attempts=1)) as inner:
            results = await self.at_once("steady", 2)
        return [results, inner.spent, await steady.run("outside")]

    async def near_the_deadline(self):
        """In a task of 30 s."""
        began, optional = workflow.time(), GUARDS["optional"]
        results = [await optional.run("seen")]
        await workflow.sleep(began + 24.5 - workflow.time())
        results += await asyncio.gather(optional.run("seen"), optional.run("new"), steady.run("a"))
        await workflow.sleep(6)
        return [*results, await optional.run("late"), await steady.run("late")]

    async def talk(self, summary, turns, budget=None, carried=None):
        """Each turn adds about a third of the context. With a budget, it continues as new once."""
        options = {"summarize": GUARDS.get(summary), "resume": carried and carried["task"]}
        messages = carried["messages"] if carried else [{"role": "system", "content": "Help."}]
        results = []
        async with Task(Budget(**budget or {}), **options) as task:
            for _ in range(turns):
                messages.append({"role": "user", "content": f"{len(messages)} words, " * 40})
                results.append(await chat.run(messages))
                messages.append(results[-1].value.message)
            if budget and not carried:
                running = asyncio.create_task(slow.run("hang"))
                await workflow.wait_condition(lambda: task.held.attempts or running.done())
                carried = {"task": task.carry_over(), "messages": messages}
                workflow.continue_as_new(args=["talk", [summary, turns, budget, carried]])
            return [results, task.spent, task.score]

    async def use_a_tool(self):
        messages = [{"role": "user", "content": "Look it up."}]
        reply = (await chat.run(messages)).value
        return await chat.run([*messages, reply, reply.tool_calls[0].result("a row, " * 600)])

    async def degrade(self):
        scores = []
        async with Task(requires=["verify"], alert_below=0.5) as task:
            for quality in (0.9, 0.9, 0.9, 0.2, 0.1, 0.1):
                task.quality(quality, of=await steady.run("text"))
            for ok in (True, True, False) * 4:
                task.tool("shell", ok=ok)
                scores.append(task.score)
            for _ in range(8):
                with contextlib.suppress(Unrecovered):
                    await GUARDS["failing"].run("text")
                task.tool("shell", ok=False)
                task.compacted()
                task.restarted()
                scores.append(task.score)
            task.checkpoint()
            task.step("verify")
            task.turn(called_tools=False)
            task.useful()
            return [*scores, task.score]

    async def hand_over(self):
        async with Task(requires=["verify"]) as task:
            await steady.run("text")
            return task.carry_over()

    async def fade(self, carried):
        async with Task(resume=carried) as task:
            before = task.score
            await workflow.sleep(12)
            return [before, task.score]

    async def recall_and_use(self, query):
        async with Task(Budget(usd=0.01)) as task:
            found = await memory.recall.run(query)
            task.used(found.value)
            return [found, await steady.run("text"), task.score]

    async def then_anew(self, first, second):
        await getattr(self, first[0])(*first[1:])
        workflow.continue_as_new(args=[second[0], second[1:]])

    async def streaming(self, guard):
        return await GUARDS[guard].run("text", stream_to="chat")

    async def with_options(self, guard):
        view = GUARDS[guard].with_options(instructions="Look.", tools=[LookUp], max_tokens=9)
        return await view.run("text")

    async def circle(self, guard, on_loop, turns):
        messages = [{"role": "user", "content": "Look it up."}]
        async with Task(on_loop=on_loop) as task:
            for _ in range(turns):
                result = await GUARDS[guard].run(messages)
                if not (calls := result.value.tool_calls):
                    break
                messages += [result.value.message, *(call.result("nothing") for call in calls)]
            return [result, task.score]

    async def repeat_a_tool(self):
        async with Task() as task:
            for _ in range(3):
                task.tool("list", args=1, result=[])
            level = task.score.level
            task.checkpoint()
            return [level, task.score.level]

    async def long_talk(self):
        messages = [
            {"role": role, "content": f"{number} words, " * 40}
            for number, role in enumerate(["user", "assistant"] * 4 + ["user"])
        ]
        async with Task(summarize=GUARDS["short-summary"]):
            return await chat.run(messages)

    async def task_after_a_pause(self):
        await self.pause()
        async with Task(Budget(attempts=5)) as task:
            await workflow.wait_condition(workflow.all_handlers_finished)
            return task.spent

    async def children(self, *plays):
        """Each child plays a method with its arguments."""
        id = workflow.info().workflow_id
        started = (
            workflow.execute_child_workflow(Script.run, args=[play[0], play[1:]], id=f"{id}-{n}")
            for n, play in enumerate(plays, start=1)
        )
        return [each["value"] for each in await asyncio.gather(*started)]

    async def share(self, budget, pauses, *plays):
        async with Task(Budget(**budget), shared=True) as task:
            await steady.run("text")
            if pauses:
                await self.pause()
            return [await self.children(*plays), task.spent]

    async def beside_a_cover(self):
        first = await asyncio.gather(self.cover("text"), steady.run("a"), self.cover("text"))
        return [*first, await self.cover("text"), await steady.run("b")]

    async def cover(self, *steps):
        """A step says how the covered activity behaves. With "local", it is a local one."""
        outcomes = []
        for how in steps:
            execute = (
                workflow.execute_local_activity if how == "local" else workflow.execute_activity
            )
            retries = RetryPolicy(timedelta(seconds=0.1), maximum_attempts=1 + (how == "retry"))
            limit = timedelta(seconds=2 if how == "hang" else 60)
            try:
                outcomes.append(
                    await execute(covered, how, start_to_close_timeout=limit, retry_policy=retries)
                )
            except FailureError:
                outcomes.append("failed")
        return outcomes
