"""Only what people wrote is learnt, and nothing that an app or a service added."""

import json
import unicodedata
import zipfile

import pytest

from rnn7.system.errors import BadInput
from tests.data.reading import lines, pairs, table, write
from tests.running import read

TEA = [("Tea?", "Gladly.")]


def chatgpt(*contents, **first_reply_keys):
    """Makes an export that has a user's question and then these messages of the assistant."""
    turns = [("user", text("Tea?")), *(("assistant", content) for content in contents)]
    nodes = {
        str(n): {"parent": str(n - 1), "message": {"author": {"role": role}, "content": content}}
        for n, (role, content) in enumerate(turns, 1)
    }
    nodes["2"]["message"] |= first_reply_keys
    return json.dumps([{"mapping": {"0": {"parent": None, "message": None}} | nodes}])


def text(words):
    return {"content_type": "text", "parts": [words]}


def test_chatgpts_reasoning_and_hidden_messages_are_left_out():
    thoughts = {"content_type": "thoughts", "thoughts": [{"summary": "Hm", "content": "Why not"}]}
    recap = {"content_type": "reasoning_recap", "content": "Thought for 4 seconds"}
    assert pairs(write("a.json", chatgpt(thoughts, recap, text("Gladly."))))[0] == TEA
    hidden = {"is_visually_hidden_from_conversation": True}
    assert pairs(write("a.json", chatgpt(text("Hm"), text("Gladly."), metadata=hidden)))[0] == TEA


@pytest.mark.parametrize(
    "reply",
    [
        "Try Assam. \ue200cite\ue202turn0search1\ue202turn0news2\ue201",
        "Try Assam 【13†source】【4:0†teas.pdf】.",
        "\ue203Try Assam.\ue204:contentReference[oaicite:0]{index=0}",
        'Try \ue200entity\ue202["food", "Assam", "a black tea"]\ue201.',
        "Try \ue200url\ue202Assam\ue202https://example.com\ue201.",
    ],
)
def test_citation_marks_are_removed_and_the_words_in_them_are_kept(reply):
    assert pairs(write("a.json", chatgpt(text(reply))))[0] == [("Tea?", "Try Assam.")]


def test_only_the_chats_of_chatgpts_export_are_read():
    files = {
        "conversations-000.json": chatgpt(text("Gladly.")),
        "conversations-001.json": chatgpt(text("【Gladly】")),
        "chat.html": "<html>\n<body></body>\n</html>",
        "message_feedback.json": '[{"user_id": "u", "content": "{}"}]',
        "uploads/test.csv": "prompt,reply\nNot,this\n",
    }
    with zipfile.ZipFile("export.zip", "w") as archive:
        for name, content in files.items():
            archive.write(write(f"export/{name}", content), name)
    for path in ("export", "export.zip"):
        assert pairs(path)[0] == [*TEA, ("Tea?", "【Gladly】")]
    assert "export.zip/chat.html" in "".join(read("--data export.zip").description.notes)


@pytest.mark.parametrize(
    ("sent", "caption"),
    [
        ("My Contact.vcf (file attached)", ""),
        ("Mój kontakt.vcf (załączony plik)", ""),
        ("Tea list.pdf (file attached)\nTea list", ""),
        ("Lista herbat.pdf (załączony plik)\nLista herbat.pdf", ""),
        ("AUD-20210102-WA0001. (file attached)", ""),
        ("POLL:\nTea?\nOPTION: Yes (1 vote)", ""),
        ("IMG-20210102-WA0001.jpg (file attached)\nMy\npot.", "My pot. "),
        ("\u200eIMG-20210102-WA0001.jpg (Datei angehängt)\nMy pot.", "My pot. "),
        ("<Media omitted>\nMy pot. <This message was edited>", "My pot. "),
        ("See tea.com or pot.org (both good)", "See tea.com or pot.org (both good) "),
        ("Gut <Diese Nachricht wurde bearbeitet.>", "Gut "),
        ("So: <Se editó este mensaje.>", "So: "),
        ("Use <input editable>", "Use <input editable> "),
    ],
)
def test_whatsapp_on_android_keeps_captions_without_attachments_or_tags(sent, caption):
    turns = ["Ann: Tea?", f"Bo: {sent}", "Bo: Gladly."]
    write("a.txt", "".join(f"02.01.21, 12:30 - {turn}\n" for turn in turns))
    assert pairs("a.txt")[0] == [("Tea?", f"{caption}Gladly.")]


@pytest.mark.parametrize(
    ("sent", "caption"),
    [
        ("My: pot. \u200eimage omitted", "My: pot. "),
        ("My\npot. \u200e<Anhang: 00000012-PHOTO-2021.jpg>", "My pot. "),
        ("My pot. <attached: 00000012-PHOTO-2021.jpg>", "My pot. "),
        ("\u200e<attached: 00000012-My Contact.vcf>", ""),
        ("Tea list.pdf • \u200e2 pages \u200edocument omitted", ""),
        ("Tea list \u200e<attached: 00000012-Tea list.odt>", ""),
    ],
)
def test_whatsapp_on_ios_keeps_captions_without_attachments(sent, caption):
    stamp = "[02.01.21, 12:30:00]"
    write("a.txt", f"{stamp} Ann: Tea?\n\u200e{stamp} Bo: {sent}\n{stamp} Bo: Gladly.\n")
    assert pairs("a.txt")[0] == [("Tea?", f"{caption}Gladly.")]


def test_an_edit_on_instagram_replaces_the_original_message():
    turns = [
        ("Ann", "Tea?"),
        ("Bo", "Galdly"),
        ("Ann", "Milk?"),
        ("Bo", "Gladly. (edited)"),
        ("Bo", "A drop. (edited)"),
    ]
    messages = [
        {"sender_name": name, "timestamp_ms": 1_700_000_000_000 + 5000 * n, "content": words}
        for n, (name, words) in enumerate(turns)
    ]
    write("a.json", json.dumps({"messages": messages[::-1]}))
    assert pairs("a.json")[0] == [*TEA, ("Gladly.", "Milk?"), ("Milk?", "A drop.")]


@pytest.mark.parametrize(
    "cues",
    [
        "WEBVTT\n\n00:01.000 --> 00:02.000\nIs it room\n12\n\n"
        "7\n00:03.000 --> 00:04.000\nNo,<00:03.100> room<00:03.200>\n14\n",
        "1\n00:00:01,000 --> 00:00:02,000\nIs it room\n12\n\n"
        "2\n00:00:03,000 --> 00:00:04,000\nNo, room\n14\n",
    ],
)
def test_a_cue_may_end_in_a_line_of_digits(cues):
    assert pairs(write("a.txt", cues))[0] == [("Is it room 12", "No, room 14")]


PAGE = '<div class="markdown prose w-full">{}</div>'
CODE = (
    "<pre><div><div><span>html</span><button><svg></svg>Copy code</button></div>"
    "<div><code>&lt;<span>b</span>&gt;Hi&lt;/b&gt;</code></div></div></pre>"
)


@pytest.mark.parametrize(
    ("prompt", "reply", "expected"),
    [
        ("Tea?", PAGE.format("<p>Tea &amp; <em>cake</em>.</p><p>Now.</p>"), "Tea & cake. Now."),
        ("How?", PAGE.format('<ol start="2"><li>Boil</li><li>Pour</li></ol>'), "2. Boil 3. Pour"),
        ("Bold?", PAGE.format(f"<code>&lt;b&gt;</code>:{CODE}"), "`<b>`: ``` <b>Hi</b> ```"),
        ("Tea?", "<p>Gladly.</p>", "Gladly."),
        ("Say it in HTML", "<p>Gladly.</p>", "<p>Gladly.</p>"),
        (PAGE.format("Why?"), "Close the <div> with </div>.", "Close the <div> with </div>."),
    ],
)
def test_sharegpts_page_is_read_as_text_but_intended_html_is_kept(prompt, reply, expected):
    turns = [{"from": "human", "value": prompt}, {"from": "gpt", "value": reply}]
    assert pairs(write("a.jsonl", lines([{"conversations": turns}])))[0] == [(prompt, expected)]


@pytest.mark.parametrize(
    ("separator", "stop"),
    [("\n\n###\n\n", " END"), (" ->", "\n"), ("", " END"), ("\n\n===\n\n", "###")],
)
def test_an_ending_is_removed_only_if_the_whole_file_has_it(separator, stop):
    turns = [("Close the block", "BEGIN x; END"), ("A heading?", "### Tea"), *TEA]
    rows = [(prompt + separator, f" {reply}{stop}") for prompt, reply in turns]
    write("data/a.jsonl", lines({"prompt": a, "completion": b} for a, b in rows))
    write("data/b.csv", table([("prompt", "completion"), *rows]))
    write("data/c.csv", table([("prompt", "completion"), *turns]))
    assert pairs("data", context=2)[0] == turns * 3


def test_endings_are_judged_file_by_file_even_if_the_path_has_a_comma():
    write("old, new/a.jsonl", lines([{"prompt": "Tea?", "completion": "Gladly."}]))
    write("old, new/b.jsonl", lines([{"prompt": "Tea? ->", "completion": "Gladly."}]))
    assert pairs("old, new")[0] == TEA * 2


def test_a_history_comes_before_its_prompt_and_is_learnt_once():
    history = {"history": [["Tea?", "Gladly."]]}
    write("a.jsonl", lines([{"instruction": "Milk?", "input": "", "output": "No."} | history]))
    examples, reading = pairs("a.jsonl", context=3)
    assert examples == [*TEA, ("Tea?", "Gladly.", "Milk?", "No.")]
    assert not reading.report.unused_columns
    first = {"prompt": "Tea?", "response": "Gladly.", "history": []}
    write("b.jsonl", lines([first, {"prompt": "Milk?", "response": "No."} | history]))
    assert pairs("b.jsonl", context=3)[0] == examples


@pytest.mark.parametrize(
    ("last_lines", "expected"),
    [
        ("Ann: Me too?\nBot: Yes.", [*TEA, ("Me too?", "Yes.")]),
        ("Supervisor: Hurry.", TEA),
        ("Ann: Hi.\nUser: Tea?\nBot: Gladly.\nAnn: Bye.", TEA * 2),
        ("Step 1: Boil.\nNote: Hot.", [("Tea?", "Gladly. Step 1: Boil. Note: Hot.")]),
        ("Assam: Strong.", [("Tea?", "Gladly. Assam: Strong.")]),
    ],
)
def test_a_third_speaker_is_told_from_a_heading(last_lines, expected):
    write("a.txt", "User: Tea?\nBot: Gladly.\n" * 3 + last_lines)
    examples, reading = pairs("a.txt", format="speakers")
    assert examples == TEA * 2 + expected
    assert ("the message above" in "".join(reading.notes())) == ("Assam" in last_lines)


def test_a_name_is_the_same_however_its_accents_are_stored():
    composed, decomposed = (unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD"))
    turns = [("राम", "Tea?"), (composed, "Yes,"), (decomposed, "gladly."), ("राम", "Good.")]
    write("a.txt", "".join(f"{name}: {words}\n" for name, words in turns))
    write("a.jsonl", lines({"speaker": name, "text": words} for name, words in turns))
    for file in ("a.txt", "a.jsonl"):
        assert pairs(file, reply_as=decomposed)[0] == [("Tea?", "Yes, gladly.")]


@pytest.mark.parametrize(
    ("names", "flags", "expected"),
    [
        ("train.de train.en test.de", "--languages de,en", "test.en is missing"),
        ("train.de train.en", "--languages fr,it", "against train.de, train.en"),
        ("train.de train.en", "--format parallel", "--languages en,de"),
        ("cats.txt dogs.txt", "--format parallel", "--languages cats,dogs"),
        ("train.src", "--format parallel", "other half"),
    ],
)
def test_a_refusal_of_parallel_files_advises_no_flag_that_was_given(names, flags, expected):
    for name in names.split():
        write(f"corpus/{name}", "a\nb\nc\n")
    with pytest.raises(BadInput, match=expected) as refusal:
        read(f"--data corpus {flags}")
    assert flags.split()[0] not in str(refusal.value)
