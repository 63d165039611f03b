"""Run the support agent over a CSV file of messages, on a Temporal server of its own.

MODEL names the model. Without it, a simulated provider answers. Prints a line of JSON a message.
"""

import argparse
import asyncio
import csv
import json
import os
import tempfile
from pathlib import Path

from temporalio.worker import Worker

from recloser import RecloserPlugin
from recloser.memory import open_store
from recloser.testing import LocalServer, Provider, Request, answer

HERE = Path(__file__).parent


def simulated_model(request: Request):
    """Takes the nearest ticket's intent, looks one thing up, and repeats what it found."""
    last = request.body["messages"][-1]
    if "tools" not in request.body:
        return json.dumps({"intent": next(iter(json.loads(request.text)["similar"]))})
    if last["role"] == "tool":
        return f"Here is what your account shows: {last['content']}"
    part = next((p for p in ("transfer", "payment") if p in request.text.lower()), "card")
    return answer(tool_calls=[("LookUp", {"part": f"{part}s"})])


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


async def serve(messages: list[str]) -> None:
    import support_agent as app  # only now, because it reads MODEL

    plugin = RecloserPlugin(guards=[app.recall, app.triage, app.look_up, app.reply])
    async with LocalServer() as server:
        client = await server.connect(plugins=[plugin])
        async with Worker(client, task_queue="support", workflows=[app.SupportAgent]):
            for number, message in enumerate(messages, 1):
                outcome = await client.execute_workflow(
                    app.SupportAgent.run, message, id=f"ticket-{number}", task_queue="support"
                )
                print(json.dumps({"message": message, **outcome}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", nargs="?", type=Path, default=HERE / "bank_messages.csv")
    parser.add_argument("--history", type=Path, default=HERE / "bank_history.csv")
    parser.add_argument("--limit", type=int, default=10, help="how many, spread over the file")
    options = parser.parse_args()
    if options.limit < 1:
        parser.error("--limit is at least 1")
    messages = [row["text"] for row in rows(options.messages)]
    step = max(1, len(messages) // options.limit)

    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        os.environ["RECLOSER_STORE"] = str(Path(folder, "tickets.sqlite"))
        open_store().remember(
            (None, f"{r['category']}: {r['text']}") for r in rows(options.history)
        )
        if not os.environ.get("MODEL"):
            provider.script("simulated", simulated_model)
            os.environ.update(provider.env("local"), MODEL="local:simulated")
        asyncio.run(serve(messages[::step][: options.limit]))


if __name__ == "__main__":
    main()
