"""Users' own chat files are either read correctly or refused."""

import itertools
import json
import os
import re
from pathlib import Path

import pytest

from rnn7.system.errors import BadInput
from rnn7.tasks.registry import TASKS
from tests.data.reading import lines, pairs, table, write
from tests.running import FIXTURES, read

INPUTS = FIXTURES / "inputs"
TEA = [("Tea?", "Gladly.")]
KETTLE = [
    ("The kettle is hot.", "Der Kessel ist heiß."),
    ("My boat is green.", "Mein Boot ist grün."),
    ("We ate plums.", "Wir aßen Pflaumen."),
]


def chain(*turns):
    return list(itertools.pairwise(turns))


EXPECTED = {
    "parallel_onmt": KETTLE,
    "parallel_onmt/tgt-train.txt": KETTLE,
    "stray_cr": [
        ("red apple", "roter Apfel"),
        ("green pear", "gruene Birne"),
        ("blue plum", "blaue Pflaume"),
    ],
    "speakers.txt": chain("Is the oven on?", "Not yet. Shall I light it?", "Please do."),
    "whatsapp.txt": chain("Did the seeds come?", "Yes beans and leeks", "Lovely"),
    "film.srt": chain(
        "Where is the ladder?", "Behind the shed, under the tarp.", "Fetch it, please."
    ),
    "equals.txt": [("Is it raining?", "Only a little."), ("Who has the key?", "The porter does.")],
    "sharegpt_tools.json": [("How deep is the pond?", "Two metres.")],
    "preference.json": [("Name a tree.", "Larch."), ("And a bird?", "Wren.")],
    "labelled.csv": [("my disk is full", "empty the bin")],
    "with_sheet": [*TEA, ("Cake?", "No thanks.")],
    "intents.json": [
        (a, b) for a in ("When do you open?", "Opening time?") for b in ("At nine.", "Nine sharp.")
    ]
    + [("So long", "Mind the step."), ("Cheerio", "Mind the step.")],
    "telegram.json": TEA,
    "messenger.json": TEA,
    "keyed_nested.json": [("Hello Any soup?", "Lentil."), ("Nice hat.", "Thanks.")],
    "tree.jsonl": [("Name a tree.", "Larch."), ("Name a tree.", "Rowan.")],
    "turn_rows.csv": [*TEA, ("Where is my hat?", "On the peg.")],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_each_kind_of_file_gives_its_pairs(name):
    assert pairs(INPUTS / name)[0] == EXPECTED[name]


def test_a_quoted_cell_may_have_any_number_of_lines():
    examples = pairs(INPUTS / "longcell.csv")[0]
    assert len(examples) == 11 and examples[-1][1].count("f(a, b)") == 250


def test_translations_need_their_languages_and_equal_line_counts():
    for path in ("parallel_lang", "parallel_lang/train.de"):
        with pytest.raises(BadInput, match="--languages en,de"):
            pairs(INPUTS / path)
        assert pairs(INPUTS / path, languages=("en", "de"))[0] == KETTLE
    for language, text in {"en": "a\nb\n", "pt-BR": "c\nd\n", "fr": "e\n"}.items():
        write(f"news/{language}/v7.txt", text)
    examples, reading = pairs("news", languages=("pt-BR", "en"))
    assert examples == [("c", "a"), ("d", "b")] and list(reading.report.unused_files) == [
        "news/fr/v7.txt"
    ]
    with pytest.raises(BadInput, match=r"line 2: .* no such line"):
        pairs("news", languages=("en", "fr"))
    with pytest.raises(BadInput, match="but for en and ja"):
        pairs("news", languages=("en", "ja"))


@pytest.mark.parametrize(
    "stamp",
    [
        "31/12/20, 23:5{} - ",
        "12/31/20, 11:5{}\u202fPM - ",
        "2020-12-31, 11:5{} p.\xa0m. - ",
        "31.12.20, 23:5{} - ",
        "31/12/2020 23.5{} - ",
        "[31.12.20, 23:5{}:07] ",
        "[12/31/20, 11:5{}:07 PM] ",
        "[2020/12/31 下午11:5{}:07] ",
        "[23:5{}, 31/12/2020] ",
    ],
)
def test_whatsapp_is_read_in_any_locale_without_its_notices(stamp):
    entries = [
        "Ann added Bo",
        'Ann changed the subject to "Plan: tea"',
        "Ann: Tea at 5: or 6?\n\nOr: never",
        "Bo: <Media omitted>",
        "Bo: \u200eBild weggelassen",
        "Bo: This message was deleted",
        "\u202a+1 555 0100\u202c: Gladly. <This message was edited>",
    ]
    write("chat.txt", "".join(f"{stamp.format(n)}{entry}\n" for n, entry in enumerate(entries)))
    assert pairs("chat.txt")[0] == [("Tea at 5: or 6? Or: never", "Gladly.")]


def discord(number, name, text, kind="Default", **extra_keys):
    time = f"2021-01-01T10:00:0{number}.5+01:00"
    return {
        "id": str(number),
        "type": kind,
        "timestamp": time,
        "content": text,
        "author": {"name": name},
    } | extra_keys


def messenger(number, name, text):
    return {"sender_name": name, "timestamp_ms": 1_600_000_000_000 + number, "content": text}


def chat(*turns):
    return [{"role": role, "content": text} for role, text in turns]


CALL = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
LAYOUTS = {
    "exporter": {
        "guild": {"name": "x"},
        "messages": [
            discord(1, "A", "Tea?"),
            discord(2, "C", "Joined.", "GuildMemberJoin"),
            discord(3, "B", "Gladly."),
        ],
    },
    "discord, newest first": [discord(2, "B", "Gladly.", 19), discord(1, "A", "Tea?", 0)],
    "messenger": {
        "messages": [
            messenger(3, "Bo", "Bo sent an attachment."),
            messenger(2, "Bo", "Gladly."),
            messenger(1, "A", "Tea?"),
        ]
    },
    "telegram account": {
        "contacts": {"list": [{"first_name": "Bo", "date": "2020"}]},
        "chats": {
            "list": [
                {
                    "messages": [
                        {
                            "id": 1,
                            "type": "message",
                            "from": "A",
                            "text": ["T", {"type": "bold", "text": "ea"}, "?"],
                        },
                        {
                            "id": 2,
                            "type": "message",
                            "from": "B",
                            "text": "News",
                            "forwarded_from": "C",
                        },
                        {"id": 3, "type": "message", "from": "B", "text": "Gladly."},
                    ]
                }
            ]
        },
    },
    "openai tools": {
        "messages": [*chat(("user", "Tea?")), CALL, *chat(("tool", "{}"), ("assistant", "Gladly."))]
    },
    "typed parts": chat(
        ("user", [{"type": "text", "text": "Tea?"}]),
        ("assistant", [{"type": "tool_use", "name": "x"}]),
        ("user", [{"type": "tool_result", "content": "7"}]),
        ("assistant", [{"type": "reasoning", "value": "Hm"}, {"type": "text", "value": "Gladly."}]),
    ),
    "weight 0": [
        {"messages": [*chat(("user", "Go")), {"role": "assistant", "content": "No!", "weight": 0}]},
        {"messages": chat(("user", "Tea?"), ("assistant", "Gladly."))},
    ],
    "preference texts": [{"prompt": "Tea?", "chosen": "Gladly.", "rejected": "No!"}],
    "preference chats": [
        {"prompt": "Tea?", "chosen": chat(("user", "Tea?"), ("assistant", "Gladly."))}
    ],
    "preference in one text": [{"chosen": "\n\nHuman: Tea?\n\nAssistant: Gladly."}],
    "prompt and completion": [
        {
            "prompt": chat(("system", "Hm"), ("user", "Tea?")),
            "completion": chat(("assistant", "Gladly.")),
        }
    ],
    "flat tree": [
        {"message_id": "b", "parent_id": "a", "role": "assistant", "text": "Gladly."},
        {"message_id": "a", "parent_id": None, "role": "prompter", "text": "Tea?"},
    ],
    "mapping": [
        {
            "mapping": {
                "root": {"message": None, "parent": None},
                "b": {
                    "message": {"author": {"role": "assistant"}, "content": {"parts": ["Gladly."]}},
                    "parent": "a",
                },
                "a": {
                    "message": {"author": {"role": "user"}, "content": {"parts": ["Tea?"]}},
                    "parent": "root",
                },
            }
        }
    ],
    "agents": {
        "t_1": {
            "content": [
                {"message": "Tea?", "agent": "agent_1"},
                {"message": "Gladly.", "agent": "agent_2"},
            ]
        }
    },
    "log": {
        "A1.json": {
            "goal": {"message": ["Book", "it"]},
            "log": [{"text": "Tea?"}, {"text": "Gladly."}],
        }
    },
    "system replies": [
        {
            "turns": [
                {"speaker": "USER", "utterance": "Tea?"},
                {"speaker": "SYSTEM", "utterance": "Gladly."},
                {"speaker": "USER", "utterance": "Good"},
            ]
        }
    ],
    "ids to turns": {"d1": ["Tea?", "Gladly."]},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_of_json_gives_its_one_pair(name):
    assert pairs(write("a.json", json.dumps(LAYOUTS[name], indent=1)))[0] == TEA


def test_messenger_text_is_decoded_and_an_explicit_reply_finds_its_prompt():
    garbled = "Café? 🙂".encode().decode("latin-1")
    write(
        "a.json", json.dumps({"messages": [messenger(2, "B", "Oui"), messenger(1, "A", garbled)]})
    )
    assert pairs("a.json")[0] == [("Café? 🙂", "Oui")]
    reply = discord(3, "C", "Gladly.", "Reply", reference={"messageId": "1"})
    write("b.json", json.dumps([discord(1, "A", "Tea?"), discord(2, "B", "Late!"), reply]))
    assert pairs("b.json")[0] == [("Tea?", "Late!"), *TEA]


@pytest.mark.parametrize(
    "text",
    [
        "Ann: Tea?\n\nBob: Gladly.\n",
        "Chat 1\n[They sit]\nANN (softly): Tea?\n(laughs)\nDr. Bob:\tGladly.\n",
        "**User:** Tea?\n**Bot:** Gladly.\n**User:** Good.\n",
        "Ann:\nTea?\n\nBob:\nGladly.\n\n--- next ---\nAnn:\nAlone.\n\n===\nBob:\nToo.",
        "WEBVTT\n\nNOTE x\n\nfirst\n00:01.000 --> 00:02.000\n<v Ann>Tea?</v>\n\n"
        "second\n00:03.000 --> 00:04.000 line:0\n<v Bob>Gladly.",
        "1\n00:00:01,000 --> 00:00:02,000\n[music]\n\n"
        "2\n00:00:03,000 --> 00:00:04,000\n- Tea?\n- BOB: Gladly.\n",
    ],
)
def test_names_headings_and_directions_stay_out_of_the_turns(text):
    assert pairs(write("a.txt", text))[0] == TEA


def test_format_flag_overrides_detection():
    assert pairs(INPUTS / "equals.txt", format="transcript")[0][1] == ("Only a little.", "===")
    assert pairs(INPUTS / "speakers.txt", format="transcript")[0][0][0] == "Mira: Is the oven on?"
    write("a.tsv", "x\tAnn\tTea?\nx\tBob\tGladly.\n")
    write("a.csv", table([("wer", "was"), ("Ann", "Tea?"), ("Bob", "Gladly.")]))
    assert pairs("a.tsv", format="turns", columns=("2", "3"))[0] == TEA
    assert pairs("a.csv", format="turns", columns=("wer", "was"))[0] == TEA
    assert len(
        read(f"--task lm --data {INPUTS}/text.csv --format text --validFraction 0").train
    ) == len((INPUTS / "text.csv").read_text())
    with pytest.raises(BadInput, match="--task lm takes one of"):
        read(f"--task lm --data {INPUTS}/film.srt --format subtitles")


def test_replies_are_the_assistants_unless_another_speaker_is_named():
    support = INPUTS / "support.jsonl"
    counts = [len(pairs(support, reply_as=name)[0]) for name in (None, "all", "User")]
    assert counts == [7, 10, 3]
    assert pairs(INPUTS / "speakers.txt", reply_as="mira")[0] == [
        ("Not yet. Shall I light it?", "Please do.")
    ]
    with pytest.raises(BadInput, match=r"its speakers are Mira \(2\), Olek \(1\)"):
        pairs(INPUTS / "speakers.txt", reply_as="Ann")


def test_a_prompt_holds_the_newest_turns_that_fit_in_training_and_in_a_chat():
    write("a.txt", "One two\nb\nc\nd e f g h i\nj\n")
    corpus = read("--data a.txt --context 3 --maxLength 5")
    prompts = ["one two", "one two <eos> b", "b <eos> c", "d e f g h"]
    assert corpus.description.preview[::2] == [f"> {prompt}" for prompt in prompts]
    turns = Path("a.txt").read_text().splitlines()
    for count, expected in enumerate(prompts, 1):
        ids = TASKS["dialog"].prompt_ids(corpus.preprocessor, "\n".join(turns[:count]))
        assert corpus.preprocessor.vocabulary.show(ids) == expected


def test_a_long_chat_is_cut_at_pauses_and_no_part_is_in_two_splits():
    stamps = [f"{day}/1/21, 9:{minute:02}" for day in range(1, 11) for minute in range(60)]
    write("a.txt", "".join(f"{stamp} - {'AB'[n % 2]}: m{n}\n" for n, stamp in enumerate(stamps)))
    corpus = read("--data a.txt --validFraction 0.2 --context 4 --saveData saved")
    assert (len(corpus.train), len(corpus.splits["valid"])) == (8 * 59, 2 * 59)
    train, valid = (
        set(re.findall(r"m\d+", Path(f"saved/{name}.jsonl").read_text()))
        for name in ("train", "valid")
    )
    assert not train & valid


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train/2023/a valid/2023/a test/2023/a", "1 1 1"),
        ("train/test_ride test/train_ride", "1 0 1"),
        ("all_training/train all_training/test other/x", "1 0 1"),
        ("train extra", "1 0 0"),
        ("valid test", "2 0 0"),
        ("story my_driving_test", "2 0 0"),
        ("input valid", "1 1 0"),
        ("train.py model.py test.py test/a.py", "4 0 0"),
    ],
)
def test_a_split_is_named_only_if_there_is_training_data_beside_it(names, expected):
    for name in names.split():
        write(f"corpus/{name}" if "." in name else f"corpus/{name}.txt", "a")
    corpus = read("--task lm --data corpus --validFraction 0")
    splits = map(corpus.splits.get, ("train", "valid", "test"))
    file_counts = [len(tokens or "") // 2 for tokens in splits]  # a file is "a" and a line end
    assert " ".join(map(str, file_counts)) == expected


def test_links_are_followed_once_and_no_file_is_skipped_silently():
    write("elsewhere/a.txt", "aaa")
    for name in ("README.md", ".hidden", "scan.pdf", "package.json"):
        write(f"corpus/{name}", '{"name": "x", "main": "y"}')
    for name, target in {
        "first": "../elsewhere",
        "second": "../elsewhere",
        "up": ".",
        "gone": "x",
    }.items():
        os.symlink(target, f"corpus/{name}")
    corpus = read("--task lm --data corpus --validFraction 0")
    report = "\n".join(corpus.description.notes)
    assert len(corpus.train) == 4 and all(
        f"corpus/{name}" in report for name in os.listdir("corpus")
    )
    assert "named as held-out data" in "".join(
        read(f"--task lm --data {INPUTS}/heldout_only").description.notes
    )


def test_a_language_model_learns_the_text_of_records_and_asks_if_several_columns_hold_text():
    for name, size in {"text.jsonl": 44, "text.csv": 36}.items():
        assert len(read(f"--task lm --data {INPUTS}/{name} --validFraction 0").train) == size
    write("a.jsonl", lines([{"id": 7, "title": "Fog", "story": "It lay low."}]))
    write("a.csv", table([("id", "title", "story"), (7, "Fog", "It lay low.")]))
    for name in ("a.jsonl", "a.csv"):
        with pytest.raises(BadInput, match=r"title: 'Fog'\n.*\n.*as in --columns story or"):
            read(f"--task lm --data {name}")
        assert len(read(f"--task lm --data {name} --columns story --validFraction 0").train) == 12
    with pytest.raises(BadInput, match="must name the text"):
        read("--task lm --data a.csv --columns title,story")


def test_the_report_names_the_speakers_the_unused_columns_and_each_reason_for_skipping():
    report = "\n".join(
        read(f"--data {INPUTS}/whatsapp.txt").description.notes
        + read(f"--data {INPUTS}/labelled.csv").description.notes
    )
    for expected in ("WhatsApp", "Mira (2), Olek (1)", "Skipped 1 (notice)", "not used: Label"):
        assert expected in report
