"""Replies that nest or repeat without end."""

import json

import pytest

from recloser.activities.models import live_text
from recloser.activities.models.completion import Completion
from recloser.breakers.base.reply import Reply
from recloser.testing import raw


@pytest.mark.parametrize("depth", [150, 700])
async def test_reasoning_that_no_workflow_could_read_back_is_a_malformed_reply(ask, depth):
    message = {"content": "Hi", "reasoning_details": [{"text": "deep"}]}
    body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]})
    answer = await ask(raw(200, body.replace('"deep"', "[" * depth + "]" * depth)), output=Reply)
    assert answer.fault.reason == "malformed_reply"


@pytest.mark.parametrize("piece", [" ", "<think></think>"])
def test_a_flood_before_the_answer_is_not_read_again_for_each_piece(monkeypatch, piece):
    read, shown, reader = [], [], live_text.without_reasoning
    monkeypatch.setattr(live_text, "without_reasoning", lambda t: read.append(len(t)) or reader(t))
    completion, live = Completion(), live_text.LiveText(shown.append)
    for each in [piece] * 1000 + ["Hi"]:
        completion.add(completion.text, each)
        live.update(completion)
    live.end(completion)
    assert "".join(shown).strip() == "Hi"
    assert sum(read) < 50 * completion.size
