import pytest

from recloser.breakers.observe import (
    Observations,
    observe_fallback,
    observe_noop,
    observe_skip,
    spoken,
)

TEXT = """system: Be kind.
user: Hello! I moved to   Lisbon in May. Can you update my address?
tool_result: {
  "status": "done"
}
assistant: <tool_call>{"name": "update"}</tool_call>Your address is updated."""
MESSAGES = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": "Hello! I moved to Lisbon in May.\nCan you update my address?"},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
    {"role": "tool", "tool_call_id": "1", "content": "done"},
    {"role": "assistant", "content": [{"type": "text", "text": "Your address is updated."}]},
]


@pytest.mark.parametrize(
    "transcript",
    [
        "",
        " \n\u200b\t",
        [],
        MESSAGES[2:4],
        [{}, None, {"role": "user", "content": " "}],
        "user:\nassistant: ...",
        "[tool_call] search(q=1)\n[Tool result: 3 rows]",
        'Tool (search): [\n  {"id": 1}\n]',
        "<tool_result id='1'>\nmany\nrows\n</tool_result> <tool_use/>",
        "assistant: <tool_call>cut off",
    ],
)
def test_a_transcript_of_noise_is_skipped(transcript):
    assert observe_skip(transcript) == "empty_transcript"


@pytest.mark.parametrize("transcript", ["Tools are in the shed", "好", "<tool_use/> Hello", TEXT])
def test_any_speech_is_observed(transcript):
    assert observe_skip(transcript) is False


def test_text_and_messages_read_alike():
    assert spoken(TEXT) == (
        "user: Hello! I moved to Lisbon in May. Can you update my address?\n"
        "assistant: Your address is updated."
    )
    assert spoken(MESSAGES) == spoken(TEXT)


@pytest.mark.parametrize(
    ("memories", "reason"),
    [
        (["The user lives in Lisbon."], False),
        ([], "null_output"),
        (["Moved to Lisbon", "..."], "null_output"),
        ([spoken(TEXT)], "echo"),
        (["Lisbon " * 100], "prose"),
        (["Moved to Lisbon", "The user has a dog."], "ungrounded"),
    ],
)
def test_memories_must_be_short_and_come_from_the_transcript(memories, reason):
    assert observe_noop(Observations(memories=memories), MESSAGES) == reason


def test_a_stated_nothing_to_remember_is_a_success():
    assert observe_noop(Observations(memories=[], nothing_to_remember=True), TEXT) is False


def test_the_fallback_keeps_the_users_statements():
    assert observe_fallback(MESSAGES * 2).memories == ["I moved to Lisbon in May."]
    assert observe_fallback("我住在北京。你呢？").memories == ["我住在北京。"]
    assert observe_fallback("").nothing_to_remember
