"""Files that resemble another format must not be read as the wrong reply or the wrong text."""

import json

import pyarrow
import pytest
from pyarrow import parquet

from rnn7.data.readers import exports
from rnn7.data.readers.detection import conversations
from rnn7.data.reading import Reading
from rnn7.data.sources import locate
from rnn7.system.errors import BadInput
from tests.data.reading import lines, pairs, write
from tests.data.test_conversations import TEA, chat, discord, messenger
from tests.running import read

TWO_PAIRS = [*TEA, ("Cake?", "No.")]


@pytest.mark.parametrize(
    "text",
    [
        "prompt,rejected,chosen\nTea?,Go!,Gladly.\n",
        "Our ratings\nBy,Ann\nprompt,rejected,chosen\nTea?,Go!,Gladly.\n",
        "system,Question,Rejected answer,Chosen answer\nBe kind.,Tea?,Go!,Gladly.\n",
        "prompt,completion,label\nTea?,Go!,False\nTea?,Gladly.,True\n",
        "prompt,reply,weight\nTea?,Go!,0\nTea?,Gladly.,1\n",
        lines([{"instruction": "Tea?", "rejected_response": "Go!", "chosen_response": "Gladly."}]),
        lines([{"question": "Tea?", "response_rejected": "Go!", "response_chosen": "Gladly."}]),
    ],
)
def test_the_worse_reply_is_not_learnt(text):
    assert pairs(write("a.jsonl" if text[0] == "{" else "a.csv", text))[0] == TEA


def test_a_rejected_reply_is_not_read_as_the_answer_to_the_chosen_one():
    write("a.csv", "chosen,rejected,post\nGladly.,Go!,Tea?\n")
    with pytest.raises(BadInput, match="the chosen reply with --columns"):
        pairs("a.csv")
    assert pairs("a.csv", columns=("post", "chosen"))[0] == TEA


def test_replies_with_a_verdict_between_them_need_columns():
    write("a.jsonl", lines([{"q": "Tea?", "reply_a": "Go!", "reply_b": "Gladly.", "winner": "b"}]))
    write("a.csv", "q,reply_a,reply_b,winner\nTea?,Go!,Gladly.,b\n")
    for name in ("a.jsonl", "a.csv"):
        with pytest.raises(BadInput, match="'winner' seems to choose among reply_a, reply_b"):
            pairs(name)
        assert pairs(name, columns=("q", "reply_b"))[0] == TEA


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("episode,scene", "1,1 1,1 2,1 2,1"),
        ("Season,Episode", "1,1 1,1 2,1 2,1"),
        ("folder,dialogueID", "3,a 3,a 4,a 4,a"),
        ("ticket_id", "7 7 8 8"),
        ("id", "7 7 8 8"),
        ("turn", "1 2 1 2"),
        ("conversation,act", "7,ask ,tell 8,ask ,tell"),
    ],
)
def test_rows_of_different_conversations_are_never_paired(header, values):
    turns = ("Ann,Tea?", "Bo,Gladly.", "Ann,Cake?", "Bo,No.")
    rows = map(",".join, zip(values.split(), turns, strict=True))
    assert pairs(write("a.csv", "\n".join([f"{header},speaker,line_text", *rows])))[0] == TWO_PAIRS


def test_authors_and_their_texts_are_turns_only_if_the_user_says_so():
    write("a.csv", "AuthorID,Author,Date,Content\n1,Ann,2021-01-01,Tea?\n2,Bo,2021-01-02,Gladly.\n")
    with pytest.raises(BadInput, match="add --format turns"):
        pairs("a.csv")
    assert pairs("a.csv", format="turns")[0] == TEA


def test_a_speaker_may_be_the_number_zero():
    rows = [
        {"speaker": 0, "text": "Tea"},
        {"speaker": 0, "text": "now?"},
        {"speaker": 1, "text": "No."},
    ]
    parquet.write_table(pyarrow.Table.from_pylist(rows), "a.parquet")
    assert pairs("a.parquet")[0] == [("Tea now?", "No.")]


def encrypted(number, name, text, kind="text"):
    unsent = kind == "placeholder"
    return {"senderName": name, "timestamp": number, "text": text, "type": kind, "isUnsent": unsent}


def telegram(number, name, text, reply_to=None):
    kind = "message" if name else "service"
    return {"id": number, "type": kind, "from": name, "text": text, "reply_to_message_id": reply_to}


QUESTION, ANSWER = chat(("user", "Tea?"), ("assistant", "Gladly."))
MESSAGES = {
    "parts with content": [QUESTION | {"content": [{"type": "text", "content": "Tea?"}]}, ANSWER],
    "call in the text": [QUESTION, ANSWER | {"content": 'Gladly.<tool_call>{"a": 1}</tool_call>'}],
    "call as an item": [QUESTION, {"type": "function_call", "name": "brew"}, ANSWER],
    "call as a part": [QUESTION, {"role": "user", "parts": [{"functionResponse": {}}]}, ANSWER],
    "weight false": [QUESTION, ANSWER, QUESTION, ANSWER | {"weight": False}],
    "encrypted messenger": [
        encrypted(1, "A", "Tea?"),
        encrypted(2, "B", "User unsent a message", "placeholder"),
        encrypted(3, "A", "", "media"),
        encrypted(4, "B", "Gladly."),
    ],
    "messenger notices": [
        messenger(1, "Ann", "Tea?"),
        messenger(2, "Cy", "Cy joined the group."),
        messenger(3, "Cy", "Cy hat Di hinzugefügt.") | {"users": [{"name": "Di"}]},
        messenger(4, "Cy", "This poll is no longer available."),
        messenger(5, "Bo", "Gladly."),
    ],
    "reply to a photo": [
        telegram(1, "A", "Tea?"),
        telegram(2, "B", "Gladly."),
        telegram(3, "C", ""),
        telegram(4, "A", "What a cat!", reply_to=3),
    ],
    "forum topic": [
        telegram(1, "C", "Elsewhere"),
        telegram(2, None, ""),
        telegram(3, "A", "Tea?", reply_to=2),
        telegram(4, "B", "Gladly.", reply_to=2),
    ],
    "reddit": [
        {"id": "a", "parent_id": "t3_x", "author": "A", "body": "Tea?"},
        {"id": "b", "parent_id": "t1_a", "author": "B", "body": "Gladly."},
        {"id": "c", "parent_id": "t1_a", "author": "C", "body": "[deleted]"},
        {"id": "d", "parent_id": "t1_c", "author": "D", "body": "How rude."},
    ],
}


@pytest.mark.parametrize("name", MESSAGES)
def test_only_a_message_that_answers_another_is_a_reply(name):
    assert pairs(write("a.json", json.dumps({"messages": MESSAGES[name]})))[0] == TEA


def test_discord_keeps_its_channels_apart_and_shows_mentions_as_names():
    mentions = [{"id": "12", "username": "ann"}]
    messages = [
        discord(4, "D", "No.", 0, channel_id="8"),
        discord(3, "B", "Gladly <@12> <:cup:34>", 0, channel_id="9", mentions=mentions),
        discord(2, "C", "Cake?", 0, channel_id="8"),
        discord(1, "A", "Tea?", 0, channel_id="9"),
    ]
    examples = pairs(write("a.json", json.dumps(messages)))[0]
    assert examples == [("Cake?", "No."), ("Tea?", "Gladly @ann :cup:")]


def test_the_advice_for_a_discord_package_works_on_the_whole_package():
    messages = [{"ID": 1, "Timestamp": "2021-01-01 10:00:00", "Contents": "Tea?"}]
    write("package/messages/c1/messages.json", json.dumps(messages))
    write("package/messages/c1/channel.json", '{"id": "1", "recipients": ["2", "3"]}')
    with pytest.raises(BadInput, match="--task lm --columns Contents"):
        pairs("package")
    corpus = read("--data package --task lm --columns Contents --validFraction 0")
    assert len(corpus.train) == 5 and "channel.json" in "".join(corpus.description.notes)


@pytest.mark.parametrize("name", ["messages.json", "messages.csv"])
def test_a_discord_package_is_reported_as_one_sided(name):
    as_json = json.dumps([{"ID": 1, "Timestamp": "2021-01-01", "Contents": "Tea?"}])
    write(name, "ID,Timestamp,Contents\n1,2021-01-01,Tea?\n" if "csv" in name else as_json)
    reading = Reading()
    list(conversations(locate(name), reading))
    assert reading.report.unused_files == {name: exports.ONLY_OWN_MESSAGES}


def test_not_every_id_of_a_conversation_has_a_digit():
    keyed = dict(zip(("a1", "fe", "b2"), [*TWO_PAIRS, *TEA], strict=True))
    assert pairs(write("a.json", json.dumps(keyed)))[0] == [*TWO_PAIRS, *TEA]


def cues(*texts):
    return "".join(
        f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{text}\n\n" for n, text in enumerate(texts, 1)
    )


@pytest.mark.parametrize(
    "text",
    [
        cues("Ann Lee: Tea, or", "Ann Lee: some hot soup?", "Bo: Note: both."),
        cues("[S_0]: Tea, or", "[S_0]: some hot soup?", "[S_1]: Note: both."),
        cues("Tea,", "or", "some", "hot soup?", "Note: both."),
        "Ann (00:01):\nTea, or some hot soup?\n\nBo (00:05): Note: both.\n",
    ],
)
def test_names_and_times_stay_out_of_whole_sentences(text):
    assert pairs(write("a.txt", text))[0] == [("Tea, or some hot soup?", "Note: both.")]


@pytest.mark.parametrize(
    "line",
    [
        "Scene: A porch",
        "[Scene 2]",
        "<start of conversation 4>",
        "[END]",
        "<|endoftext|>",
        "Dialogue 2: At home",
    ],
)
def test_a_heading_or_marker_separates_conversations(line):
    write("a.txt", f"Ann: Tea?\nBo: Gladly.\n{line}\nAnn: Cake?\nBo: No.\n")
    assert pairs("a.txt")[0] == TWO_PAIRS


def test_a_name_may_have_its_own_line():
    write("a.txt", "Ann:\nTea,\nor soup?\n\nBo:\nGladly.\n")
    assert pairs("a.txt")[0] == [("Tea, or soup?", "Gladly.")]


@pytest.mark.parametrize("start", ["{} - ", "{}> ", "Jan 2, 2021, 10:00 AM - {}: "])
def test_names_in_an_unknown_layout_are_not_taken_for_text(start):
    write("a.txt", f"{start.format('Ann')}Tea?\n{start.format('Bo')}Gladly.\n" * 3)
    with pytest.raises(BadInput, match="no format that rnn7 knows"):
        pairs("a.txt")


@pytest.mark.parametrize(("source", "target"), [("modern", "original"), ("en", "tpi"), ("x", "y")])
def test_parallel_files_of_any_name_are_not_read_as_transcripts(source, target):
    write(f"corpus/train.{source}", "Tea?\nCake?\nTea?\n")
    write(f"corpus/train.{target}", "Gladly.\nNo.\nGladly.\n")
    for path in ("corpus", f"corpus/train.{target}"):
        with pytest.raises(BadInput, match=f"--languages {source},{target}"):
            pairs(path)
    assert pairs("corpus", languages=(source, target))[0] == [*TWO_PAIRS, *TEA]


def test_capitals_separate_the_words_of_a_file_name():
    for name in ("trainSrc", "trainTgt", "testSrc", "testTgt"):
        write(f"corpus/{name}.txt", f"{name}\n")
    corpus = read("--data corpus --validFraction 0")
    assert (len(corpus.train), len(corpus.splits["test"])) == (1, 1)


def test_chats_named_like_languages_are_not_translations():
    for name in (
        "chats/with_al.txt",
        "chats/with_de.txt",
        "chats/with_jo.txt",
        "chats/with_mr.txt",
    ):
        write(name, "1/2/21, 9:00 - A: Tea?\n1/2/21, 9:01 - B: Gladly.\n")
    assert pairs("chats")[0] == TEA * 4


def test_a_test_split_within_a_json_file_is_not_trained_on():
    tea, cake = ([{"prompt": prompt, "reply": reply}] for prompt, reply in TWO_PAIRS)
    with pytest.raises(BadInput, match="holds the splits train, test; save each"):
        pairs(write("a.json", json.dumps({"train": tea, "test": cake})))
    assert pairs(write("a.json", json.dumps({"train": tea, "test": []})))[0] == TEA


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_reasoning_before_a_reply_is_not_the_reply(name):
    reply = "<think>\nThey ask about tea.\n</think>\n\nGladly."
    as_json = lines([{"messages": [QUESTION, ANSWER | {"content": reply}]}])
    examples, reading = pairs(write(name, f'q,a\nTea?,"{reply}"\n' if "csv" in name else as_json))
    assert examples == TEA and reading.report.skipped == {"reasoning before a reply": 1}
