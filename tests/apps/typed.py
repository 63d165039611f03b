"""Checked by mypy, and never run."""

from typing import assert_type

from pydantic import BaseModel
from temporalio import activity
from temporalio.client import Client

from recloser import Activity, Guard, Model, Reply


class Triage(BaseModel):
    label: str


@activity.defn
async def search(query: str) -> list[int]:
    return []


@activity.defn
def count(query: str) -> int:
    return 0


async def main(client: Client) -> None:
    model = Model("fake:a")
    triage = Guard("a", routes=[model, search], output=Triage, fallback=lambda _: Triage(label=""))
    assert_type((await triage.run("x")).value, Triage)
    assert_type((await triage.execute(client, "x", task_queue="q")).value, Triage)
    assert_type(Guard("b", routes=[model]), Guard[str])
    assert_type(Guard("c", routes=[search], fallback=lambda query: []), Guard[list[int]])
    assert_type(Guard("d", routes=[count]), Guard[int])
    assert_type(Guard("e", routes=[Activity(search, timeout=1)]), Guard[list[int]])
    assert_type(Guard("f", routes=[model], output=list[Triage]), Guard[list[Triage]])
    assert_type(Guard("g", routes=[model], tools=[Triage], output=Reply), Guard[Reply])
    assert_type(Guard("h", routes=[model], tools=[Triage]), Guard[Reply])
    assert_type(Guard("i", routes=[model], output=Triage | None), Guard[Triage | None])
    assert_type(Guard("j", routes=[model], fallback=lambda text: text), Guard[str])
    assert_type(Guard("k", routes=[search], noop=lambda hits, query: not hits), Guard[list[int]])
