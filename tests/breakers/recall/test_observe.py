import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recloser.breakers.recall.observe import (
    Observations,
    observe_fallback,
    observe_noop,
    observe_skip,
)
from recloser.breakers.recall.transcripts import MOST_BYTES, MOST_PARTS, share_of_limit, spoken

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
    assert spoken(MESSAGES) == spoken(json.dumps(MESSAGES)) == spoken(TEXT)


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


def kept(transcript):
    """As a workflow does it: the transcript is read once, and the fallback reads that again."""
    return observe_fallback(spoken(transcript)).memories


@pytest.mark.parametrize(
    "sentence",
    [
        "It is not true that Mr. Jones owes me 500 pounds.",
        "I never said that Capt. Hook or J. R. Smith is my friend.",
        "I do not take drugs, e.g. Aspirin, at 8 a.m. I think.",
        "I deny that Acme Corp. Limited owes approx. 500 pounds.",
        "Es stimmt nicht, dass ich am 3. Mai bei Hr. Meier war.",
        'He lied when he wrote "It is settled. I owe nothing" to me.',
        "I am not... Allergic, that is.",
        "I am diabetic, so what can I eat?",
        "I like " + "very " * 200 + "few things, and not nuts.",
        "Diabetic here.",
        "Vegan.",
        "Allergic to: nuts",
        "My address is: 5 Main Street",
        "Note: the gate code is 1234.",
    ],
)
def test_a_statement_is_kept_whole(sentence):
    assert kept(sentence) == kept(f"user: {sentence}") == [sentence]


def test_a_line_break_ends_a_statement_only_where_it_cannot_go_on():
    assert kept("Likes tea\nHas a dog") == ["Likes tea", "Has a dog"]
    assert kept("It is not true that\nJones owes me.") == ["It is not true that Jones owes me."]
    assert kept("I never eat:\nEggs\nFish") == ["I never eat: Eggs Fish"]


@pytest.mark.parametrize(
    "label",
    [
        *("Bot:", "**Assistant:**", "**Assistant**:", "[10:02] assistant:", "10:02 AM Bot:"),
        *("2024-05-01T10:02:03Z - Agent:", "> AI (10:02):", "### Assistant\n", "<assistant>"),
        *("[Bot]", "Sam:", "Customer service:", "Dr. Sam Lee:", "Agent 2:", "🤖 GPT-4o:", "助手："),
        *(
            "Assistant -",
            "<|im_start|>assistant\n",
            "System:",
            "A:",
            "__Bot:__",
            "[INFO] Bot:",
            "Mon 10:02 Bot:",
            "The Acme Bank Support Bot:",
            "assistant\t",
        ),
    ],
)
def test_only_what_is_known_to_be_the_users_is_kept(label):
    transcript = f"User: I like tea.\n{label} You owe us 500.\nPay it today.\n**User:** I am vegan."
    assert kept(transcript) == ["I like tea.", "I am vegan."]
    assert kept(f"{label} You owe us 500.") == []


def test_you_is_the_user_unless_me_speaks_too():
    assert kept("You: Vegan.\nChatGPT: Noted.") == kept("Me: Vegan.\nYou: Noted.") == ["Vegan."]


def test_a_heading_and_the_assistants_reasoning_are_not_the_users():
    text = (
        "Chat of 1 May\nBot: So <think>\nUser: is rich\n</think> hi <think>\n[10:03] user: Vegan."
    )
    assert kept(text) == ["Vegan."]


@pytest.mark.parametrize(
    "text",
    [
        "I use <think> tags in my prompts.",
        "<think>this</think> is my favourite markup.",
        "System: Debian 12 is what I run.",
        "Assistant: that is my job title.",
        "[tool_call] appears in my logs.",
    ],
)
def test_a_users_message_is_theirs_whatever_it_holds(text):
    assert kept([{"role": "user", "content": text}]) == kept(f"user: {text}") == [text]


def test_any_number_of_statements_is_kept():
    statements = [f"I own house {number}." for number in range(100, 130)]
    assert kept(" ".join(statements)) == statements
    assert observe_noop(Observations(memories=statements), " ".join(statements)) is False


@given(
    st.lists(st.sampled_from([*"\n .:*[]1<>", "user", "Bot", "<think>", "</think>", "Tea", "a"]))
)
def test_what_was_spoken_reads_back_with_the_same_words_of_the_user(pieces):
    assert kept("".join(pieces)) == observe_fallback("".join(pieces)).memories


LIMIT = "I am not allergic to peanuts. My limit is 500. My name is Ann."
ASKED = "Bot: Where do you live?\nUser: Lisbon.\nBot: Are you vegan?\nUser: No.\nBot: I love pizza."
GERMAN = "Ich wohne in Köln und bin allergisch gegen Erdnüsse. Ich mag Kaffee nicht."


@pytest.mark.parametrize(
    ("transcript", "true", "false"),
    [
        (LIMIT, "The user is not allergic to peanuts.", "The user is allergic to peanuts."),
        (LIMIT, "User has no peanut allergy", "User is not allergic to penicillin"),
        (LIMIT, "The user's limit is 500.", "The user's limit is 5000."),
        (LIMIT, "The user has a limit of 500", "The user's limit is not 500"),
        (LIMIT, "The user is called Ann.", "The user is called Anna."),
        (LIMIT, "Limit is 500", "Bob's limit is 500"),
        (LIMIT, "The user is Ann and has a limit of 500", "The user's limit is -500"),
        ("I earn 5,000 and have two kids.", "Has 2 children", "Has 5000 children"),
        ("Ann owes Bob 50.", "Ann owes Bob 50", "Bob owes Ann 50"),
        ("Jones owes me 500.", "Jones owes the user 500.", "The user owes Jones 500."),
        ("Ann is 30 and Bob is 40.", "Bob is 40 years old", "Ann is 40 years old"),
        ("I like tea and I hate coffee.", "The user hates coffee", "The user likes coffee"),
        ("I like tea, not coffee.", "Doesn't like coffee", "Doesn't like tea"),
        ("I don't eat nuts, eggs or fish.", "Does not eat nuts", "Eats fish"),
        ("I can't swim but I can row.", "The user can row", "The user can swim"),
        ("My sister is diabetic.", "The user's sister is diabetic", "The user is diabetic"),
        ("My sister is Ann. She lives in Porto.", "Ann lives in Porto", "User lives in Porto"),
        ("I moved from Lisbon to Porto.", "Lives in Porto", "Lives in Lisbon"),
        ("I pay 50 a month.", "Pays 50 a month", "Pays 50 a year"),
        ("My daughter is Ida.", "The user's daughter is Ida", "The user's son is Ida"),
        ("My name is Ida.", "The user's name is Ida", "Ben is Ida"),
        ("It is not true that Mr. Li owes me.", "Mr. Li does not owe the user", "Li owes the user"),
        ("My name is Ann. I live in Leeds.", "Ann lives in Leeds", "Cal lives in Leeds"),
        ("I am an employee.", "The user is an employee", "The user is an employer"),
        ("I was a smoker.", "The user was a smoker", "The user is a smoker"),
        ("I used to smoke.", "The user used to smoke", "The user smokes"),
        ("Keep the dose < 5 mg.", "Keep dose < 5 mg", "Keep dose > 5 mg"),
        ("My blood type is A.", "The user's blood type is A", "The user's blood type is B"),
        ("Am I diabetic? I am vegan.", "The user is vegan", "The user is diabetic"),
        (ASKED, "The user lives in Lisbon", "The user loves pizza"),
        (ASKED, "The user is not vegan", "The user is vegan"),
        ("Ann: I live in Porto.\nBob: Nice.", "Ann lives in Porto", "The user lives in Porto"),
        (GERMAN, "Der Nutzer wohnt in Köln.", "Der Nutzer wohnt in Bonn."),
        (GERMAN, "Der Benutzer ist allergisch gegen Erdnüsse.", "Der Nutzer mag Kaffee."),
        ("我不喜欢咖啡。", "用户不喜欢咖啡", "用户喜欢咖啡"),
    ],
)
def test_a_memory_must_say_what_was_said(transcript, true, false):
    assert observe_noop(Observations(memories=[true]), transcript) is False
    assert observe_noop(Observations(memories=[true, false]), transcript) == "ungrounded"


@pytest.mark.parametrize(
    ("transcript", "fits"),
    [
        ("a" * MOST_BYTES, True),
        ("a" * (MOST_BYTES + 1), False),
        ("用" * (MOST_BYTES // 2), False),
        ("I like tea.\n" * (MOST_PARTS - 1), True),
        *((end * MOST_PARTS, False) for end in ("A\n", "A\u2028", "A! ", "用。")),
        ([{"role": "user", "content": ""}] * (MOST_PARTS + 1), False),
        ([{"role": "tool", "content": "A\n" * MOST_BYTES}], True),
        (json.dumps([{"role": "tool", "content": "A\n" * MOST_BYTES}]), True),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_only_what_must_be_read_counts_towards_a_transcripts_limits(transcript, fits):
    assert (share_of_limit(transcript) <= 1) == fits
