"""Every format, and every way of saving it, gives the same pairs."""

import bz2
import gzip
import json
import lzma
import sys
import tarfile
import unicodedata
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from rnn7.data import files
from rnn7.system.errors import BadInput
from tests.data.reading import lines, pairs, table, write
from tests.running import CORPORA, needs_corpora

PAIRS = [("Hello, you.", "Café, or tea?"), ("No; thanks", 'She said "no", twice.'), ("42", "yes")]


def messages(prompt, reply):
    turns = [
        ("system", "Be kind."),
        ("user", prompt),
        ("assistant", [{"type": "text", "text": reply}]),
    ]
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


CORNELL = {
    "movie_lines.txt": "".join(
        f"L{n} +++$+++ u +++$+++ m +++$+++ X +++$+++ <u>{turn}</u>\n"
        for n, turn in enumerate(sum(PAIRS, ()))
    ),
    "movie_conversations.txt": "".join(
        f"u +++$+++ u +++$+++ m +++$+++ ['L{n}', 'L{n + 1}']\n" for n in (0, 2, 4)
    ),
}
FORMATS = {
    "csv": {"a.csv": table([("prompt", "reply"), *PAIRS])},
    "tabs": {"a.txt": "".join(f"{prompt}\t{reply}\n" for prompt, reply in PAIRS)},
    "json": {
        "a.json": json.dumps([{"Answer": b, "id": 1, "Question": a} for a, b in PAIRS], indent=1)
    },
    "mail": {"a.json": json.dumps([{"from": "x", "message": a, "reply": b} for a, b in PAIRS])},
    "array": {"a.jsonl": json.dumps([messages(*pair) for pair in PAIRS], indent=1)},
    "minified": {"a.jsonl": json.dumps([{"q": a, "a": b} for a, b in PAIRS])},
    "one line": {"a.txt": json.dumps(PAIRS)},
    "turns": {"a.json": json.dumps({"dialogs": PAIRS}, ensure_ascii=False)},
    "messages": {"a.jsonl": lines(messages(*pair) for pair in PAIRS)},
    "yaml": {"a.yml": yaml.dump({"conversations": list(map(list, PAIRS))}, allow_unicode=True)},
    "convokit list": {
        "utterances.json": json.dumps(
            [{"id": a, "text": a, "reply-to": None} for a, _ in PAIRS]
            + [{"id": b, "text": b, "reply-to": a} for a, b in PAIRS],
            indent=1,
        )
    },
    "convokit": {
        "utterances.jsonl": lines(
            record
            for a, b in PAIRS
            for record in (
                {"id": b, "text": b, "reply-to": a},
                {"id": a, "text": a, "reply-to": None},
            )
        ),
        "speakers.json": "{}",
    },
    "dailydialog": {"a.txt": "".join(f"{a} __eou__ {b} __eou__\t1\t3 4\n" for a, b in PAIRS)},
    "aligned": {
        name: "".join(f"{pair[side]}\n" for pair in PAIRS)
        for side, name in enumerate(("a.src", "a.tgt"))
    },
    "transcript": {"a.txt": "".join(f"{a}\n{b}\n\n" for a, b in PAIRS)},
    "cornell": CORNELL,
    "onmt": {
        f"{name}-train.txt": "".join(f"{pair[side]}\n" for pair in PAIRS)
        for side, name in enumerate(("src", "tgt"))
    },
    "speakers": {"a.txt": "=====\n".join(f"Ann: {a}\nBo Li: {b}\n" for a, b in PAIRS)},
    "turn rows": {
        "a.csv": table(
            [("conv_id", "turn", "speaker", "text")]
            + [(n, turn, "AB"[turn], pair[turn]) for turn in (1, 0) for n, pair in enumerate(PAIRS)]
        )
    },
    "flat messages": {
        "a.jsonl": lines(
            {"chat_id": n, "sender": "AB"[turn], "body": pair[turn]}
            for turn in (0, 1)
            for n, pair in enumerate(PAIRS)
        )
    },
    "whatsapp": {
        f"{n}.txt": f"1/2/21, 9:00 - A: {a}\n1/2/21, 9:01 - B: {b}\n"
        for n, (a, b) in enumerate(PAIRS)
    },
    "srt": {
        f"{n}.srt": f"1\n00:00:01,000 --> 00:00:02,000\n{a}\n\n"
        f"2\n00:00:03,000 --> 00:00:04,000\n{b}\n"
        for n, (a, b) in enumerate(PAIRS)
    },
}
VARIANTS = {
    "clean": str,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "no last newline": str.rstrip,
    "blank rows": lambda text: "\n" + text + "\n \n",
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_survives_each_way_of_saving(kind, variant):
    for name, text in FORMATS[kind].items():
        write(f"my 資料/{name}", VARIANTS[variant](text))
    examples, reading = pairs("my 資料")
    assert examples == PAIRS and reading.report.skipped.keys() <= {"system prompt"}


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_reads_zipped_gzipped_and_in_capitals(kind):
    Path("compressed").mkdir()
    with zipfile.ZipFile("all.ZIP", "w") as archive:
        archive.writestr("__MACOSX/._a.txt", b"\0")
        archive.writestr("README.txt", "About\nthis.\n")
        for name, text in FORMATS[kind].items():
            archive.writestr(f"../inner/{name}", text)
            Path("compressed", f"{name.upper()}.GZ").write_bytes(gzip.compress(text.encode()))
    assert pairs("all.ZIP")[0] == pairs("compressed")[0] == PAIRS


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_file_or_a_tar_of_files_reads_however_it_is_compressed(suffix, module):
    Path(f"a.csv.{suffix}").write_bytes(module.compress(FORMATS["csv"]["a.csv"].encode()))
    with tarfile.open(f"all.tar.{suffix}", f"w:{suffix}") as archive:
        for name, text in FORMATS["onmt"].items():
            archive.add(write(name, text), f"./inner/{name}")
    assert pairs(f"a.csv.{suffix}")[0] == pairs(f"all.tar.{suffix}")[0] == PAIRS


def test_a_workbook_and_a_parquet_file_read_as_a_table_does(monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["A note to the reader"])
    sheet = book.create_sheet("Pairs")
    for row in [("Question", "Answer"), *PAIRS[:2], (42, "yes")]:
        sheet.append(row)
    book.save("a.xlsx")
    parquet.write_table(
        pyarrow.Table.from_pylist([{"q": a, "a": b} for a, b in PAIRS]), "a.parquet"
    )
    examples, reading = pairs("a.xlsx")
    assert examples == pairs("a.parquet")[0] == PAIRS and "'Sheet'" in str(
        reading.report.unused_files
    )
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(BadInput, match="pip install openpyxl"):
        pairs("a.xlsx")


@pytest.mark.parametrize(
    "text",
    [
        table(PAIRS),
        table(PAIRS, ";"),
        table([("Q", "A"), *PAIRS], "\t"),
        "sep=;\n" + table([("Frage", "Antwort"), *PAIRS], ";"),
        "My chats,,\nExported today\n,,\n"
        + table([("PROMPT", "Reply", "")] + [(*pair, "") for pair in PAIRS]),
        table(
            [("id", "Bot reply", "user_text", "label")]
            + [(n, b, a, "x") for n, (a, b) in enumerate(PAIRS)]
        ),
        table([("English", "French"), *PAIRS]),
        table([("", "statement", "reply")] + [(n, *pair) for n, pair in enumerate(PAIRS)]),
        table([("Question", "Ideal answer"), *PAIRS]),
        table([("Human", "AI"), *PAIRS], "\t"),
        table([("Antwort", "Frage"), *(pair[::-1] for pair in PAIRS)], ";"),
        table([("question", "answer_start", "answer_text")] + [(a, 3, b) for a, b in PAIRS]),
        table(
            [("instruction", "input", "output")] + [(*f"{a} ".split(" ", 1), b) for a, b in PAIRS]
        ),
        table([("prompt", "reply"), *PAIRS]).replace("Hello, you.", "Hello,\nyou."),
        table([("prompt", "reply"), *PAIRS], "\t").replace("Hello, you.", '"Hello,\nyou."'),
        table([("prompt", "reply"), *PAIRS[:1], ("prompt", "reply"), *PAIRS[1:]]),
        ' prompt , reply\n "Hello, you." , "Café, or tea?" \n' + table(PAIRS[1:]),
    ],
)
def test_a_table_is_read_however_it_is_laid_out(text):
    assert pairs(write("a.csv", text))[0] == PAIRS


def test_stray_quotes_in_tab_separated_rows_swallow_nothing():
    rows = [('"Well', "one"), ("two", '"three'), ("four", 'five"'), ('"Six," he said', "seven")]
    assert pairs(write("a.tsv", "".join(f"{a}\t{b}\n" for a, b in rows)))[0] == rows


def test_columns_are_chosen_by_name_or_number():
    write("a.csv", table([("foo", "bar", "baz")] + [(b, "x", a) for a, b in PAIRS]))
    write("b.csv", table([(b, "x", a) for a, b in PAIRS]))
    write("a.jsonl", lines({"x": b, "y": a} for a, b in PAIRS))
    for name, columns in (
        ("a.csv", ("BAZ", "foo")),
        ("b.csv", ("3", "1")),
        ("a.jsonl", ("y", "x")),
    ):
        assert pairs(name, columns=columns)[0] == PAIRS


def test_cornell_is_cp1252_and_its_ellipsis_ends_no_line():
    for name, text in CORNELL.items():
        write(name, text.replace("thanks", "so… thanks"), "cp1252")
    assert pairs(".")[0] == [PAIRS[0], ("No; so… thanks", PAIRS[1][1]), PAIRS[2]]


def test_skipped_rows_are_counted_with_their_first_example():
    examples, reading = pairs(write("a.tsv", "a b\tc\ncut\nd\t\ne\tf\nalso cut\n"))
    assert examples == [("a b", "c"), ("e", "f")]
    assert reading.report.skipped == {"cut-off row": 2, "empty side": 1}
    assert reading.report.first_skipped["cut-off row"] == "a.tsv, line 2: 'cut'"
    for name, text in CORNELL.items():
        write(f"cornell/{name}", text.replace("'L1']", "'L99', 'L1']"))
    examples, reading = pairs("cornell")
    assert examples == PAIRS[1:]
    assert reading.report.skipped == {"dangling line id": 1}


def test_seven_lines_with_no_closing_blank_line_give_six_pairs():
    assert pairs(write("a.txt", "\n".join("1234567")))[0] == list(
        zip("123456", "234567", strict=True)
    )


def test_every_branch_of_a_tree_of_replies_is_a_pair():
    tree = {"a": None, "b": "a", "c": "a", "d": "b"}
    write(
        "tree.jsonl", lines({"id": name, "text": name, "reply_to": to} for name, to in tree.items())
    )
    assert sorted(pairs("tree.jsonl")[0]) == [("a", "b"), ("a", "c"), ("b", "d")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_then_read(encoding):
    write("a.csv", FORMATS["csv"]["a.csv"], encoding)
    with pytest.raises(BadInput, match=rf"a\.csv, line [12]: .*--encoding {encoding}"):
        pairs("a.csv")
    assert pairs("a.csv", encoding=encoding)[0] == PAIRS


REFUSED = {
    "empty.csv": (b"", "no prompt with a reply"),
    "header.csv": (b"prompt,reply\n", "no prompt with a reply"),
    "binary.txt": (bytes(range(256)), "binary"),
    "prose.txt": (b"One long paragraph.\n\nAnd another.\n", "--task lm"),
    "long.txt": (b"a" * (files.MAX_LINE + 2**17), "longer than"),
    "deep.json": (b"[" * 100_000, "nested too deeply"),
    "deep.yml": (b"[" * 100_000, "nesting"),
    "alias.yml": (b"a: &a [x, y]\nconversations: [*a, *a]", "an alias"),
    "cut.json": (b'[["a", "b"],\n["c', "line 2: not JSON"),
    "cut.txt.gz": (gzip.compress(b"a\tb\n" * 99)[:-9], "cannot be decompressed"),
    "bomb.txt.gz": (gzip.compress(b"a\tb\n" * 2**18) * 99, "decompresses to more"),
    "half.enc": (b"a\n", "other half"),
    "unsure.csv": (
        b"foo,bar\nHow so?,Like this.\n" + b"".join(b"Why %d?,As %d.\n" % (n, n) for n in range(9)),
        "--columns foo,bar",
    ),
    "intent.csv": (b"text,intent,response\nhi,greet,hello\n", "--columns"),
    "quotes.csv": (b"author,text\nAnn,hi\nBob,hello\n", "--format turns"),
    "names.tsv": (b"Ann\thi\nBob\tyes\nAnn\tso\nBob\tno\n", "names, such as 'Ann'"),
    "log.tsv": (b"2021-02-03 09:00\tAnn\thi\n2021-02-03 09:01\tBob\tyes\n", "holds times"),
    "counted.tsv": (b"1\tone line\n2\tanother\n3\ta third\n", "numbers the rows"),
    "rated.tsv": (b"good film\t1\nbad film\t0\n" * 3, "holds labels"),
    "open.csv": (b'prompt,reply\na,"b\nc,d\n', "line 2: a quote is not closed"),
    "huge.csv": (b'prompt,reply\na,"' + (b"b" * 2**10 + b"\n") * 2**12 + b'"', "not closed"),
    "answers.json": (b'[{"question": "a", "answers": ["c", "d"]}]', "--columns question,answers"),
    "lookup.json": (b'{"hello": ["hi", "hey"], "bye": ["so long", "ciao"]}', "--columns"),
    "texts.jsonl": (b'{"text": "a"}\n{"text": "b"}\n', "--task lm"),
    "package.json": (
        json.dumps([{"ID": 1, "Timestamp": "2021-01-01", "Contents": "hi"}] * 2).encode(),
        "DiscordChatExporter",
    ),
    "irc.txt": (b"[09:00] <ann> hi\n[09:01] <bob> hello\n", "times.*--format transcript"),
    "nicks.txt": (b"<ann> hi\n<bob> hello\n", "tags"),
    "slack.txt": (b"Ann [9:00 AM]\nhi\nBob [9:01 AM]\nhello\n", "times"),
    "play.txt": (b"ANN\nHi.\nBOB\nHello.\n" * 2, "names or marks"),
    "some.txt": (
        b"It began.\nSo.\nThen.\n" + b"Ann: hi\nso it goes\nand on\n" * 3,
        "--format speakers",
    ),
    "dicts.txt": (b"{'q': 'a', 'a': 'b'}\n{'q': 'c', 'a': 'd'}\n", "JSON"),
    "bars.txt": (b"a ||| b\nc ||| d\n", "several fields"),
    "page.html": (b"<p>a</p>\n<p>b</p>\n", "markup"),
    "book.txt": (
        (b"it was a long and rainy day and nobody in the house had a word to say,\n") * 9,
        "prose",
    ),
    "paper.docx": (b"PK", "reads no .docx"),
    "bad.xlsx": (b"PK", "not a workbook"),
    "bad.parquet": (b"PAR1", "not Parquet"),
    "bad.tar.xz": (b"not xz", "cannot be decompressed"),
    "bad.txt.bz2": (b"not bz2", "cannot be decompressed"),
    "bomb.tar.gz": (gzip.compress(bytes(2**20)) * 99, "decompresses to more"),
    "numbered.csv": (b"1,a b,c\n2,d e,f\n", "--columns"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_unusable_file_is_refused_by_name_with_the_reason(name):
    content, reason = REFUSED[name]
    Path(name).write_bytes(content)
    with pytest.raises(BadInput, match=f"(?s){name}.*{reason}"):
        pairs(name)


SCRAPS = [
    *'\t\n\r",;|{}[]:-&*\\ \0é',
    "prompt",
    "reply",
    "sep=",
    '"id"',
    '"reply-to"',
    '"messages"',
    '"role"',
    "null",
    "1",
    "__eou__",
    " +++$+++ ",
    "L1",
    "Ann: ",
    "00:00:01,000 --> 00:00:02,000",
    "1/2/21, 9:00 - ",
    "speaker",
    "text",
    "\\ud800",
]
KEYS = (
    "id text reply-to messages role content prompt reply chosen mapping replies patterns "
    "responses type author timestamp from message parent"
).split()
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
    max_leaves=12,
)


@pytest.mark.parametrize(
    "name", "a.csv a.txt a.json a.jsonl a.yml utterances.jsonl a.zip a.gz a.tar a.srt".split()
)
@given(
    st.binary()
    | st.lists(st.sampled_from(SCRAPS)).map("".join).map(str.encode)
    | st.lists(JSON, max_size=3).map(lines).map(str.encode)
)
def test_any_bytes_give_pairs_or_a_message(name, content):
    Path(name).write_bytes(content)
    try:
        assert all(prompt.encode() and reply.encode() for prompt, reply in pairs(name)[0])
    except BadInput as error:
        assert name in str(error)


TURN = st.text(
    st.characters(exclude_categories=["C", "Z", "M"]) | st.sampled_from(' ",;\n'), min_size=1
)


@given(st.lists(st.tuples(TURN, TURN), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_wrote_is_read_back(rows, delimiter):
    rows = [(f"<{a}", f"{b}>") for a, b in rows]
    expected = [tuple(" ".join(files.compose(cell).split()) for cell in row) for row in rows]
    assert pairs(write("a.csv", table([("prompt", "reply"), *rows], delimiter)))[0] == expected


@needs_corpora
@pytest.mark.parametrize(
    ("name", "encoding", "count"),
    [
        ("cornell.zip", None, 176_510),
        ("cornell-pairs/train.enc", "cp1252", 3000),
        ("convokit", None, 5),
        ("dailydialog", None, 6720),
        ("qa-csv", None, 11_823),
        ("tatoeba/ron.txt", None, 14_237),
        ("tatoeba/cmn.txt", None, 29_155),
    ],
)
def test_real_corpora_have_their_known_counts(name, encoding, count):
    examples, reading = pairs(CORPORA / name, encoding=encoding)
    assert len(examples) + reading.report.skipped["empty side"] == count
